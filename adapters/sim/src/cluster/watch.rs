//! Watches and streaming lists. A watch is a cursor into the store's log, so a slow reader costs
//! nothing and misses nothing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::read::{bad_match, not_older_than};
use super::refusal::{Refusal, Result, respond};
use super::request::Call;
use super::resource::Resource;
use super::selector::Selector;
use super::store::{Change, Stored, scan};
use super::view::{self, Form};
use super::webhooks::conversion;
use super::{Cluster, Extent, Line, Payload, Shown, Stillborn};

const BOOKMARK_PERIOD: Duration = Duration::from_secs(60);
/// How long before a watch times out its last bookmark is sent.
const LAST_BOOKMARK: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUT: u32 = 1800;

pub(super) fn open(
    cluster: &Cluster,
    call: &Call<'_>,
    lag: u64,
) -> Result<http::Response<Payload>> {
    let asked = call.number::<u64>("resourceVersion")?.filter(|version| *version != 0);
    let streaming = call.flag("sendInitialEvents");
    match (streaming, call.param("resourceVersionMatch")) {
        (None, None) | (Some(_), Some("NotOlderThan")) => {}
        (None, _) => return Err(bad_match("a watch may have it only with sendInitialEvents")),
        (Some(_), _) => return Err(bad_match("sendInitialEvents needs NotOlderThan")),
    }
    let timeout = call.number::<u32>("timeoutSeconds")?.filter(|seconds| *seconds != 0);
    let timeout = Duration::from_secs(timeout.unwrap_or(DEFAULT_TIMEOUT).into());
    let bookmarks = call.flag("allowWatchBookmarks") == Some(true);

    let state = cluster.0.state.read();
    let (current, horizon) = (state.store.revision(), state.store.horizon());
    let mut watch = Watch {
        cluster: cluster.clone(),
        resource: call.resource.clone(),
        namespace: call.namespace.map(Into::into),
        selector: Selector::of(call)?,
        form: call.form,
        cursor: asked.unwrap_or(current),
        restarts: state.restarts,
        ready: VecDeque::new(),
        ends: Instant::now() + timeout,
        next_bookmark: None,
        finished: false,
    };
    if bookmarks {
        watch.schedule_bookmark();
    }
    let mut refusal = None;
    if !streaming.unwrap_or(asked.is_none()) {
        if watch.cursor < horizon {
            let message = format!("too old resource version: {} ({horizon})", watch.cursor);
            refusal = Some(Refusal::expired(message));
        }
    } else if watch.cursor > current {
        refusal = Some(Refusal::too_new(watch.cursor, current));
    } else {
        // Without a version, the reader is owed the present.
        let lag = if call.param("resourceVersion").is_some() { lag } else { 0 };
        watch.cursor = not_older_than(&state.store, asked.unwrap_or(0), lag)?;
        let objects = state.store.objects_at(&call.resource, watch.cursor);
        let initial = scan(&objects, call.namespace, "");
        conversion::require(cluster, call, initial.map(|(_, stored)| stored))?;
        for (_, stored) in scan(&objects, call.namespace, "") {
            if watch.selector.matches(&call.resource, stored) {
                watch.ready.push_back(watch.event("ADDED", stored));
            }
        }
        if bookmarks {
            watch.bookmark(Some(json!({ "k8s.io/initial-events-end": "true" })));
        }
    }
    refusal.iter().for_each(|refusal| watch.fail(refusal));
    let collection = call.resource.collection.clone();
    let shown = Shown { collection, extent: Extent::Whole, revision: watch.cursor };
    let lines = stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch)));
    let mut response = shown.on(respond(200, Payload::Watch(lines.fuse().boxed())));
    if let Some(refusal) = refusal {
        response.extensions_mut().insert(Stillborn(refusal.status()));
    }
    Ok(response)
}

struct Watch {
    cluster: Cluster,
    resource: Arc<Resource>,
    namespace: Option<String>,
    selector: Selector,
    form: Form,
    /// The last revision looked at.
    cursor: u64,
    restarts: u64,
    ready: VecDeque<Line>,
    ends: Instant,
    next_bookmark: Option<Instant>,
    /// Nothing follows what is ready.
    finished: bool,
}

impl Watch {
    async fn next(&mut self) -> Option<Line> {
        let cluster = self.cluster.clone();
        loop {
            let activity = cluster.0.activity.notified();
            if cluster.0.state.read().restarts != self.restarts {
                return None;
            }
            if self.ready.is_empty() && !self.finished {
                let unconverted = self.advance(&cluster);
                if self.ready.is_empty() && !unconverted.is_empty() {
                    let converted = conversion::catch_up(&cluster, &self.resource, &unconverted);
                    if let Err(refusal) = converted.await {
                        self.fail(&refusal);
                    }
                    continue;
                }
            }
            if self.finished || !self.ready.is_empty() {
                return self.ready.pop_front();
            }
            tokio::select! {
                biased;
                () = activity => {}
                () = tokio::time::sleep_until(self.next_bookmark.unwrap_or(self.ends)) => {}
            }
        }
    }

    /// Stops at a change that a webhook has yet to convert, and returns its objects.
    fn advance(&mut self, cluster: &Cluster) -> Vec<Value> {
        let state = cluster.0.state.read();
        // A reader that comes late still gets only what happened while the watch was open.
        let ends = self.ends;
        for change in state.store.changes_after(self.cursor).iter().take_while(|it| it.at < ends) {
            if self.covers(change) {
                let unconverted =
                    conversion::unconverted(&self.resource, change.old.iter().chain(&change.new));
                if !unconverted.is_empty() {
                    return unconverted;
                }
                self.ready.extend(self.event_for(change));
            }
            self.cursor = change.revision;
        }
        let now = Instant::now();
        if self.next_bookmark.is_some_and(|due| due <= now) {
            self.schedule_bookmark();
            if self.cursor <= state.store.revision() {
                self.bookmark(None);
            }
        }
        self.finished = now >= ends || !state.registry.still_serves(&self.resource);
        Vec::new()
    }

    fn schedule_bookmark(&mut self) {
        let (now, last) = (Instant::now(), self.ends.checked_sub(LAST_BOOKMARK));
        self.next_bookmark =
            last.filter(|last| *last > now).map(|it| it.min(now + BOOKMARK_PERIOD));
    }

    fn covers(&self, change: &Change) -> bool {
        let elsewhere =
            self.namespace.as_deref().is_some_and(|it| change.place.split().0 != Some(it));
        !elsewhere && change.place.resource.collection == self.resource.collection
    }

    fn event_for(&self, change: &Change) -> Option<Line> {
        let selected = |stored: &&Arc<Stored>| self.selector.matches(&self.resource, stored);
        Some(match (change.old.as_ref().filter(selected), change.new.as_ref().filter(selected)) {
            (None, None) => return None,
            (None, Some(new)) => self.event("ADDED", new),
            (Some(_), Some(new)) => self.event("MODIFIED", new),
            (Some(old), None) => {
                let last = Value::clone(&view::value(&self.resource, old));
                self.event("DELETED", &Stored::new(change.revision, last))
            }
        })
    }

    fn event(&self, kind: &str, stored: &Stored) -> Line {
        let revision = Some(self.cursor.max(stored.revision));
        line(revision, kind, &view::encode(&self.resource, stored, self.form).json)
    }

    fn bookmark(&mut self, annotations: Option<Value>) {
        let mut metadata = json!({ "resourceVersion": self.cursor.to_string() });
        super::json::set(&mut metadata, "annotations", annotations);
        let Resource { kind, api_version, .. } = &*self.resource;
        let object = json!({ "kind": kind, "apiVersion": api_version, "metadata": metadata });
        let encoded = view::encode_value(&object, self.form);
        self.ready.push_back(line(Some(self.cursor), "BOOKMARK", &encoded.json));
    }

    fn fail(&mut self, refusal: &Refusal) {
        self.ready.push_back(line(None, "ERROR", refusal.status().to_string().as_bytes()));
        self.finished = true;
    }
}

fn line(revision: Option<u64>, kind: &str, object: &[u8]) -> Line {
    let parts = [br#"{"type":""#, kind.as_bytes(), br#"","object":"#, object, b"}\n"];
    Line { revision, bytes: parts.concat().into() }
}
