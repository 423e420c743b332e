//! A watch response on its way to the controller, where it can be held, delayed or cut.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http_body::{Body, Frame};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::harness::{Event, Journal};

#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    Clean,
    Broken,
    /// The controller is dead. An error would only set its leftover tasks retrying.
    Silence,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Lag {
    pub(super) by: Duration,
    pub(super) until: Instant,
}

/// What the faults currently ask of one watch.
#[derive(Debug, Default)]
pub(super) struct Conditions {
    pub(super) ending: Option<Ending>,
    pub(super) stalled_until: Option<Instant>,
    pub(super) lag: Option<Lag>,
    /// Faults have stopped, so nothing waits for the time that they gave it.
    pub(super) released: bool,
}

/// The injector's hold on a watch.
#[derive(Debug, Default)]
pub(super) struct Valve(Mutex<(Conditions, Option<Waker>)>);

impl Valve {
    pub(super) fn set(&self, change: impl FnOnce(&mut Conditions)) {
        let (conditions, reader) = &mut *self.0.lock();
        change(conditions);
        if let Some(reader) = reader.take() {
            reader.wake();
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.lock().0.ending.is_none()
    }
}

struct Held {
    sent: Instant,
    due: Instant,
    /// `None` is the end of the response, which must not overtake its lines.
    line: Option<Bytes>,
}

pub(super) struct WatchBody {
    valve: Arc<Valve>,
    journal: Arc<Journal>,
    upstream: Option<BoxStream<'static, Bytes>>,
    held: VecDeque<Held>,
    timer: Option<Pin<Box<Sleep>>>,
    finished: bool,
}

impl WatchBody {
    pub(super) fn new(
        lines: BoxStream<'static, Bytes>,
        valve: Arc<Valve>,
        journal: Arc<Journal>,
    ) -> Self {
        Self {
            valve,
            journal,
            upstream: Some(lines),
            held: VecDeque::new(),
            timer: None,
            finished: false,
        }
    }

    /// Takes lines as soon as the server has them, so that delays overlap instead of adding up.
    fn pull(&mut self, cx: &mut Context<'_>, now: Instant, delay: Duration) {
        while let Some(upstream) = &mut self.upstream {
            let Poll::Ready(line) = upstream.poll_next_unpin(cx) else { return };
            if line.is_none() {
                self.upstream = None;
            }
            self.held.push_back(Held { sent: now, due: now + delay, line });
        }
    }

    fn end(&mut self, ending: Ending) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.upstream = None;
        let next = self.held.drain(..).next().and_then(|held| held.line);
        match (ending, next) {
            (Ending::Silence, _) => Poll::Pending,
            // Connections do not break at line ends.
            (Ending::Broken, Some(line)) => {
                Poll::Ready(Some(Ok(Frame::data(line.slice(..line.len() / 2)))))
            }
            (Ending::Broken, None) => {
                self.finished = true;
                Poll::Ready(Some(Err(io::ErrorKind::ConnectionReset.into())))
            }
            (Ending::Clean, _) => Poll::Ready(None),
        }
    }
}

impl Body for WatchBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.finished {
            return Poll::Ready(None);
        }
        let Conditions { ending, stalled_until, lag, released } = {
            let (conditions, reader) = &mut *self.valve.0.lock();
            *reader = Some(cx.waker().clone());
            Conditions { ..*conditions }
        };
        if let Some(ending) = ending {
            return self.end(ending);
        }

        let now = Instant::now();
        self.pull(cx, now, lag.filter(|lag| now < lag.until).map_or(Duration::ZERO, |lag| lag.by));
        let Some(next) = self.held.front() else { return Poll::Pending };
        let (sent, due) = (next.sent, stalled_until.map_or(next.due, |until| until.max(next.due)));
        if now < due && !released {
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(due)));
            if timer.deadline() != due {
                timer.as_mut().reset(due);
            }
            ready!(timer.as_mut().poll(cx));
        }

        let Some(line) = self.held.pop_front().and_then(|held| held.line) else {
            self.finished = true;
            self.valve.set(|conditions| conditions.ending = Some(Ending::Clean));
            return Poll::Ready(None);
        };
        if sent < now {
            self.journal.record(Event::Late { line: line.clone(), by: now - sent });
        }
        Poll::Ready(Some(Ok(Frame::data(line))))
    }
}
