//! A dry run: reads are real, and writes go to memory or nowhere.

use std::collections::BTreeSet;
use std::sync::Arc;

use keelwatch_core::Failure;
use keelwatch_core::endpoints::{Reply, Request};
use keelwatch_core::syncer::GroupName;
use parking_lot::Mutex;

use super::MemoryBackend;
use super::perform::Ports;

#[derive(Default)]
pub(super) struct Rehearsal {
    copy: Arc<MemoryBackend>,
    /// A group is read only once, or each listing would undo what has been rehearsed.
    copied: Mutex<BTreeSet<GroupName>>,
}

impl Rehearsal {
    pub(super) async fn perform(&self, real: &Ports, request: &Request) -> Result<Reply, Failure> {
        match request {
            Request::ReadServices { .. } => return real.perform(request).await,
            Request::Inspect(group) if !self.copied.lock().contains(group.name()) => {
                self.copy.set_group(group, real.backend.inspect(group).await?);
                self.copied.lock().insert(group.name().clone());
            }
            Request::Delete(group) => _ = self.copied.lock().insert(group.name().clone()),
            Request::Inspect(_) | Request::Create { .. } | Request::Change { .. } => {}
            _ => return Ok(Reply::Done),
        }
        Ports { backend: self.copy.clone(), ..real.clone() }.perform(request).await
    }
}
