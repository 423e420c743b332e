//! Making the request that is needed next.

use alloc::string::String;
use core::time::Duration;

use super::{FAILED_STREAMS_BEFORE_PAGING, Flight, Link, Need, Paging, Request, State, Stream};
use crate::informer::protocol::Outbox;
use crate::informer::{ListRequest, Output, WatchRequest};
use crate::{Instant, Ticket};

/// How long a watch may outlast the timeout that the server was given.
const WATCH_GRACE: Duration = Duration::from_secs(30);

impl Link {
    pub(super) fn proceed<O>(&mut self, now: Instant, out: &mut Outbox<O>) {
        match self.need {
            Need::Watch | Need::Probe if !self.has_history => {
                self.need = Need::Watch;
                self.request_watch(now, Some(String::new()), out);
            }
            Need::Watch => self.request_watch(now, self.cursor.clone(), out),
            Need::Probe => {
                let ticket = self.launch(now, Request::Probe, None, out);
                let request = ListRequest {
                    limit: 1,
                    token: None,
                    versions_only: false,
                    scope: Default::default(),
                    protobuf: out.allows_protobuf,
                };
                out.push(Output::Probe { ticket, request });
            }
            Need::List => {
                self.lists_begun += 1;
                if self.config.streaming && self.failed_streams < FAILED_STREAMS_BEFORE_PAGING {
                    self.request_watch(now, None, out);
                } else {
                    self.request_page(now, Paging::new(&self.config, self.lists_in_one_piece), out);
                }
            }
        }
    }

    pub(super) fn request_page<O>(&mut self, now: Instant, paging: Paging, out: &mut Outbox<O>) {
        let request = paging.request(out.allows_protobuf);
        let ticket = self.launch(now, Request::Page(paging), None, out);
        out.push(Output::List { ticket, request });
    }

    fn request_watch<O>(&mut self, now: Instant, after: Option<String>, out: &mut Outbox<O>) {
        let timeout = Duration::from_secs(self.random.jitter(self.config.watch_timeout).as_secs());
        let request = match after {
            Some(_) => Request::Watch { advanced: false },
            None => Request::Stream(Stream::default()),
        };
        let ticket = self.launch(now, request, Some(now + timeout + WATCH_GRACE), out);
        let request = WatchRequest { after, timeout, protobuf: out.allows_protobuf };
        out.push(Output::Watch { ticket, request });
    }

    fn launch<O>(
        &mut self,
        now: Instant,
        request: Request,
        overdue_at: Option<Instant>,
        out: &mut Outbox<O>,
    ) -> Ticket {
        let ticket = out.tickets.ticket();
        let quiet_until = now + self.config.response_timeout;
        let (opened_at, allows_protobuf) = (None, out.allows_protobuf);
        let flight =
            Flight { ticket, quiet_until, overdue_at, opened_at, allows_protobuf, request };
        self.state = State::Requesting(flight);
        ticket
    }
}
