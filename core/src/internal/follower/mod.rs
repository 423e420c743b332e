//! What to tell of one kind, given what discovery and its informer each say.
//!
//! Registrars, the ready-made controllers and `keelwatch watch` all follow a kind in the same way:
//!
//! ```text
//!   discovery's answers --+                      +--> a registrar
//!                         +--> Follower --Event--+
//!   informer's changes ---+                      +--> Seamless --Event--+--> keelwatch watch
//!                                                                       +--> News --> fan-outs, endpoints
//! ```
//!
//! An `Event` is an informer's `Change`, or says that objects are unreadable or the kind is failing or
//! unserved. When a kind comes back, `Seamless` turns its new list into the changes since the old one.
//! `News` says the same as an `Event` about objects that have been decoded, and `controllers/src/streams.rs`
//! is the one place that translates. The endpoints machine follows six kinds, so its `Observation` adds which one.

mod named;
mod seamless;

use alloc::collections::{BTreeSet, VecDeque};
use alloc::string::ToString;
use alloc::vec::Vec;

use crate::discovery::{Kind, Unresolved};
use crate::informer::Change;
use crate::registrar::Event;
use crate::{Failure, FailureKind, Unreadable};
pub use named::kinds_of_name;
pub use seamless::Seamless;

/// How the informer of the followed kind stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Condition {
    /// Whether it has ever stored a whole list.
    pub is_synced: bool,
    /// Why it is failing.
    pub failure: Option<Failure>,
    /// The objects that it cannot read.
    pub unreadable: Vec<Unreadable>,
}

impl Condition {
    /// Whether the kind seems to be gone, so that discovery should look again.
    pub fn is_not_found(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind() == FailureKind::NotFound)
    }

    /// Whether it gives no reason to doubt that the kind is gone.
    fn finds_nothing(&self) -> bool {
        self.is_not_found() || self.failure.is_some() && !self.is_synced
    }
}

/// What to do about the informer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// Subscribe to the informer of this kind, or move the subscription there.
    Follow(Kind),
    /// Cut its backoff short.
    Retry,
}

/// Turns one kind's comings and goings into the events of one watch.
///
/// A kind that has been listed is unserved only when discovery and its informer both find it gone.
#[derive(Debug)]
pub struct Follower<O> {
    kind: Option<Kind>,
    /// Discovery's last answer, unless that found the kind.
    unresolved: Option<Unresolved>,
    told_failure: Option<Failure>,
    told_unreadable: Vec<Unreadable>,
    told_unserved: bool,
    /// To be told once the subscription is drained. An object that has become readable may be
    /// waiting there, and would be taken for deleted.
    fewer_unreadable: Option<Vec<Unreadable>>,
    events: VecDeque<Event<O>>,
}

impl<O> Default for Follower<O> {
    fn default() -> Self {
        Self {
            kind: None,
            unresolved: None,
            told_failure: None,
            told_unreadable: Vec::new(),
            told_unserved: false,
            fewer_unreadable: None,
            events: VecDeque::new(),
        }
    }
}

impl<O> Follower<O> {
    /// Takes in discovery's answer. Carry out the orders, then [review](Self::review).
    pub fn hear_answer(&mut self, answer: Result<Kind, Unresolved>) -> Vec<Order> {
        let was_unresolved = self.unresolved.take().is_some();
        let Ok(kind) = answer.map_err(|why| self.unresolved = Some(why)) else {
            return Vec::new();
        };
        let is_same = |it: &Kind| {
            (it.resource(), it.is_namespaced()) == (kind.resource(), kind.is_namespaced())
        };
        let is_new = !self.kind.as_ref().is_some_and(is_same);
        self.kind = Some(kind.clone());
        // Even an informer that is new here may have been kept, failing, by another user.
        let orders =
            [is_new.then_some(Order::Follow(kind)), was_unresolved.then_some(Order::Retry)];
        orders.into_iter().flatten().collect()
    }

    /// Tells whatever differs between how things stand and what has been told. There is a
    /// `condition` while it [is following](Self::is_following).
    pub fn review(&mut self, condition: Option<Condition>) {
        let denial = match &self.unresolved {
            Some(Unresolved::Unavailable { .. }) | None => None,
            Some(why @ Unresolved::Unknown { .. }) => Some((FailureKind::NotFound, why)),
            Some(why) => Some((FailureKind::Rejected, why)),
        };
        if let Some((class, why)) = denial
            && condition.as_ref().is_none_or(Condition::finds_nothing)
        {
            return self.tell_unserved(Failure::new(class, why.to_string()));
        }
        let (failure, unreadable) = match (condition, &self.unresolved) {
            (Some(condition), _) => (condition.failure, condition.unreadable),
            (None, Some(Unresolved::Unavailable { cause, .. })) => {
                (Some(cause.clone()), Vec::new())
            }
            (None, _) => (None, Vec::new()),
        };
        self.tell_failure(failure);
        self.tell_unreadable(unreadable);
    }

    /// Takes in a change of the subscription. [Review](Self::review) before [`Change::Synced`].
    pub fn hear_change(&mut self, change: Change<O>) {
        if self.is_following() {
            self.events.push_back(Event::Change(change));
        }
    }

    /// Notes that the subscription has no change waiting.
    pub fn hear_drained(&mut self) {
        if let Some(fewer) = self.fewer_unreadable.take() {
            self.told_unreadable.clone_from(&fewer);
            self.events.push_back(Event::Unreadable(fewer));
        }
    }

    /// Whether an informer is wanted. If not, drop it.
    pub fn is_following(&self) -> bool {
        self.kind.is_some()
    }

    /// The next event of the watch.
    pub fn poll_event(&mut self) -> Option<Event<O>> {
        self.events.pop_front()
    }

    fn tell_unserved(&mut self, failure: Failure) {
        if !self.told_unserved || self.told_failure.as_ref() != Some(&failure) {
            self.events.push_back(Event::Unserved(failure.clone()));
        }
        (self.told_unserved, self.told_failure) = (true, Some(failure));
        (self.kind, self.told_unreadable, self.fewer_unreadable) = (None, Vec::new(), None);
    }

    fn tell_failure(&mut self, failure: Option<Failure>) {
        let is_served_again = self.told_unserved && self.is_following();
        if is_served_again || failure.is_none() && self.told_failure.is_some() {
            (self.told_unserved, self.told_failure) = (false, None);
            self.events.push_back(Event::Recovered);
        }
        if failure != self.told_failure {
            self.events.extend(failure.clone().map(Event::Failing));
        }
        self.told_failure = failure;
    }

    fn tell_unreadable(&mut self, current: Vec<Unreadable>) {
        let keys: BTreeSet<_> = current.iter().map(Unreadable::key).collect();
        let lingering = self.told_unreadable.iter().filter(|it| !keys.contains(&it.key()));
        let all = Vec::from_iter(current.iter().chain(lingering).cloned());
        if all != self.told_unreadable {
            self.events.push_back(Event::Unreadable(all.clone()));
        }
        self.fewer_unreadable = Some(current).filter(|current| *current != all);
        self.told_unreadable = all;
    }
}
