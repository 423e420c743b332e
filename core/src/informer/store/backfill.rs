//! Bringing an index up to date with objects that arrived without values for it.

use alloc::vec::Vec;
use core::time::Duration;

use super::{Store, link};
use crate::informer::index::Index;
use crate::informer::protocol::Outbox;
use crate::informer::{IndexId, Item, Notice, Output};
use crate::machine::{BrokenInvariant, ensure};
use crate::object::unchanged;
use crate::time::earliest;
use crate::{Instant, Key, Object, Ticket};

const KEYS_PER_BATCH: usize = 256;
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);

impl<O: Object> Store<O> {
    pub(in crate::informer) fn add_index(&mut self) -> IndexId {
        let id = IndexId(self.index_ids.next());
        let mut index = Index::new(self.items.hasher());
        index.backlog.extend(self.keys_lacking(id));
        self.indexes.insert(id, index);
        id
    }

    pub(in crate::informer) fn remove_index(&mut self, id: IndexId, out: &mut Outbox<O>) {
        if let Some(index) = self.indexes.remove(&id) {
            // Whoever waits for all indexes has one fewer to wait for.
            if index.request.is_some() {
                out.notice(Notice::IndexReady(id));
            }
            self.items.values_mut().for_each(|item| drop(item.take(id)));
        }
    }

    /// The stored and the staged object of `key`, where they have no values for `index`.
    fn lacking(&self, index: IndexId, key: &Key) -> impl Iterator<Item = &O> + use<'_, O> {
        let items = self.items.get(key).into_iter().chain(self.staging.item(key));
        items.filter(move |item| item.get(index).is_none()).map(|item| &item.object)
    }

    fn keys_lacking(&self, index: IndexId) -> impl Iterator<Item = Key> {
        let keys = self.items.keys().chain(self.staging.keyed.keys());
        keys.filter(move |key| self.lacking(index, key).next().is_some()).cloned()
    }

    /// Must follow every change to what is stored or staged under `key`.
    pub(super) fn review_backlogs(&mut self, key: &Key) {
        if self.indexes.is_empty() {
            return;
        }
        let items = [self.items.get(key), self.staging.item(key)];
        for (&id, index) in &mut self.indexes {
            if items.iter().flatten().any(|item| item.get(id).is_none()) {
                index.backlog.insert(key.clone());
            } else if index.backlog.swap_remove(key) && index.backlog.is_empty() {
                index.backlog.shrink_to_fit();
            }
        }
    }

    /// Asks for a batch for each index that is behind and has no request running.
    pub(in crate::informer) fn request_backfills(&mut self, now: Instant, out: &mut Outbox<O>) {
        let is_due = |(_, index): &(&IndexId, &Index<O>)| match index.request {
            Some((_, deadline)) => deadline <= now || index.backlog.is_empty(),
            None => !index.backlog.is_empty(),
        };
        let due: Vec<IndexId> = self.indexes.iter().filter(is_due).map(|(&id, _)| id).collect();
        for id in due {
            self.request_batch(now, id, out);
        }
    }

    fn request_batch(&mut self, now: Instant, id: IndexId, out: &mut Outbox<O>) {
        let batch = self.indexes[&id].backlog.iter().take(KEYS_PER_BATCH);
        let objects: Vec<O> = batch.flat_map(|key| self.lacking(id, key)).cloned().collect();
        let request = if objects.is_empty() {
            out.notice(Notice::IndexReady(id));
            None
        } else {
            let ticket = out.tickets.ticket();
            out.push(Output::Index { ticket, index: id, objects });
            Some((ticket, now + BATCH_TIMEOUT))
        };
        self.indexes.entry(id).and_modify(|index| index.request = request);
    }

    pub(in crate::informer) fn backfill_deadline(&self) -> Option<Instant> {
        earliest(self.indexes.values().map(|index| index.request.map(|(_, deadline)| deadline)))
    }

    pub(in crate::informer) fn backfilled(
        &mut self,
        now: Instant,
        ticket: Ticket,
        answers: Vec<Item<O>>,
        out: &mut Outbox<O>,
    ) {
        let asked = |index: &Index<O>| index.request.is_some_and(|(asked, _)| asked == ticket);
        let Some((&id, _)) = self.indexes.iter().find(|(_, index)| asked(index)) else { return };
        let mut progressed = false;
        for mut answer in answers {
            let Some(values) = answer.take(id) else { continue };
            let key = answer.object.key();
            let wants = |item: &&mut Item<O>| {
                item.get(id).is_none() && unchanged(&item.object, &answer.object)
            };
            if let Some(staged) = self.staging.item_mut(key).filter(wants) {
                staged.set(id, values);
            } else if let Some(stored) = self.items.get_mut(key).filter(wants) {
                stored.set(id, values);
                self.indexes.entry(id).and_modify(|index| link(id, index, stored, out));
            }
            self.review_backlogs(key);
            progressed = true;
        }
        // An answer without values waits out the deadline, rather than being asked for in a loop.
        if progressed {
            self.request_batch(now, id, out);
        }
    }

    pub(in crate::informer) fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        let weight = self.objects().map(O::weight).fold(0, usize::saturating_add);
        ensure(weight == self.weight, "the store knows its weight")?;
        for (&id, index) in &self.indexes {
            let mut rebuilt = Index::new(self.items.hasher());
            for item in self.items.values() {
                if let Some(values) = item.get(id) {
                    rebuilt.link(&item.object, &mut values.clone());
                }
            }
            rebuilt.backlog.extend(self.keys_lacking(id));
            let is_within = |one: &Index<O>, other: &Index<O>| {
                one.buckets.iter().all(|(value, bucket)| {
                    let twin = |key| other.buckets.get(value)?.get(key);
                    !bucket.is_empty()
                        && bucket
                            .iter()
                            .all(|(key, it)| twin(key).is_some_and(|twin| unchanged(it, twin)))
                })
            };
            let is_exact = is_within(&rebuilt, index) && is_within(index, &rebuilt);
            ensure(is_exact, "buckets hold exactly the stored objects")?;
            ensure(rebuilt.failed == index.failed, "failures are those of stored objects")?;
            ensure(rebuilt.backlog == index.backlog, "the backlog is what lacks values")?;
        }
        Ok(())
    }
}
