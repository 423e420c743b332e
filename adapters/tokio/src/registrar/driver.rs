//! The task that performs one registrar's requests and keeps its timer.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use futures_util::future::{AbortHandle, Abortable, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use keelwatch_core::registrar::{Input, Output};
use keelwatch_core::{Machine, Ticket};
use keelwatch_wire::Object;
use tracing::{info, warn};

use super::meters::Meters;
use super::shared::Shared;
use super::{Outlet, Sink, Watches};
use crate::contain::contained;

type Reply = (Ticket, Input<Object>);

pub(super) struct Driver {
    shared: Arc<Shared>,
    watches: Arc<dyn Watches>,
    sink: Arc<dyn Sink>,
    meters: Meters,
    requests: FuturesUnordered<Abortable<BoxFuture<'static, Reply>>>,
    cancels: BTreeMap<Ticket, AbortHandle>,
}

impl Driver {
    pub(super) fn new(
        shared: Arc<Shared>,
        watches: Arc<dyn Watches>,
        sink: Arc<dyn Sink>,
        meters: Meters,
    ) -> Self {
        Self {
            shared,
            watches,
            sink,
            meters,
            requests: FuturesUnordered::new(),
            cancels: BTreeMap::new(),
        }
    }

    pub(super) async fn run(mut self) {
        let shared = self.shared.clone();
        while !(shared.stopping.initialized() && self.requests.is_empty()) {
            let (outputs, sizes, deadline) = {
                let mut machine = shared.machine.lock();
                machine.handle_timeout(shared.clock.now());
                let outputs: Vec<_> = iter::from_fn(|| machine.poll_output()).collect();
                (outputs, Meters::sizes_of(machine.watch_set()), machine.deadline())
            };
            self.meters.record_kinds(sizes);
            outputs.into_iter().for_each(|output| self.perform(output));
            shared.news.notify_waiters();
            tokio::select! {
                biased;
                Some(reply) = self.requests.next() => {
                    if let Ok((ticket, input)) = reply {
                        self.cancels.remove(&ticket);
                        shared.handle(input);
                    }
                    // A sink that never waits must not starve the watches.
                    tokio::task::yield_now().await;
                }
                () = shared.work.notified() => {}
                () = shared.clock.sleep_until(deadline) => {}
            }
        }
        drop(self);
        _ = shared.stopped.set(());
        shared.news.notify_waiters();
    }

    fn perform(&mut self, output: Output<Object>) {
        let (sink, name) = (self.sink.clone(), self.meters.name());
        match output {
            Output::Inventory(ticket) => self.request(ticket, async move {
                Input::Inventory(
                    ticket,
                    contained("the sink", async { sink.inventory().await }).await,
                )
            }),
            Output::Replace { ticket, stop, start, .. } => {
                let (watches, registrar) = (self.watches.clone(), Arc::downgrade(&self.shared));
                self.request(ticket, async move {
                    let outlet = |watch| Outlet { watch, registrar: registrar.clone() };
                    let start = start.into_iter().map(outlet).collect();
                    let replace = async { watches.replace(stop, start).await };
                    Input::Replaced(ticket, contained("the watches", replace).await)
                });
            }
            Output::Write { ticket, writes, .. } => {
                let timer = self.meters.time_batch(writes.len());
                self.request(ticket, async move {
                    let result = contained("the sink", async { sink.write(&writes).await }).await;
                    timer();
                    Input::Written(ticket, result)
                });
            }
            Output::Announce { ticket, kind, objects, .. } => {
                info!(registrar = %name, "{kind}: written, holding {objects}");
                self.request(ticket, async move {
                    let announce = async { sink.synced(&kind, objects).await };
                    Input::Announced(ticket, contained("the sink", announce).await)
                });
            }
            Output::Cancel(ticket) => {
                self.cancels.remove(&ticket).iter().for_each(AbortHandle::abort)
            }
            Output::Trouble(remark) => warn!(registrar = %name, "{remark}"),
            Output::Purging(kind, objects) => {
                info!(registrar = %name, "{kind}: nothing asks for it, removing {objects}")
            }
            Output::Counted(kind, counts) => self.meters.record_objects(kind, counts),
            _ => {}
        }
    }

    fn request(
        &mut self,
        ticket: Ticket,
        request: impl Future<Output = Input<Object>> + Send + 'static,
    ) {
        if !self.shared.stopping.initialized() {
            let (request, cancel) = abortable(request.map(move |input| (ticket, input)).boxed());
            self.requests.push(request);
            self.cancels.insert(ticket, cancel);
        }
    }
}
