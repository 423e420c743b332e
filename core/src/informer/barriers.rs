//! Waiting for the store to include a write that the caller has made.

use alloc::collections::{BTreeMap, BTreeSet};
use core::time::Duration;

use super::protocol::Outbox;
use super::{Health, Output};
use crate::{Instant, Ticket};

/// A write outside the selectors causes no event, and bookmarks may never come. An informer that
/// has been live this long since a write has seen it if it ever will.
const LIVE_WITHOUT_SEEING: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(super) struct Barriers {
    /// Oldest first.
    by_ticket: BTreeMap<Ticket, (u128, Instant)>,
    by_version: BTreeSet<(u128, Ticket)>,
}

impl Barriers {
    pub(super) fn add(&mut self, now: Instant, ticket: Ticket, version: u128) {
        self.by_ticket.insert(ticket, (version, now));
        self.by_version.insert((version, ticket));
    }

    pub(super) fn deadline(&self, health: &Health) -> Option<Instant> {
        let ((_, (_, added)), Health::Live { since }) = (self.by_ticket.first_key_value()?, health)
        else {
            return None;
        };
        Some(*added.max(since) + LIVE_WITHOUT_SEEING)
    }

    pub(super) fn lift_due<O>(
        &mut self,
        now: Instant,
        cursor: Option<&str>,
        health: &Health,
        out: &mut Outbox<O>,
    ) {
        while let Some(&(version, lowest)) = self.by_version.first() {
            let cursor = cursor.and_then(|cursor| cursor.parse().ok());
            let ticket = match self.by_ticket.first_key_value() {
                _ if cursor >= Some(version) || *health == Health::Stopped => lowest,
                Some((&oldest, _)) if self.deadline(health).is_some_and(|at| at <= now) => oldest,
                _ => return,
            };
            if let Some((version, _)) = self.by_ticket.remove(&ticket) {
                self.by_version.remove(&(version, ticket));
            }
            out.push(Output::Reached(ticket));
        }
    }
}
