//! The folder, if there is one, and then the printer.

use std::sync::Arc;

use keelwatch_controllers::mirror::Directory;
use keelwatch_kube::registrar::{Held, Removal, Sink, Write, async_trait};
use keelwatch_kube::{Change, Errors, Failure, Gvk};

use crate::output::{Line, Printer};

pub(super) struct Outputs {
    pub(super) directory: Option<Directory>,
    pub(super) printer: Arc<Printer>,
}

impl Outputs {
    async fn print(&self, line: Line) {
        if let Some(slot) = self.printer.reserve().await {
            slot.print(line);
        }
    }
}

#[async_trait]
impl Sink for Outputs {
    async fn write(&self, writes: &[Write]) -> Result<(), Errors<usize>> {
        let result = match &self.directory {
            Some(directory) => directory.write(writes).await,
            None => Ok(()),
        };
        let is_done = |position| match &result {
            Ok(()) => true,
            Err(Errors::Each(rejected)) => rejected.iter().all(|(at, _)| *at != position),
            Err(_) => false,
        };
        for (position, write) in writes.iter().enumerate() {
            if is_done(position) {
                for line in lines_of(write) {
                    self.print(line).await;
                }
            }
        }
        result
    }

    async fn inventory(&self) -> Result<Vec<Held>, Failure> {
        match &self.directory {
            Some(directory) => directory.inventory().await,
            None => Ok(Vec::new()),
        }
    }

    async fn synced(&self, kind: &Gvk, objects: usize) -> Result<(), Failure> {
        self.print(Line::Synced(kind.clone(), objects)).await;
        Ok(())
    }
}

/// What a watch would have said.
fn lines_of(write: &Write) -> Vec<Line> {
    let changes = match (write.previous().cloned(), write.object().cloned()) {
        (None, None) => return vec![Line::Leftover(write.kind().clone(), write.key().clone())],
        (None, Some(new)) => vec![Change::Added(new)],
        (Some(old), Some(new)) if old.metadata().uid() == new.metadata().uid() => {
            vec![Change::modified(old, new)]
        }
        (Some(old), Some(new)) => {
            vec![Change::tombstone(old), Change::Added(new)]
        }
        (Some(old), None) => {
            vec![match write.removal() == Some(Removal::Vanished) {
                true => Change::tombstone(old),
                false => Change::deleted(old),
            }]
        }
    };
    changes.into_iter().map(|change| Line::Change(write.kind().clone(), change)).collect()
}
