use std::collections::VecDeque;

use keelwatch_core::Unreadable;
use keelwatch_wire::Object;

/// The objects that a read found at one moment, with an error in place of each that is unreadable.
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy"]
pub struct Snapshot {
    objects: VecDeque<Object>,
    /// Apart, because an error is eight times as large as a handle.
    errors: VecDeque<Unreadable>,
}

impl Snapshot {
    pub(super) fn empty() -> Self {
        Self { objects: VecDeque::new(), errors: VecDeque::new() }
    }

    pub(super) fn add<'a>(
        &mut self,
        found: impl Iterator<Item = Result<&'a Object, &'a Unreadable>>,
    ) {
        self.objects.reserve(found.size_hint().1.unwrap_or_default());
        found.for_each(|found| match found {
            Ok(object) => self.objects.push_back(object.clone()),
            Err(error) => self.errors.push_back(error.clone()),
        });
    }
}

impl Iterator for Snapshot {
    type Item = Result<Object, Unreadable>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.objects.pop_front().map(Ok).or_else(|| self.errors.pop_front().map(Err))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.objects.len() + self.errors.len();
        (len, Some(len))
    }
}

impl ExactSizeIterator for Snapshot {}
