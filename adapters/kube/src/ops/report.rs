use keelwatch_core::Printable;
use serde_json::{Value, json};

use crate::controller::Handle;
use crate::registrar::Registrar;
use crate::{InformerStatus, Informers, Leadership, Shards};

/// Enough to start looking, when all objects of a kind have one trouble.
const MAX_LISTED: usize = 100;

/// Something that can say how it is doing.
pub trait Report: Send + Sync + 'static {
    /// Its state, for `/status`.
    fn report(&self) -> Value;

    /// A line for each thing that keeps it from being ready, for `/readyz`.
    fn waiting_for(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Ready once every informer has synced. An outage after that does not make it unready.
impl Report for Informers {
    fn report(&self) -> Value {
        self.status().iter().map(informer).collect()
    }

    fn waiting_for(&self) -> Vec<String> {
        self.status().iter().filter(|it| !it.is_synced()).map(InformerStatus::to_string).collect()
    }
}

/// Ready from when its caches have synced until it shuts down, whether or not it leads.
impl<K: 'static> Report for Handle<K> {
    fn report(&self) -> Value {
        let status = self.status();
        let unseen = status.unseen_writes.iter().take(MAX_LISTED);
        let unseen =
            unseen.map(|(key, write)| json!({ "object": key.to_string(), "waitsFor": write }));
        json!({
            "waitingFor": texts(&status.waiting_for),
            "refused": texts(&status.refused),
            "catchingUp": texts(&status.catching_up),
            "working": status.working,
            "stopping": status.stopping,
            "running": texts(&status.running),
            "queued": status.queue.queued,
            "scheduled": status.queue.scheduled,
            "awaitingOwnWrites": status.queue.held,
            "unseenWrites": Value::from_iter(unseen),
            "failing": status.queue.failing,
        })
    }

    fn waiting_for(&self) -> Vec<String> {
        let status = self.status();
        let stopping = status.stopping.then(|| "shutting down".into());
        texts(&status.waiting_for).into_iter().chain(stopping).collect()
    }
}

/// Ready only while it leads. Most processes should merely [show](super::Server::show) it, or
/// their standbys would hold up a rollout.
impl Report for Leadership {
    fn report(&self) -> Value {
        json!({
            "identity": self.identity(),
            "leading": self.is_leader(),
            "holder": self.holder(),
            "failure": self.failure().map(|failure| failure.to_string()),
        })
    }

    fn waiting_for(&self) -> Vec<String> {
        (!self.is_leader()).then(|| "not the leader".into()).into_iter().collect()
    }
}

/// Ready unless a single leader, or replicas with other settings, keep this one from working. To
/// [require](super::Server::require) that would hold up the very rollout that replaces those.
impl Report for Shards {
    fn report(&self) -> Value {
        let status = self.status();
        let buckets = status.buckets.iter().map(|bucket| {
            json!({ "holder": bucket.holder, "assignee": bucket.assignee, "running": bucket.running })
        });
        json!({
            "identity": self.identity(),
            "members": status.members,
            "buckets": Value::from_iter(buckets),
            "refusedBy": status.refused_by,
            "failure": status.failure.map(|failure| failure.to_string()),
        })
    }

    fn waiting_for(&self) -> Vec<String> {
        let refusal = |holder: String| format!("the Lease is held by {}", Printable::new(&holder));
        self.status().refused_by.map(refusal).into_iter().collect()
    }
}

/// Ready once all that was wanted at start-up has reached its sink or been waived, but not while
/// the sink fails as a whole or is being refilled.
impl Report for Registrar {
    fn report(&self) -> Value {
        let status = self.status();
        let sources = status.watch_set.sources.iter().map(|source| {
            let errors = source.errors.iter().map(|(kind, failure)| {
                json!({ "kind": kind.to_string(), "failure": failure.to_string() })
            });
            json!({
                "name": *source.name,
                "kinds": texts(&source.kinds),
                "problem": source.problem,
                "errors": Value::from_iter(errors),
            })
        });
        let kinds = status.watch_set.kinds.iter().map(|kind| {
            let counts = status.counts.get(&kind.kind).copied().unwrap_or_default();
            json!({
                "kind": kind.kind.to_string(),
                "sources": texts(&kind.sources),
                "state": kind.state.to_string(),
                "pendingPurge": kind.pending_purge,
                "failure": kind.failure.as_ref().map(ToString::to_string),
                "objects": { "active": counts.active, "error": counts.errors, "pending": counts.pending },
            })
        });
        json!({
            "ready": status.watch_set.ready,
            "waitingFor": texts(&status.watch_set.awaited),
            "waived": texts(&status.watch_set.waived),
            "sources": Value::from_iter(sources),
            "kinds": Value::from_iter(kinds),
            "excludedNamespaces": texts(&status.exclusions),
            "objectErrors": texts(&status.errors),
            "sinkFailure": status.sink_failure.as_ref().map(ToString::to_string),
            "restoring": status.restoring,
            "notRefreshed": texts(&status.not_refreshed),
        })
    }

    fn waiting_for(&self) -> Vec<String> {
        let status = self.status();
        match status.sink_failure {
            _ if !status.watch_set.ready => texts(&status.watch_set.awaited),
            Some(failure) => vec![format!("sink: {failure}")],
            None if status.restoring => vec!["sink: it is being checked and refilled".into()],
            None => Vec::new(),
        }
    }
}

fn informer(status: &InformerStatus) -> Value {
    let unreadable = status.unreadable();
    json!({
        "informer": status.identity().to_string(),
        "synced": status.is_synced(),
        "live": status.is_live(),
        "heldBy": status.hold().map(|hold| hold.to_string()),
        "staleSeconds": status.stale_for().map(|stale| stale.as_secs()),
        "failure": status.failure().map(ToString::to_string),
        "objects": status.objects(),
        "unreadable": texts(&unreadable[..unreadable.len().min(MAX_LISTED)]),
        "backlog": status.backlog(),
    })
}

fn texts(items: impl IntoIterator<Item: ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}
