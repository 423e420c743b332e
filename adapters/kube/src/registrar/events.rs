use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::{FutureExt, Stream, StreamExt};

use super::Event;
use super::following::{Condition, Following};
use super::watches::Opener;
use crate::{
    Answers, Change, Failure, FailureKind, Gvk, Kind, KindName, Stopped, Unreadable, Unresolved,
};

/// The objects and the troubles of one kind, through the comings and goings of its definition.
///
/// A kind that has been listed is reported as unserved only when discovery and its informer both
/// find it gone. After [`Informers::shutdown`](crate::Informers::shutdown), the stream ends if the
/// kind is served, and otherwise when it comes to be.
#[must_use = "streams do nothing unless polled"]
pub struct Events {
    opener: Opener,
    answers: Answers,
    /// Discovery's last answer, unless that found the kind.
    unresolved: Option<Unresolved>,
    following: Option<Following>,
    told: Condition,
    told_unserved: bool,
    /// To be told once the subscription is drained. An object that has become readable may be
    /// waiting there, and would be taken for deleted.
    fewer_unreadable: Option<Vec<Unreadable>>,
    ready: VecDeque<Event>,
    stopped: bool,
}

impl Events {
    pub(super) fn new(opener: Opener, kind: &Gvk) -> Self {
        let name = KindName::exact(kind.group(), kind.version(), kind.kind());
        // Discovery is asked in any case, but a kind that it already knows need not wait for that.
        let (recalled, answers) = (opener.discovery.recall(&name), opener.discovery.follow(name));
        let (unresolved, following, told, told_unserved, fewer_unreadable, ready, stopped) =
            Default::default();
        let mut events = Self {
            opener,
            answers,
            unresolved,
            following,
            told,
            told_unserved,
            fewer_unreadable,
            ready,
            stopped,
        };
        events.stopped = recalled.is_some_and(|kind| events.follow(kind).is_err());
        events
    }

    fn follow(&mut self, kind: Kind) -> Result<(), Stopped> {
        let (opener, was_unresolved) = (&self.opener, self.unresolved.take().is_some());
        let is_same = |it: &Kind| {
            (it.resource(), it.is_namespaced()) == (kind.resource(), kind.is_namespaced())
        };
        match &mut self.following {
            Some(following) if is_same(&following.kind) => {
                if was_unresolved {
                    following.informer.retry_now();
                }
            }
            Some(following) => {
                let informer = opener.informer(&kind).shared;
                following.move_to(kind, informer)?;
            }
            None => {
                let informer = opener.informer(&kind).shared;
                // Another user may have kept it, failing, while the kind was away.
                if was_unresolved {
                    informer.retry_now();
                }
                self.following = Some(Following::new(kind, informer)?);
            }
        }
        Ok(())
    }

    /// Queues whatever differs between how things stand and what has been told.
    fn review(&mut self) {
        let mut condition = self.following.as_mut().map(|it| it.look(&self.opener.discovery));
        let denial = match &self.unresolved {
            Some(Unresolved::Unavailable { .. }) | None => None,
            Some(why @ Unresolved::Unknown { .. }) => Some((FailureKind::NotFound, why)),
            Some(why) => Some((FailureKind::Rejected, why)),
        };
        if let Some((class, why)) = denial
            && self
                .following
                .iter()
                .zip(&condition)
                .all(|(it, condition)| it.finds_nothing(condition))
        {
            let failure = Failure::new(class, why.to_string());
            if !self.told_unserved || self.told.failure.as_ref() != Some(&failure) {
                self.ready.push_back(Event::Unserved(failure.clone()));
            }
            self.told = Condition { failure: Some(failure), unreadable: Vec::new() };
            (self.following, self.told_unserved, self.fewer_unreadable) = (None, true, None);
            return;
        }
        if let (None, Some(Unresolved::Unavailable { cause, .. })) = (&condition, &self.unresolved)
        {
            condition = Some(Condition { failure: Some(cause.clone()), unreadable: Vec::new() });
        }
        self.tell(condition.unwrap_or_default());
    }

    fn tell(&mut self, condition: Condition) {
        let is_served_again = self.told_unserved && self.following.is_some();
        if is_served_again || condition.failure.is_none() && self.told.failure.is_some() {
            (self.told_unserved, self.told.failure) = (false, None);
            self.ready.push_back(Event::Recovered);
        }
        if condition.failure != self.told.failure {
            self.ready.extend(condition.failure.clone().map(Event::Failing));
        }
        let mut unreadable = condition.unreadable.clone();
        let keys: BTreeSet<_> = condition.unreadable.iter().map(Unreadable::key).collect();
        unreadable
            .extend(self.told.unreadable.iter().filter(|it| !keys.contains(&it.key())).cloned());
        if unreadable != self.told.unreadable {
            self.ready.push_back(Event::Unreadable(unreadable.clone()));
        }
        self.fewer_unreadable = Some(condition.unreadable).filter(|now| *now != unreadable);
        self.told = Condition { failure: condition.failure, unreadable };
    }

    /// Takes in one piece of news.
    fn poll_news(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Poll::Ready(Some(answer)) = self.answers.poll_next_unpin(cx) {
            match answer {
                Ok(kind) => self.stopped = self.follow(kind).is_err(),
                Err(why) => self.unresolved = Some(why),
            }
            self.review();
            return Poll::Ready(());
        }
        let Some(following) = &mut self.following else { return Poll::Pending };
        if following.news.poll_unpin(cx).is_ready() {
            self.review();
            return Poll::Ready(());
        }
        let Poll::Ready(change) = following.changes.poll_next_unpin(cx) else {
            let is_drained = tokio::task::coop::has_budget_remaining();
            let Some(fewer) = self.fewer_unreadable.take_if(|_| is_drained) else {
                return Poll::Pending;
            };
            self.told.unreadable.clone_from(&fewer);
            self.ready.push_back(Event::Unreadable(fewer));
            return Poll::Ready(());
        };
        self.stopped = change.is_none();
        if matches!(change, Some(Change::Synced)) {
            self.review();
        }
        self.ready.extend(change.filter(|_| self.following.is_some()).map(Event::Change));
        Poll::Ready(())
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        while self.ready.is_empty() && !self.stopped {
            ready!(self.poll_news(cx));
        }
        Poll::Ready(self.ready.pop_front())
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Events").field(&self.following.as_ref().map(|it| &it.informer)).finish()
    }
}
