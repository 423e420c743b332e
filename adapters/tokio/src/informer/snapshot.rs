use keelwatch_core::Unreadable;
use keelwatch_wire::Object;

/// The objects that a read found at one moment, with an error in place of each that is unreadable.
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy"]
pub struct Snapshot(std::vec::IntoIter<Result<Object, Unreadable>>);

impl Snapshot {
    pub(super) fn new(found: Vec<Result<Object, Unreadable>>) -> Self {
        Self(found.into_iter())
    }
}

impl Iterator for Snapshot {
    type Item = Result<Object, Unreadable>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Snapshot {}
