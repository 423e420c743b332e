//! Several short strings in one allocation, since each would cost more than its text.

/// `Ends` is an array if their number is fixed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Texts<Ends = Box<[usize]>> {
    joined: Box<str>,
    /// Of all but the last.
    ends: Ends,
}

impl<const N: usize> Texts<[usize; N]> {
    pub(crate) fn new(first: [&str; N], last: &str) -> Self {
        let (joined, mut end) = (join(first.into_iter().chain([last])), 0);
        Self { joined, ends: first.map(|text| advance(&mut end, text)) }
    }
}

impl Texts {
    pub(crate) fn of<'a>(first: impl Iterator<Item = &'a str> + Clone, last: &'a str) -> Self {
        let (joined, mut end) = (join(first.clone().chain([last])), 0);
        let mut ends = Vec::with_capacity(first.clone().count());
        ends.extend(first.map(|text| advance(&mut end, text)));
        Self { joined, ends: ends.into() }
    }
}

impl<Ends: AsRef<[usize]>> Texts<Ends> {
    #[inline]
    pub(crate) fn get(&self, position: usize) -> &str {
        let ends = self.ends.as_ref();
        let start = position.checked_sub(1).map_or(0, |before| ends[before]);
        &self.joined[start..ends.get(position).map_or(self.joined.len(), |end| *end)]
    }

    pub(crate) fn last_position(&self) -> usize {
        self.ends.as_ref().len()
    }

    pub(crate) fn weight(&self) -> usize {
        self.joined.len() + size_of_val(self.ends.as_ref())
    }
}

fn join<'a>(texts: impl Iterator<Item = &'a str> + Clone) -> Box<str> {
    let mut joined = String::with_capacity(texts.clone().map(str::len).sum());
    joined.extend(texts);
    joined.into()
}

fn advance(end: &mut usize, text: &str) -> usize {
    *end += text.len();
    *end
}
