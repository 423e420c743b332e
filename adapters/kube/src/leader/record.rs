//! Reading and writing the Lease object, in the fields that client-go uses.

use std::time::Duration;

use http::Method;
use keelwatch_core::lease::{Record, Write};
use keelwatch_tokio::internal::WallClock;
use kube::Client;
use serde_json::{Value, json};

use crate::http::{advised, api_path, read_up_to, send_json};
use crate::{Failure, FailureKind};

pub(crate) const GROUP: &str = "coordination.k8s.io";
const MAX_LEASE_BYTES: usize = 4 << 20;
/// For a Lease that names a holder but no duration.
const ASSUMED_SECONDS: u64 = 15;

#[derive(Clone)]
pub(crate) struct LeaseObject {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) wall_clock: WallClock,
    /// As last seen, so that a write keeps the fields that are not ours.
    pub(crate) latest: Value,
    /// What to grant, if the server refuses.
    pub(crate) verbs: &'static str,
}

impl LeaseObject {
    pub(crate) async fn read(&mut self) -> Result<Option<Record>, Failure> {
        match self.request(Method::GET, None).await {
            Err(failure) if failure.kind() == FailureKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    pub(crate) async fn write(&mut self, write: &Write) -> Result<Record, Failure> {
        let method = if write.replaces().is_some() { Method::PUT } else { Method::POST };
        let mut lease = self.latest.clone();
        if method == Method::POST {
            let kept = &lease["metadata"];
            lease = blank(json!({ "labels": kept["labels"], "annotations": kept["annotations"] }));
        }
        lease["metadata"]["name"] = self.name.as_str().into();
        lease["metadata"]["resourceVersion"] = write.replaces().into();

        let now = humantime::format_rfc3339_micros(self.wall_clock.now());
        let spec = &mut lease["spec"];
        spec["holderIdentity"] = write.holder().unwrap_or_default().into();
        spec["leaseDurationSeconds"] = write.duration().as_secs().into();
        spec["leaseTransitions"] = write.transitions().min(i32::MAX as u32).into();
        spec["renewTime"] = now.to_string().into();
        if write.changes_hands() {
            spec["acquireTime"] = spec["renewTime"].clone();
        }
        self.request(method, Some(&lease)).await
    }

    /// Succeeds too if it is gone already.
    pub(crate) async fn delete(&self, version: Option<&str>) -> Result<(), Failure> {
        let options = json!({ "preconditions": { "resourceVersion": version } });
        match self.send(Method::DELETE, Some(&options)).await {
            Err(failure) if failure.kind() != FailureKind::NotFound => Err(failure),
            _ => Ok(()),
        }
    }

    async fn send(&self, method: Method, body: Option<&Value>) -> Result<Vec<u8>, Failure> {
        let path = ["namespaces", &self.namespace, "leases", &self.name];
        let path = api_path(GROUP, "v1", &path[..if method == Method::POST { 3 } else { 4 }])?;
        match send_json(&self.client, method, &path, body).await {
            Ok(response) => read_up_to(&mut response.into_body(), MAX_LEASE_BYTES).await,
            Err(failure) if failure.kind() == FailureKind::Forbidden => {
                Err(advised(&failure, &format!("grant {} on leases", self.verbs)))
            }
            Err(failure) => Err(failure),
        }
    }

    async fn request(&mut self, method: Method, body: Option<&Value>) -> Result<Record, Failure> {
        let bytes = self.send(method, body).await?;
        let lease: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let record = record_of(&lease);
        let record = record
            .ok_or_else(|| Failure::new(FailureKind::Malformed, "the answer is not a Lease"))?;
        self.latest = lease;
        Ok(record)
    }
}

pub(crate) fn blank(metadata: Value) -> Value {
    json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata })
}

pub(crate) fn record_of(lease: &Value) -> Option<Record> {
    let spec = Some(&lease["spec"]).filter(|spec| spec.is_object() || spec.is_null())?;
    let version =
        lease["metadata"]["resourceVersion"].as_str().filter(|_| lease["kind"] == "Lease")?;
    let seconds = spec["leaseDurationSeconds"].as_u64().unwrap_or(ASSUMED_SECONDS);
    let transitions = spec["leaseTransitions"].as_u64().and_then(|count| count.try_into().ok());
    let holder = spec["holderIdentity"].as_str();
    Some(Record::new(version, holder, Duration::from_secs(seconds), transitions.unwrap_or(0)))
}
