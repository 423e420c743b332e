//! Gathering a list out of sight, then making it the store's contents in one step.

use alloc::vec::Vec;
use core::mem;

use super::{Audience, Store};
use crate::informer::staging::{Staged, Staging};
use crate::informer::{Item, Notice};
use crate::{Key, Object, Unreadable};

const MAYBE_NAMELESS: &str = "it is missing from the last list, where an object has no name";

impl<O: Object> Store<O> {
    pub(in crate::informer) fn stage(&mut self, item: Item<O>) {
        let key = item.object.key().clone();
        let staged =
            if self.holds(&item.object) { Staged::Unchanged } else { Staged::Changed(item) };
        self.staging.insert(key.clone(), staged);
        self.review_backlogs(&key);
    }

    pub(in crate::informer) fn stage_unreadable(&mut self, unreadable: Unreadable) {
        let Some(key) = unreadable.key().cloned() else {
            return self.staging.nameless.push(unreadable);
        };
        self.staging.insert(key.clone(), Staged::Unreadable(unreadable.into()));
        self.review_backlogs(&key);
    }

    pub(in crate::informer) fn unstage(&mut self, key: &Key) {
        self.staging.remove(key);
        self.review_backlogs(key);
    }

    /// Empties the staging area and returns what it held.
    pub(in crate::informer) fn take_staging(&mut self) -> Staging<O> {
        let staging = mem::replace(&mut self.staging, Staging::new(self.items.hasher().clone()));
        if !self.indexes.is_empty() {
            staging.keyed.keys().for_each(|key| self.review_backlogs(key));
        }
        staging
    }

    /// Makes the staged list the contents, publishing deletions first.
    pub(in crate::informer) fn commit(&mut self, audience: &mut Audience<'_, O>) {
        let mut list = self.take_staging();
        self.spare_the_possibly_nameless(&mut list);

        let is_gone = |object: &&O| match list.keyed.get(object.key()) {
            Some(Staged::Changed(item)) => item.object.uid() != object.uid(),
            Some(_) => false,
            None => true,
        };
        let gone: Vec<Key> = self.objects().filter(is_gone).map(O::key).cloned().collect();
        for key in &gone {
            self.delete(key, None, audience);
        }

        self.unreadable.retain(|key, _| matches!(list.keyed.get(key), Some(Staged::Unreadable(_))));
        self.items.reserve(list.keyed.len().saturating_sub(self.items.len()));
        for staged in list.keyed.into_values() {
            match staged {
                Staged::Unchanged => {}
                Staged::Changed(item) => self.replace(item, audience),
                Staged::Unreadable(unreadable) => self.mark_unreadable(*unreadable, audience.out),
            }
        }
        for unreadable in list.nameless.iter().skip(self.nameless.len()) {
            audience.out.notice(Notice::Unreadable(unreadable.clone()));
        }
        self.nameless = list.nameless;
    }

    /// An object that seems to be missing may be one of the list's nameless items, so it is kept
    /// and marked unreadable. Nameless items that the last list had too excuse no new absence, or
    /// one of them would hide every deletion for good.
    fn spare_the_possibly_nameless(&self, list: &mut Staging<O>) {
        if list.nameless.is_empty() {
            return;
        }
        let more_than_before = list.nameless.len() > self.nameless.len();
        for key in self.items.keys() {
            if !list.keyed.contains_key(key) && (more_than_before || self.is_unreadable(key)) {
                let doubt = Unreadable::new(Some(key.clone()), None, MAYBE_NAMELESS);
                list.insert(key.clone(), Staged::Unreadable(doubt.into()));
            }
        }
    }
}
