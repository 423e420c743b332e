use keelwatch_core::informer::{IndexId, NotReady};

use super::*;

impl Rig {
    /// The matches, and how many errors came with them.
    fn lookup(&self, index: IndexId, value: &str) -> Result<(Vec<Thing>, usize), NotReady> {
        let results: Vec<_> = self.informer.lookup(index, value)?.collect();
        let errors = results.iter().filter(|result| result.is_err()).count();
        Ok((results.into_iter().flatten().cloned().collect(), errors))
    }

    fn take_index_request(&mut self) -> Option<(Ticket, Vec<Thing>)> {
        self.drain();
        std::mem::take(&mut self.others).into_iter().find_map(|output| match output {
            Output::Index { ticket, objects, .. } => Some((ticket, objects)),
            _ => None,
        })
    }

    /// Files each thing under its version.
    fn answer(&mut self, index: IndexId, (ticket, things): (Ticket, Vec<Thing>)) {
        let by_version = |thing: Thing| Item::new(thing.clone()).indexed(index, [thing.version]);
        let items = things.into_iter().map(by_version).collect();
        self.informer.handle(self.now, Input::Indexed { ticket, items });
        self.drain();
    }
}

#[test]
fn a_new_uid_is_a_tombstone_then_an_addition_and_only_it_is_indexed() {
    let mut rig = Rig::paged();
    let index = rig.informer.add_index(rig.now).unwrap();
    let (first, second) = (thing("a", 1), thing("a", 15).with_uid(2));
    rig.reply(Reply::Object(Item::new(first.clone()).indexed(index, ["old", "both"])));
    rig.page(&[], 10, None);
    let subscriber = rig.subscriber();

    rig.expire();
    rig.reply(Reply::Object(Item::new(second.clone()).indexed(index, ["both"])));
    rig.page(&[], 20, None);
    assert_eq!(rig.changes(subscriber), [tombstone(first), Change::Added(second.clone())]);
    assert_eq!(rig.lookup(index, "old"), Ok((vec![], 0)));
    assert_eq!(rig.lookup(index, "both"), Ok((vec![second], 0)));
}

#[test]
fn a_late_index_is_filled_in_batches_and_not_ready_until_then() {
    let things: Vec<_> = (0..300).map(|n| thing(&n.to_string(), 1)).collect();
    let mut rig = Rig::synced(&things);
    let index = rig.informer.add_index(rig.now).unwrap();
    let mut batches = Vec::new();
    while let Some(request) = rig.take_index_request() {
        assert_eq!(rig.lookup(index, "1"), Err(NotReady::Indexing));
        batches.push(request.1.len());
        rig.answer(index, request);
    }
    assert_eq!(batches, [256, 44]);
    assert_eq!(rig.lookup(index, "1").unwrap().0.len(), 300);
    assert_eq!(rig.notices, [Notice::IndexReady(index)]);
}

#[test]
fn values_for_a_superseded_version_are_discarded() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    let index = rig.informer.add_index(rig.now).unwrap();
    let outdated = rig.take_index_request().unwrap();
    rig.put(thing("a", 11));
    rig.answer(index, outdated);
    let request = rig.take_index_request().unwrap();
    rig.answer(index, request);
    assert_eq!(rig.lookup(index, "1"), Ok((vec![], 0)));
    assert_eq!(rig.lookup(index, "11"), Ok((vec![thing("a", 11)], 0)));
}

#[test]
fn an_index_added_during_a_relist_stays_ready_when_the_list_is_stored() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    rig.expire();
    rig.put(thing("a", 11));
    let index = rig.informer.add_index(rig.now).unwrap();
    let request = rig.take_index_request().unwrap();
    rig.answer(index, request);
    assert_eq!(rig.lookup(index, "1"), Ok((vec![thing("a", 1)], 0)));
    rig.page(&[], 20, None);
    assert_eq!(rig.lookup(index, "11"), Ok((vec![thing("a", 11)], 0)));
}

#[test]
fn an_unanswered_batch_is_asked_for_again() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    rig.informer.add_index(rig.now).unwrap();
    let (first, things) = rig.take_index_request().unwrap();
    assert_eq!(rig.timeout(), Duration::from_secs(60));
    let (second, again) = rig.take_index_request().unwrap();
    assert!(first != second && things == again);
}

#[test]
fn an_object_that_could_not_be_indexed_is_an_error_in_every_lookup_until_it_can() {
    let mut rig = Rig::synced(&[]);
    let index = rig.informer.add_index(rig.now).unwrap();
    rig.reply(Reply::Object(Item::new(thing("a", 11)).unindexed(index, "does not fit")));
    assert_eq!(rig.lookup(index, "any"), Ok((vec![], 1)));
    rig.reply(Reply::Object(Item::new(thing("a", 12)).indexed(index, ["other"])));
    assert_eq!(rig.lookup(index, "any"), Ok((vec![], 0)));

    rig.informer.remove_index(index);
    assert_eq!(rig.lookup(index, "other"), Err(NotReady::UnknownIndex));
}

#[test]
fn an_index_is_ready_when_the_last_object_that_it_lacked_is_deleted() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    let index = rig.informer.add_index(rig.now).unwrap();
    rig.reply(Reply::Deleted(thing("a", 11)));
    assert_eq!(rig.notices, [Notice::IndexReady(index)]);
}

#[test]
fn an_answer_without_values_is_not_asked_for_again_at_once() {
    let mut rig = Rig::synced(&[thing("a", 1)]);
    rig.informer.add_index(rig.now).unwrap();
    let (ticket, things) = rig.take_index_request().unwrap();
    let items = things.into_iter().map(Item::new).collect();
    rig.informer.handle(rig.now, Input::Indexed { ticket, items });
    assert_eq!(rig.take_index_request(), None);
}
