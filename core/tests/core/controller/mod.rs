//! A rig that plays a controller's caches and its reconciler by hand.

mod buckets;
mod runs;
mod starting;

use keelwatch_core::controller::{
    CacheId, CacheState, CatchUp, Controller, Input, Output, Role, Run, Subject, Trigger,
};
use keelwatch_core::informer::Change;
use keelwatch_core::queue::{Config, Outcome, Priority};
use keelwatch_core::{Instant, Key, Machine};
use keelwatch_models::Thing;

use crate::support::{NOTHING, SECOND, outputs};

struct Rig {
    controller: Controller<Thing>,
    primary: CacheId,
    now: Instant,
    running: Vec<Run<Thing>>,
    catch_ups: Vec<CatchUp>,
    others: Vec<Output<Thing>>,
}

fn controller() -> Controller<Thing> {
    Controller::new(Config::default(), 1)
}

fn thing(name: &str) -> Thing {
    Thing::new(name, 1)
}

impl Rig {
    fn new(mut controller: Controller<Thing>) -> Self {
        let primary = controller.add_cache(Role::Primary, false);
        let (now, running, catch_ups, others) = Default::default();
        Self { controller, primary, now, running, catch_ups, others }
    }

    fn started(controller: Controller<Thing>) -> Self {
        let mut rig = Self::new(controller);
        rig.sync_primary();
        rig
    }

    fn sync_primary(&mut self) {
        self.tell(Input::Primary(Change::Synced));
        self.tell(Input::Cache(self.primary, CacheState::Ready));
    }

    /// Gives it news without letting it act.
    fn hear(&mut self, input: Input<Thing>) {
        self.controller.handle(self.now, input);
        self.controller.check_invariants().unwrap();
    }

    /// This and those below return the runs that begin, each in a few words.
    fn tell(&mut self, input: Input<Thing>) -> Vec<String> {
        self.hear(input);
        self.drain()
    }

    fn wait(&mut self, seconds: u32) -> Vec<String> {
        self.now = self.now + seconds * SECOND;
        self.controller.handle_timeout(self.now);
        self.drain()
    }

    fn catch_up(&mut self) -> Vec<String> {
        let asked = std::mem::take(&mut self.catch_ups);
        asked.into_iter().flat_map(|catch_up| self.tell(Input::CaughtUp(catch_up))).collect()
    }

    /// Ends the oldest run.
    fn finish(&mut self, outcome: Outcome) -> Vec<String> {
        let run = self.running.remove(0);
        self.tell(Input::finished(run.ticket, outcome, Vec::new()))
    }

    fn drain(&mut self) -> Vec<String> {
        let before = self.running.len();
        for output in outputs(&mut self.controller) {
            match output {
                Output::Run(run) => self.running.push(run),
                Output::CatchUp(asked) => self.catch_ups.push(asked),
                other => self.others.push(other),
            }
        }
        self.controller.check_invariants().unwrap();
        let words = |run: &Run<Thing>| match &run.subject {
            Subject::Stored(_) => format!("{} for {}", run.key, run.trigger),
            Subject::Deleted(last) => format!("{} of UID {} is gone", run.key, last.uid),
        };
        self.running[before..].iter().map(words).collect()
    }

    fn news(&mut self) -> Vec<Output<Thing>> {
        std::mem::take(&mut self.others)
    }
}
