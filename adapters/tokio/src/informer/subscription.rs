use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use keelwatch_core::Stopped;
use keelwatch_core::informer::{Change, Subscribe, SubscriberId};
use keelwatch_wire::Object;

use super::Informer;

/// A stream of an informer's changes, which keeps the informer running.
///
/// Polling slowly delays nobody else and takes bounded memory, as changes to the same object are
/// merged. The stream ends after the factory shuts down.
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct Subscription {
    informer: Informer,
    options: Subscribe,
    /// One for each of the informer's cells.
    ids: Vec<SubscriberId>,
    /// How many cells have yet to deliver their initial contents.
    unsynced: usize,
    /// The cell to try first, so that a busy namespace cannot starve the others.
    turn: usize,
    /// Changes that come before any of the cells'.
    carried: VecDeque<Change<Object>>,
}

impl Subscription {
    pub(super) fn new(
        informer: Informer,
        options: Subscribe,
        held: Vec<Object>,
    ) -> Result<Self, Stopped> {
        let unsynced = informer.cells().len();
        let (mut held_by_cell, mut carried) = (vec![Vec::new(); unsynced], VecDeque::new());
        for object in held {
            match informer.position_of(object.metadata().namespace()) {
                Some(at) => held_by_cell[at].push(object),
                None => carried.push_back(Change::tombstone(object)),
            }
        }
        if unsynced == 0 {
            carried.push_back(Change::Synced);
        }

        let mut new = Self { informer, options, ids: Vec::new(), unsynced, turn: 0, carried };
        for (cell, held) in new.informer.cells().zip(held_by_cell) {
            new.ids.push(cell.update(|state, now| {
                state.machine.subscribe_holding(now, new.options.clone(), held)
            })?);
        }
        Ok(new)
    }

    /// Carries on at another informer, as when a kind is now served at another version.
    ///
    /// The stream finishes what was pending here. Then it gives the changes that turn these
    /// contents into the other's, as after a relist, followed by [`Change::Synced`].
    /// If the other has stopped, the stream ends after what was pending.
    pub fn move_to(&mut self, other: &Informer) -> Result<(), Stopped> {
        let mut held = Vec::new();
        for (cell, id) in self.informer.cells().zip(mem::take(&mut self.ids)) {
            let (handover, _waker) =
                cell.update(|state, _| (state.machine.hand_over(id), state.wakers.remove(&id)));
            if let Some(handover) = handover {
                self.carried.extend(handover.undelivered);
                held.extend(handover.held);
            }
        }
        self.carried.retain(|change| !matches!(change, Change::Synced));

        let moved = Self::new(other.clone(), self.options.clone(), held)?;
        let mut earlier = mem::take(&mut mem::replace(self, moved).carried);
        earlier.append(&mut self.carried);
        self.carried = earlier;
        Ok(())
    }

    fn poll_cell(&self, at: usize, cx: &Context<'_>) -> Poll<Option<Change<Object>>> {
        self.informer.cell(at).update(|state, _| match state.machine.poll_change(self.ids[at]) {
            None if !state.is_stopped() => {
                state.wakers.insert(self.ids[at], cx.waker().clone());
                Poll::Pending
            }
            change => Poll::Ready(change),
        })
    }

    fn poll_cells(&mut self, cx: &Context<'_>) -> Poll<Option<Change<Object>>> {
        let (mut dry, mut running) = (0, false);
        while dry < self.ids.len() {
            match self.poll_cell(self.turn, cx) {
                Poll::Ready(Some(Change::Synced)) if self.unsynced > 1 => {
                    self.unsynced -= 1;
                    continue;
                }
                polled => {
                    self.turn = (self.turn + 1) % self.ids.len();
                    match polled {
                        Poll::Ready(Some(_)) => return polled,
                        _ => running |= polled.is_pending(),
                    }
                }
            }
            dry += 1;
        }
        if running { Poll::Pending } else { Poll::Ready(None) }
    }
}

impl Stream for Subscription {
    type Item = Change<Object>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        let change = match self.carried.pop_front() {
            None => ready!(self.poll_cells(cx)),
            carried => carried,
        };
        budget.made_progress();
        Poll::Ready(change)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        for (cell, id) in self.informer.cells().zip(&self.ids) {
            cell.update(|state, _| {
                state.machine.unsubscribe(*id);
                state.wakers.remove(id)
            });
        }
    }
}
