//! The API server as a source of objects.

mod accept;
mod release;

use std::time::Duration;

use keelwatch_core::factory::Identity;
use keelwatch_core::informer::{ListRequest, WatchRequest};
use keelwatch_core::{Failure, FailureKind};
use keelwatch_tokio::{Feed, Source};
use keelwatch_wire::protobuf::Release;
use keelwatch_wire::{ListReader, PageEnd, WatchReader};
use kube::Client;
use kube::client::Body;

pub(crate) use self::accept::METADATA_LIST_OR_WHOLE;
use self::release::Releases;
use crate::http::{advised, api_path, get, is_protobuf, next_chunk, send, uncompressed};

/// The server ends a watch straight after an `ERROR` event.
const END_PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct ApiServer {
    client: Client,
    releases: Releases,
}

#[async_trait::async_trait]
impl Source for ApiServer {
    async fn list(&self, request: &ListRequest, feed: &mut Feed<'_>) -> Result<PageEnd, Failure> {
        let identity = feed.identity();
        let limit = (request.limit() < u32::MAX).then(|| request.limit().to_string());
        let uri = uri(
            &request.narrow(identity),
            &[("limit", limit.as_deref()), ("continue", request.token())],
        )?;
        let request = get(&uri, &accept::for_list(identity, request));
        let (mut body, protobuf) = self.open(identity, request).await?;

        let mut reader = match protobuf {
            Some(release) => ListReader::protobuf(feed.config(), release),
            None => ListReader::new(feed.config()),
        };
        while let Some(chunk) = next_chunk(&mut body).await? {
            let mut rest = &chunk[..];
            while let Some(frame) = reader.next(&mut rest)? {
                feed.push(frame).await;
            }
        }
        reader.finish()
    }

    async fn watch(&self, request: &WatchRequest, feed: &mut Feed<'_>) -> Result<(), Failure> {
        let (identity, timeout) = (feed.identity(), request.timeout().as_secs().to_string());
        let streams_list = request.after().is_none();
        // Without a version, asking for bookmarks would ask for a streaming list as well.
        let has_history = request.after() != Some("");
        let parameters = [
            ("watch", Some("true")),
            ("allowWatchBookmarks", has_history.then_some("true")),
            ("timeoutSeconds", Some(&timeout)),
            ("resourceVersion", request.after().filter(|_| has_history)),
            ("sendInitialEvents", streams_list.then_some("true")),
            ("resourceVersionMatch", streams_list.then_some("NotOlderThan")),
        ];
        let request = get(&uri(identity, &parameters)?, &accept::for_watch(identity, request));
        let (mut body, protobuf) = self.open(identity, uncompressed(request)).await?;
        feed.opened();

        let mut reader = match protobuf {
            Some(release) => WatchReader::protobuf(feed.config(), release),
            None => WatchReader::new(feed.config()),
        };
        while let Some(chunk) = next_chunk(&mut body).await? {
            let mut rest = &chunk[..];
            loop {
                match reader.next(&mut rest) {
                    Ok(Some(frame)) => feed.push(frame).await,
                    Ok(None) => break,
                    Err(failure) => {
                        // A connection is only used again if its response was read to the end.
                        _ = tokio::time::timeout(END_PATIENCE, next_chunk(&mut body)).await;
                        return Err(failure);
                    }
                }
            }
        }
        reader.finish()
    }
}

impl ApiServer {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, releases: Releases::default() }
    }

    /// The body of the response, and the server's release if that body is protobuf.
    async fn open(
        &self,
        identity: &Identity,
        request: http::request::Builder,
    ) -> Result<(Body, Option<Release>), Failure> {
        let response = send(&self.client, request).await;
        let (head, body) = response.map_err(|it| with_advice(it, identity))?.into_parts();
        if !is_protobuf(&head.headers) {
            return Ok((body, None));
        }
        Ok((body, Some(self.releases.current(&self.client).await?)))
    }
}

fn uri(identity: &Identity, parameters: &[(&str, Option<&str>)]) -> Result<String, Failure> {
    let resource = identity.resource();
    let collection = match identity.namespace() {
        Some(namespace) => &["namespaces", namespace, resource.plural()][..],
        None => &[resource.plural()],
    };
    let path = api_path(resource.group(), resource.version(), collection)?;

    let selectors = [("labelSelector", identity.labels()), ("fieldSelector", identity.fields())];
    let pairs =
        parameters.iter().chain(&selectors).filter_map(|&(name, value)| Some((name, value?)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    Ok(format!("{path}?{query}"))
}

/// Adds what to fix, for the failures that waiting will not.
fn with_advice(failure: Failure, identity: &Identity) -> Failure {
    let advice = match (failure.kind(), identity.labels(), identity.fields()) {
        (FailureKind::Forbidden, ..) => {
            let (plural, group) = (identity.resource().plural(), identity.resource().group());
            let binding = match identity.namespace() {
                Some(namespace) => format!("a RoleBinding in {namespace}"),
                None => "a ClusterRoleBinding".into(),
            };
            format!("grant list and watch on {plural} in API group \"{group}\" with {binding}")
        }
        (FailureKind::NotFound, ..) => {
            "check that its CRD is installed and serves this version".into()
        }
        (FailureKind::Rejected, Some(_), None) => "fix the label selector".into(),
        (FailureKind::Rejected, None, Some(_)) => "fix the field selector".into(),
        (FailureKind::Rejected, Some(_), Some(_)) => "fix the label or field selector".into(),
        _ => return failure,
    };
    advised(&failure, &advice)
}
