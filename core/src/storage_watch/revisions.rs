//! Putting the responses of one watch together into whole revisions.

use alloc::format;
use alloc::vec::Vec;
use core::mem;

use super::range::KeyText;
use super::{Change, Range};
use crate::{Failure, FailureKind};

/// How many revisions etcd sends at a time to a watch that is catching up.
const CATCH_UP_BATCH: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Revisions {
    /// The changes of the latest revision, which the next fragment may continue.
    held: Vec<Change>,
    held_bytes: usize,
    /// The revision of the last progress or change, including a change that is skipped.
    latest: u64,
    /// How many revisions the fragments of this response have had.
    in_response: usize,
}

impl Revisions {
    /// Takes in one change. `whole` gets the revision before it, if this shows that to be over.
    pub(super) fn add(
        &mut self,
        change: Change,
        (range, start): (&Range, u64),
        max_bytes: usize,
        whole: impl FnOnce(u64, Vec<Change>),
    ) -> Result<(), Failure> {
        let (key, revision) = (KeyText(&change.key), change.revision);
        let is_new = revision > self.latest;
        if revision < self.latest || !range.contains(&change.key) {
            let message = format!("etcd sent {key} at revision {revision} out of order or range");
            return Err(Failure::new(FailureKind::Malformed, message));
        }
        if is_new {
            self.release(whole);
            self.latest = revision;
            self.in_response += 1;
        }
        if revision <= start {
            return Ok(());
        }
        if !is_new && self.held.is_empty() {
            let message = format!("etcd sent more of revision {revision} after its end");
            return Err(Failure::new(FailureKind::Malformed, message));
        }
        if !change.is_creation && change.previous.is_none() {
            let message = format!("the value of {key} before revision {revision} is compacted");
            return Err(Failure::new(FailureKind::Expired, message));
        }
        self.held_bytes = self.held_bytes.saturating_add(change.weight());
        if self.held_bytes > max_bytes {
            let message =
                format!("revision {revision} has more than {max_bytes} bytes (max_revision_bytes)");
            return Err(Failure::new(FailureKind::OverLimit, message));
        }
        self.held.push(change);
        Ok(())
    }

    /// The last fragment has arrived. Returns whether etcd may have cut the response short.
    pub(super) fn end_response(&mut self, whole: impl FnOnce(u64, Vec<Change>)) -> bool {
        self.release(whole);
        mem::take(&mut self.in_response) >= CATCH_UP_BATCH
    }

    /// Notes that no change up to `revision` will follow. That is not believed amid a response.
    pub(super) fn pass(&mut self, revision: u64) -> bool {
        if self.in_response == 0 {
            self.latest = self.latest.max(revision);
        }
        self.in_response == 0
    }

    fn release(&mut self, whole: impl FnOnce(u64, Vec<Change>)) {
        self.held_bytes = 0;
        if !self.held.is_empty() {
            whole(self.latest, mem::take(&mut self.held));
        }
    }
}
