use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::{Stream, StreamExt};

use super::Event;
use super::following::{Condition, Following};
use super::watches::Opener;
use crate::{Answers, Change, Failure, FailureKind, Gvk, Kind, KindName, Stopped, Unresolved};

/// The objects and the troubles of one kind, through the comings and goings of its definition.
///
/// A kind that was served is reported as unserved only when discovery and its informer both find it
/// gone. The stream ends after [`Informers::shutdown`](crate::Informers::shutdown).
#[must_use = "streams do nothing unless polled"]
pub struct Events {
    opener: Opener,
    answers: Answers,
    /// Discovery's last answer, unless that found the kind.
    unresolved: Option<Unresolved>,
    following: Option<Following>,
    told: Condition,
    told_unserved: bool,
    ready: VecDeque<Event>,
    stopped: bool,
}

impl Events {
    pub(super) fn new(opener: Opener, kind: &Gvk) -> Self {
        let name = KindName::exact(kind.group(), kind.version(), kind.kind());
        // Discovery is asked in any case, but a kind that it already knows need not wait for that.
        let (recalled, answers) = (opener.discovery.recall(&name), opener.discovery.follow(name));
        let (unresolved, following, told, told_unserved, ready, stopped) = Default::default();
        let mut events =
            Self { opener, answers, unresolved, following, told, told_unserved, ready, stopped };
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
                following.move_to(kind, informer, &opener.discovery)?;
            }
            None => {
                let informer = opener.informer(&kind).shared;
                // Another user may have kept it, failing, while the kind was away.
                if was_unresolved {
                    informer.retry_now();
                }
                self.following = Some(Following::new(kind, informer, &opener.discovery)?);
            }
        }
        Ok(())
    }

    /// Queues whatever differs between how things stand and what has been told.
    fn review(&mut self) {
        let mut condition = self.following.as_ref().map(|it| Condition::of(&it.informer.status()));
        let denial = match &self.unresolved {
            Some(Unresolved::Unavailable { .. }) | None => None,
            Some(why @ Unresolved::Unknown { .. }) => Some((FailureKind::NotFound, why)),
            Some(why) => Some((FailureKind::Rejected, why)),
        };
        if let Some((class, why)) = denial
            && condition.as_ref().is_none_or(Condition::is_not_found)
        {
            let failure = Failure::new(class, why.to_string());
            if !self.told_unserved || self.told.failure.as_ref() != Some(&failure) {
                self.ready.push_back(Event::Unserved(failure.clone()));
            }
            self.told = Condition { failure: Some(failure), unreadable: Vec::new() };
            (self.following, self.told_unserved) = (None, true);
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
        if condition.unreadable != self.told.unreadable {
            // One that has become readable may still wait in the subscription, and would count as gone.
            let keys = self.told.unreadable.iter().filter_map(|it| it.key());
            let readable = keys.filter_map(|key| {
                self.following.as_ref()?.informer.get(key.namespace(), key.name()).ok()?
            });
            self.ready.extend(readable.map(|object| Event::Change(Change::Added(object))));
            self.ready.push_back(Event::Unreadable(condition.unreadable.clone()));
        }
        self.told = condition;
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
        if following.news.poll_next_unpin(cx).is_ready() {
            self.review();
            return Poll::Ready(());
        }
        let change = ready!(following.changes.poll_next_unpin(cx));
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
