//! A sink in memory, which outlives the mirror's crashes and tells what it holds.

use std::collections::BTreeSet;

use keelwatch_kube::Errors;
use keelwatch_kube::registrar::{Held, Write, async_trait};
use parking_lot::Mutex;

use crate::demo::journal::Journal;
use crate::demo::stand_ins::{Keeper, MemorySink, Versions};
use crate::demo::words::{count, list, tally};

pub(crate) type Store = MemorySink<Narrator>;

#[derive(Default)]
pub(crate) struct Narrator {
    journal: Journal,
    /// All that the store has ever held and then been told to remove.
    pub(super) removed: Mutex<BTreeSet<Held>>,
}

impl Store {
    pub(super) fn new(journal: Journal) -> Self {
        Self { keeper: Narrator { journal, ..Narrator::default() }, ..Self::default() }
    }
}

#[async_trait]
impl Keeper for Narrator {
    async fn answer(&self, _: &[Write]) -> Result<(), Errors<usize>> {
        self.journal.travel().await;
        Ok(())
    }

    fn stored(&self, held: &Held, before: Option<String>, now: &Versions) {
        let mut removed = self.removed.lock();
        if before.is_some() && !now.contains_key(held) {
            removed.insert(held.clone());
        }
        let holding = by_kind(now.keys());
        let text = match removed.is_empty() {
            true => format!("holds {holding}"),
            false => format!("is purged of {}, and holds {holding}", by_kind(removed.iter())),
        };
        self.journal.note("store", "contents", text);
    }
}

fn by_kind<'a>(objects: impl Iterator<Item = &'a Held>) -> String {
    let tally = tally(objects.map(|held| held.kind().kind()));
    list(tally.into_iter().map(|(number, kind)| count(number, kind)))
}
