//! How a member of etcd answers one read or watch.

use std::collections::VecDeque;
use std::mem;

use keelwatch_core::storage_watch::{Range, Read, Reply};
use keelwatch_core::{Failure, FailureKind, Ticket};

use super::store::{Edit, KEYS, Store};

pub(super) const CATCH_UP_BATCH: usize = 1000;

pub(super) struct Request {
    pub(super) ticket: Ticket,
    pub(super) member: usize,
    pub(super) stage: Stage,
    /// Sent, and not yet received.
    pub(super) replies: VecDeque<Reply>,
}

/// A watch's number is the next revision to send.
pub(super) enum Stage {
    Reading(Read),
    Opening(Range, u64),
    CatchingUp(Range, u64),
    /// Changes are set aside for it as they happen, so compaction takes only previous values.
    Synced(Range, u64),
    Over,
}

impl Request {
    pub(super) fn next_revision(&self) -> Option<u64> {
        match self.stage {
            Stage::Opening(_, next) | Stage::CatchingUp(_, next) | Stage::Synced(_, next) => {
                Some(next)
            }
            Stage::Reading(_) | Stage::Over => None,
        }
    }

    pub(super) fn serve(&mut self, store: &mut Store, max_page: usize, splits: u8) {
        self.stage = match mem::replace(&mut self.stage, Stage::Over) {
            Stage::Reading(read) => self.end(page(store, &read, max_page)),
            Stage::Opening(range, next) => {
                self.replies.push_back(Reply::Created);
                Stage::CatchingUp(range, next)
            }
            Stage::CatchingUp(_, next) if next < store.compacted => {
                self.end(failed(FailureKind::Expired))
            }
            Stage::CatchingUp(range, next) => self.catch_up(store, range, next, splits),
            Stage::Synced(range, next) if next <= store.revision() => {
                self.send(store, edits(store, &range, next), splits);
                Stage::Synced(range, next + 1)
            }
            idle => idle,
        };
    }

    pub(super) fn report_progress(&mut self, lag: u64) {
        if let Stage::Synced(_, next) = self.stage {
            self.replies.push_back(Reply::Progress((next - 1).saturating_sub(lag)));
        }
    }

    fn catch_up(&mut self, store: &mut Store, range: Range, next: u64, splits: u8) -> Stage {
        let mut revisions = (next..=store.revision()).filter_map(|revision| {
            let mut edits = edits(store, &range, revision);
            // Compaction removes the tombstones of its own revision, and nothing says so.
            edits.retain(|edit| edit.after.is_some() || revision != store.compacted);
            (!edits.is_empty()).then_some(edits)
        });
        self.send(store, revisions.by_ref().take(CATCH_UP_BATCH).flatten().collect(), splits);
        let Some(next) = revisions.next().map(|edits| edits[0].revision) else {
            return Stage::Synced(range, next.max(store.revision() + 1));
        };
        if store.compacts_between_batches {
            store.compacted = next;
        }
        Stage::CatchingUp(range, next)
    }

    fn send(&mut self, store: &Store, edits: Vec<Edit>, splits: u8) {
        let mut changes = Vec::new();
        for (at, &edit) in edits.iter().enumerate() {
            changes.push(store.change(edit));
            let fragment = at + 1 < edits.len();
            if !fragment || splits >> (at % 8) & 1 == 1 {
                self.replies.push_back(Reply::changes(mem::take(&mut changes), fragment));
            }
        }
    }

    fn end(&mut self, reply: Reply) -> Stage {
        self.replies.push_back(reply);
        Stage::Over
    }
}

pub(super) fn failed(kind: FailureKind) -> Reply {
    Reply::Failed(Failure::new(kind, "injected"))
}

fn holds(range: &Range, key: usize) -> bool {
    let key = KEYS[key].as_bytes();
    range.end().map_or(key == range.start(), |end| (range.start()..end).contains(&key))
}

fn edits(store: &Store, range: &Range, revision: u64) -> Vec<Edit> {
    store.edits(revision).filter(|edit| holds(range, edit.key)).collect()
}

fn page(store: &Store, read: &Read, max_page: usize) -> Reply {
    let at = read.revision().unwrap_or(store.revision());
    if at < store.compacted {
        return failed(FailureKind::Expired);
    }
    let keys = (0..KEYS.len()).filter(|&key| holds(read.range(), key));
    let mut found = keys.filter_map(|key| Some(store.get(key, at)?.entry(key)));
    let entries = Vec::from_iter(found.by_ref().take(read.limit().unwrap_or(0) as usize));
    if entries.len() > max_page {
        return failed(FailureKind::OverLimit);
    }
    Reply::page(store.revision(), entries, found.next().is_some())
}
