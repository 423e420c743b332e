//! Sources that want kinds, and a machinery whose starts and stops fail in every way.

use keelwatch_core::watch_set::{Kinds, WatchId, WatchSet};
use keelwatch_core::{Errors, Failure, FailureKind, Gvk, Ticket};

pub(crate) const KINDS: [&str; 3] = ["Pod", "Node", "Namespace"];
const SOURCES: [&str; 3] = ["a", "b", "c"];

pub(crate) fn kind(number: u8) -> Gvk {
    Gvk::new("", "v1", KINDS[usize::from(number) % KINDS.len()])
}

/// The kinds whose bits are set.
pub(crate) fn kinds(mask: u8) -> Kinds {
    (0..KINDS.len() as u8).filter(|bit| mask >> bit & 1 == 1).map(kind).collect()
}

pub(crate) fn source(number: u8) -> &'static str {
    SOURCES[usize::from(number) % SOURCES.len()]
}

pub(crate) fn failure() -> Failure {
    Failure::new(FailureKind::Server, "injected")
}

pub(crate) fn pick<T>(items: &[T], which: u8) -> Option<usize> {
    (!items.is_empty()).then(|| usize::from(which) % items.len())
}

#[derive(Default)]
pub(crate) struct Sources([Kinds; SOURCES.len()]);

impl Sources {
    pub(crate) fn set(&mut self, number: u8, kinds: Kinds) {
        self.0[usize::from(number) % SOURCES.len()] = kinds;
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&'static str, Kinds)> {
        SOURCES.into_iter().zip(self.0.clone())
    }

    pub(crate) fn wanted(&self) -> Kinds {
        self.0.iter().flatten().cloned().collect()
    }
}

struct Replace {
    ticket: Ticket,
    stop: Vec<WatchId>,
    start: Vec<WatchId>,
}

#[derive(Default)]
pub(crate) struct Machinery {
    pub(crate) running: Vec<WatchId>,
    asked: Vec<Replace>,
    /// Every watch that was asked to stop.
    retired: Vec<WatchId>,
}

impl Machinery {
    pub(crate) fn ask(
        &mut self,
        ticket: Ticket,
        stop: &[WatchId],
        start: &[WatchId],
        set: &WatchSet,
    ) {
        assert!(start.iter().all(|it| set.accepts(it)), "a watch is started that is not heard");
        self.retired.extend_from_slice(stop);
        assert!(!self.retired.iter().any(|it| set.accepts(it)), "a stopped watch is heard");
        self.asked.push(Replace { ticket, stop: stop.into(), start: start.into() });
    }

    /// Carries out one request. A `how` of zero is success. Otherwise its bits choose the outcome,
    /// the kinds that fail, and which of the failures take effect all the same.
    pub(crate) fn answer(
        &mut self,
        which: u8,
        how: u8,
    ) -> Option<(Ticket, Result<(), Errors<Gvk>>)> {
        let Replace { ticket, stop, start } = self.asked.remove(pick(&self.asked, which)?);
        let (failing, effective) = match how % 4 {
            0 | 1 => (Kinds::new(), Kinds::new()),
            2 => (kinds(how >> 2), kinds(how >> 5)),
            _ => (kinds(!0), kinds(how >> 5)),
        };
        let is_general = how % 4 == 3;
        let fails = |watch: &WatchId| failing.contains(watch.kind());
        let happens = |watch: &WatchId| !fails(watch) || effective.contains(watch.kind());
        self.running.retain(|watch| !(stop.contains(watch) && happens(watch)));
        for watch in start.iter().filter(|it| !fails(it) || is_general && happens(it)) {
            assert!(
                self.running.iter().all(|it| it.kind() != watch.kind()),
                "two watches of one kind"
            );
            self.running.push(watch.clone());
        }
        let failed = stop.iter().chain(&start).filter(|it| fails(it));
        let each = Errors::each(failed.map(|watch| (watch.kind().clone(), failure())));
        Some((ticket, if is_general { Err(failure().into()) } else { each }))
    }

    /// The request has done some of its work, and will do no more.
    pub(crate) fn cancel(&mut self, ticket: Ticket, how: u8) {
        if let Some(which) = self.asked.iter().position(|it| it.ticket == ticket) {
            self.answer(which as u8, how | 3);
        }
    }

    pub(crate) fn assert_converged(&self, set: &WatchSet, wanted: &Kinds) {
        let mut running: Vec<_> = self.running.iter().map(WatchId::kind).collect();
        running.sort();
        assert!(running.into_iter().eq(wanted), "running differs from wanted");
        assert!(self.running.iter().all(|watch| set.accepts(watch)), "a watch is not heard");
        assert_eq!((set.wanted(), set.running()), (wanted, wanted));
        assert!(set.dangling().is_empty() && set.pending_purge().is_empty() && set.is_ready());
    }
}
