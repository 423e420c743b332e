//! Where all that looks on during a run writes down what it sees.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// How long a call to a stand-in takes, during which a controller can crash.
const LATENCY: Duration = Duration::from_millis(100);
/// How far into a step stand-ins go on failing. With no end, a controller that calls for ever
/// would meet faults for ever, and so never be overdue.
const TIME_FOR_FAULTS: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Story {
    pub(super) notes: Vec<Note>,
    pub(super) crashes: Vec<Duration>,
    /// The faults of stand-ins, of which the simulator knows nothing.
    pub(super) faults: Vec<&'static str>,
}

pub(super) struct Note {
    pub(super) at: Duration,
    pub(super) who: &'static str,
    pub(super) text: String,
    topic: String,
    step: u32,
}

/// Clones are the same journal.
#[derive(Clone, Default)]
pub(crate) struct Journal {
    pages: Arc<Mutex<Pages>>,
    called: Arc<Notify>,
}

#[derive(Default)]
struct Pages {
    story: Story,
    latest: BTreeMap<String, String>,
    origin: Option<Instant>,
    last_fault: Option<Instant>,
    step: u32,
    step_began: Duration,
    has_ended: bool,
}

impl Pages {
    fn now(&self) -> Duration {
        self.origin.map_or(Duration::ZERO, |origin| origin.elapsed())
    }
}

impl Journal {
    /// Notes how `topic` stands, if that is news. Only its last state in each step is kept, so no
    /// seed makes the story longer than a screen.
    pub(super) fn note(&self, who: &'static str, topic: &str, text: String) {
        let mut pages = self.pages.lock();
        if pages.latest.insert(topic.into(), text.clone()).as_ref() != Some(&text) {
            let (at, step) = (pages.now(), pages.step);
            pages.story.notes.retain(|note| note.step != step || note.topic != topic);
            pages.story.notes.push(Note { at, who, text, topic: topic.into(), step });
        }
    }

    pub(super) fn has_noted(&self, topic: &str) -> bool {
        self.pages.lock().latest.contains_key(topic)
    }

    pub(super) fn note_crash(&self) {
        let mut pages = self.pages.lock();
        let at = pages.now();
        pages.story.crashes.push(at);
    }

    /// Counts a fault of a stand-in and lets it strike, unless the time for faults is over.
    pub(super) fn admit_fault(&self, name: &'static str) -> bool {
        let mut pages = self.pages.lock();
        let strikes = !pages.has_ended && pages.now() < pages.step_began + TIME_FOR_FAULTS;
        if strikes {
            pages.story.faults.push(name);
            pages.last_fault = Some(Instant::now());
        }
        strikes
    }

    pub(super) fn since_last_fault(&self) -> Option<Duration> {
        self.pages.lock().last_fault.map(|struck| struck.elapsed())
    }

    /// Says that a call to a stand-in begins or ends, which is when a controller's status changes.
    pub(super) fn stir(&self) {
        self.called.notify_one();
    }

    /// The time that a slow call takes.
    pub(super) async fn travel(&self) {
        self.stir();
        sleep(LATENCY).await;
        self.stir();
    }

    /// Calls `look` just after each stir, for ever. Polling would cost more than all the rest.
    pub(super) async fn keep_looking(&self, mut look: impl FnMut()) {
        loop {
            self.called.notified().await;
            sleep(Duration::from_millis(1)).await;
            look();
        }
    }

    pub(super) fn start_clock(&self) {
        self.pages.lock().origin = Some(Instant::now());
    }

    pub(super) fn begin_step(&self) {
        let mut pages = self.pages.lock();
        pages.step += 1;
        pages.step_began = pages.now();
    }

    pub(super) fn end_steps(&self) {
        self.pages.lock().has_ended = true;
    }

    pub(super) fn take(&self) -> Story {
        std::mem::take(&mut self.pages.lock().story)
    }
}
