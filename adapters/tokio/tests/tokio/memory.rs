use std::collections::BTreeMap;
use std::sync::Arc;

use keelwatch_core::informer::{ListRequest, WatchRequest};
use keelwatch_core::{Failure, FailureKind};
use keelwatch_tokio::{Feed, Source};
use keelwatch_wire::{Frame, PageEnd, Raw};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::Instant;

/// A source whose history is a list of writes. It cannot stream lists.
#[derive(Default)]
pub(crate) struct Memory {
    writes: Mutex<Vec<(&'static str, String)>>,
    written: Notify,
    /// When each request came.
    pub(crate) requests: Mutex<Vec<Instant>>,
    /// Runs before each list, to fail it.
    pub(crate) trouble: Mutex<Option<fn() -> Failure>>,
}

impl Memory {
    pub(crate) fn with(objects: &[(&'static str, &str)]) -> Arc<Self> {
        let memory = Arc::new(Self::default());
        objects.iter().for_each(|(namespace, name)| memory.put(namespace, name));
        memory
    }

    pub(crate) fn put(&self, namespace: &'static str, name: &str) {
        self.writes.lock().push((namespace, name.into()));
        self.written.notify_waiters();
    }

    async fn push(&self, version: usize, feed: &mut Feed<'_>) {
        let (namespace, name) = self.writes.lock()[version - 1].clone();
        if feed.identity().namespace().is_none_or(|wanted| wanted == namespace) {
            let metadata = json!({ "namespace": namespace, "name": name, "resourceVersion": version.to_string() });
            let json = json!({ "metadata": metadata }).to_string();
            feed.push(Frame::Object(Raw::json(json.as_bytes()))).await;
        }
    }
}

#[async_trait::async_trait]
impl Source for Memory {
    async fn list(&self, _: &ListRequest, feed: &mut Feed<'_>) -> Result<PageEnd, Failure> {
        self.requests.lock().push(Instant::now());
        if let Some(trouble) = *self.trouble.lock() {
            return Err(trouble());
        }
        let writes = self.writes.lock().clone();
        let latest: BTreeMap<_, _> = writes.iter().zip(1..).collect();
        for &version in latest.values() {
            self.push(version, feed).await;
        }
        Ok(PageEnd::new(writes.len().to_string(), None))
    }

    async fn watch(&self, request: &WatchRequest, feed: &mut Feed<'_>) -> Result<(), Failure> {
        self.requests.lock().push(Instant::now());
        let unsupported = Failure::new(FailureKind::StreamingUnsupported, "in memory");
        let mut version: usize = request.after().ok_or(unsupported)?.parse().unwrap();
        feed.opened();
        loop {
            let written = self.written.notified();
            while version < self.writes.lock().len() {
                version += 1;
                self.push(version, feed).await;
            }
            written.await;
        }
    }
}
