//! What each failure means for the next attempt.

use core::mem;
use core::time::Duration;

use super::{Doubt, FAILED_STREAMS_BEFORE_PAGING, Flight, Link, Need, Paging, Request, State};
use crate::informer::protocol::Outbox;
use crate::{Failure, FailureKind, Instant};

/// Being live for this long makes earlier failures irrelevant.
const HEALTHY_AFTER: Duration = Duration::from_secs(120);
/// Watches that choke at the same version this often will never get past it.
const CHOKED_WATCHES_BEFORE_RELIST: u32 = 3;

impl Link {
    /// Gives up on a request that is still running.
    pub(in crate::informer) fn abandon<O>(
        &mut self,
        now: Instant,
        failure: Failure,
        out: &mut Outbox<O>,
    ) {
        self.cancel(out);
        self.fail(now, failure, out);
    }

    pub(in crate::informer) fn fail<O>(
        &mut self,
        now: Instant,
        failure: Failure,
        out: &mut Outbox<O>,
    ) {
        let State::Requesting(flight) = mem::replace(&mut self.state, State::Idle) else { return };
        let kind = failure.kind();
        match (&flight.request, kind) {
            (Request::Stream(_), FailureKind::StreamingUnsupported) => {
                return self.give_up_streaming(now, out);
            }
            // The cursor is still at the last event that was read, and a list begins again.
            (_, FailureKind::ProtobufUnreadable) if flight.allows_protobuf => {
                out.switch_to_json(&failure);
                if !self.has_history {
                    self.require(Need::List);
                }
                return self.proceed(now, out);
            }
            // Only a paged list can tell whether it was the streaming or the selector.
            (Request::Stream(_), FailureKind::Rejected) => {
                self.failed_streams = FAILED_STREAMS_BEFORE_PAGING;
                return self.proceed(now, out);
            }
            _ => {}
        }
        if self.health.live_for(now) >= HEALTHY_AFTER {
            self.failures = 0;
            self.rested = true;
        }

        let lost_history = matches!(kind, FailureKind::Expired | FailureKind::Rewound);
        let following = matches!(flight.request, Request::Watch { .. } | Request::Probe);
        // The server is answering and has said what to do, so waiting would help nobody.
        if lost_history && following && self.rested && failure.retry_after().is_none() {
            self.health.mark_stale(now, failure, Duration::ZERO, out);
            self.require(Need::List);
            return self.proceed(now, out);
        }

        // A kind that comes back after a 404 may have nothing to do with the one that left.
        let relist = lost_history || kind == FailureKind::NotFound || !self.has_history;
        self.require(if relist { Need::List } else { Need::Probe });
        // Not only a refused connection: a gateway or a starting server hides an outage as well.
        self.doubt = self.doubt.max(Some(Doubt::Outage));
        let resume = self.learn_from(flight, kind);
        let floor = failure.retry_after().unwrap_or_default();
        let delay = self.config.backoff.delay(self.failures, &mut self.random).max(floor);
        self.failures = self.failures.saturating_add(1);
        self.state = State::BackingOff { until: now + delay, not_before: now + floor, resume };
        self.health.mark_stale(now, failure, delay, out);
    }

    /// Notes what a failure says about the next attempt. Returns a page to ask for again.
    fn learn_from(&mut self, flight: Flight, kind: FailureKind) -> Option<Paging> {
        use FailureKind::{Connection, Malformed, OverLimit, Rejected, Server, Throttled};
        match (flight.request, kind) {
            (Request::Page(paging), Throttled) if paging.is_past_first_page() => {
                return Some(paging);
            }
            (Request::Page(_), Throttled) => {}
            (Request::Page(paging), _) => self.lists_in_one_piece = paging.blames_pages(kind),
            (Request::Stream(_), Throttled) => {}
            (Request::Stream(_), Connection) if flight.opened_at.is_none() => {}
            (Request::Stream(_), _) => self.failed_streams = self.failed_streams.saturating_add(1),
            (Request::Watch { .. }, Server | Malformed | OverLimit | Rejected) => {
                self.choked_watches += 1;
                if self.choked_watches >= CHOKED_WATCHES_BEFORE_RELIST {
                    self.require(Need::List);
                }
            }
            _ => {}
        }
        None
    }
}
