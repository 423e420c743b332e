//! What is known of a resource whose objects are sources, and whose CRD may be absent.

use std::collections::BTreeSet;
use std::mem;

use keelwatch_kube::registrar::{Event, Registrar};
use keelwatch_kube::{Change, Object};

pub(super) struct List {
    kind: &'static str,
    stage: Stage,
    sources: BTreeSet<String>,
    failure: Option<String>,
    unreadable: Option<String>,
}

#[derive(PartialEq)]
enum Stage {
    Listing,
    Listed,
    Unserved,
}

/// A source has changed, or is gone if there is no object.
pub(super) struct News {
    pub(super) source: String,
    pub(super) object: Option<Object>,
}

impl List {
    pub(super) fn new(kind: &'static str) -> Self {
        Self {
            kind,
            stage: Stage::Listing,
            sources: BTreeSet::new(),
            failure: None,
            unreadable: None,
        }
    }

    /// Whether all its objects have been heard of, though perhaps not lately.
    fn is_known(&self) -> bool {
        self.stage != Stage::Listing
    }

    /// Whether it is known, and not just known to have objects that could never be read.
    pub(super) fn is_understood(&self) -> bool {
        self.is_known() && (self.unreadable.is_none() || !self.sources.is_empty())
    }

    pub(super) fn is_served_and_empty(&self) -> bool {
        self.stage == Stage::Listed && self.sources.is_empty() && self.unreadable.is_none()
    }

    pub(super) fn hear(&mut self, event: Event) -> Vec<News> {
        match event {
            Event::Change(Change::Added(object) | Change::Modified { new: object, .. }) => {
                let exists = object.metadata().deletion_timestamp().is_none();
                return vec![self.news_of(object, exists)];
            }
            Event::Change(Change::Deleted { object, .. }) => {
                return vec![self.news_of(object, false)];
            }
            Event::Change(Change::Synced) => self.stage = Stage::Listed,
            Event::Unserved(_) => {
                (self.stage, self.failure, self.unreadable) = (Stage::Unserved, None, None);
                let gone = mem::take(&mut self.sources).into_iter();
                return gone.map(|source| News { source, object: None }).collect();
            }
            Event::Failing(failure) => self.failure = Some(failure.to_string()),
            Event::Recovered if self.stage == Stage::Unserved => {
                (self.stage, self.failure) = (Stage::Listing, None)
            }
            Event::Recovered => self.failure = None,
            Event::Unreadable(objects) => {
                self.unreadable = objects.first().map(ToString::to_string)
            }
            _ => {}
        }
        Vec::new()
    }

    /// A source named after the whole list stands for its objects while some may be unknown.
    pub(super) fn report_to(&self, registrar: &Registrar) {
        let stand_in = format!("{}s", self.kind);
        match (&self.unreadable, &self.failure) {
            (Some(why), _) if self.is_known() => registrar.reject_source(&stand_in, why),
            (_, Some(why)) => registrar.await_source(&stand_in, why),
            _ if self.is_known() => registrar.remove_source(&stand_in),
            _ => registrar.await_source(&stand_in, "not listed yet"),
        }
    }

    fn news_of(&mut self, object: Object, exists: bool) -> News {
        let source = format!("{}/{}", self.kind, object.metadata().name());
        _ = if exists { self.sources.insert(source.clone()) } else { self.sources.remove(&source) };
        News { source, object: exists.then_some(object) }
    }
}
