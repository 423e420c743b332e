//! Which release the server is, as that decides the JSON which its protobuf stands for.
//!
//! Only a server that has answered in protobuf is asked.

use std::sync::Arc;
use std::time::Duration;

use keelwatch_core::{Failure, FailureKind};
use keelwatch_wire::protobuf::Release;
use kube::Client;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};

use crate::http::{get, read_up_to, send};

/// Shorter than an upgrade of the server takes.
const ANSWER_HOLDS_FOR: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 64 << 10;

/// All requests of one period share it, however many of them are waiting.
type Answer = Arc<OnceCell<Result<u32, Failure>>>;

#[derive(Default)]
pub(super) struct Releases {
    question: Mutex<Option<(Instant, Answer)>>,
    last_known: Mutex<Option<u32>>,
}

impl Releases {
    pub(super) async fn current(&self, client: &Client) -> Result<Release, Failure> {
        let ask = async || {
            let answer = timeout(PATIENCE, minor_version(client)).await;
            answer.unwrap_or_else(|_| Err(Failure::new(FailureKind::Timeout, "no answer")))
        };
        let unusable = |reason: String| Failure::new(FailureKind::ProtobufUnreadable, reason);
        let minor = match self.answer().get_or_init(ask).await {
            Ok(minor) => *self.last_known.lock().insert(*minor),
            Err(failure) => (self.last_known.lock())
                .ok_or_else(|| unusable(format!("the server's /version is unknown: {failure}")))?,
        };
        Release::of(minor).ok_or_else(|| unusable(format!("Kubernetes 1.{minor} is too old")))
    }

    fn answer(&self) -> Answer {
        let mut question = self.question.lock();
        question.take_if(|(asked_at, _)| asked_at.elapsed() >= ANSWER_HOLDS_FOR);
        question.get_or_insert_with(|| (Instant::now(), Answer::default())).1.clone()
    }
}

async fn minor_version(client: &Client) -> Result<u32, Failure> {
    /// Its `minor` is that of the release which the server emulates, in some versions.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        git_version: String,
    }

    let mut body = send(client, get("/version", "application/json")).await?.into_body();
    let version = serde_json::from_slice(&read_up_to(&mut body, MAX_ANSWER_BYTES).await?).ok();
    let minor =
        |Version { git_version }| git_version.strip_prefix("v1.")?.split('.').next()?.parse().ok();
    version
        .and_then(minor)
        .ok_or_else(|| Failure::new(FailureKind::Malformed, "it names no release"))
}
