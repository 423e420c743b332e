//! Which release the server is, as that decides the JSON which its protobuf stands for.
//!
//! Only a server that has answered in protobuf is asked.

use std::sync::Arc;

use keelwatch_core::internal::inquiry::{PATIENCE, is_outdated};
use keelwatch_core::{Failure, FailureKind};
use keelwatch_wire::protobuf::Release;
use kube::Client;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

use crate::http::{get, read_up_to, send};

const MAX_ANSWER_BYTES: usize = 64 << 10;

/// All requests of one period share it, so its deadline outlasts any that is cancelled.
struct Question {
    asked_at: Instant,
    answer: OnceCell<Result<Release, Failure>>,
}

#[derive(Default)]
pub(super) struct Releases {
    latest: Mutex<Option<Arc<Question>>>,
    last_known: Mutex<Option<Release>>,
}

impl Releases {
    pub(super) async fn current(&self, client: &Client) -> Result<Release, Failure> {
        let question = self.question();
        let ask = async || {
            let answer = timeout_at(question.asked_at + PATIENCE, release_of(client)).await;
            answer.unwrap_or_else(|_| Err(unusable("the server's /version does not answer".into())))
        };
        match question.answer.get_or_init(ask).await {
            Ok(release) => Ok(*self.last_known.lock().insert(*release)),
            Err(failure) => self.last_known.lock().ok_or_else(|| failure.clone()),
        }
    }

    fn question(&self) -> Arc<Question> {
        let mut latest = self.latest.lock();
        latest.take_if(|question| {
            let is_answered = question.answer.get().is_some_and(Result::is_ok);
            is_outdated(question.asked_at.elapsed(), is_answered)
        });
        let fresh = || Arc::new(Question { asked_at: Instant::now(), answer: OnceCell::new() });
        latest.get_or_insert_with(fresh).clone()
    }
}

async fn release_of(client: &Client) -> Result<Release, Failure> {
    /// Its `minor` is that of the release which the server emulates, in some versions.
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        git_version: String,
    }

    let read = async {
        let mut body = send(client, get("/version", "application/json")).await?.into_body();
        read_up_to(&mut body, MAX_ANSWER_BYTES).await
    };
    let body = read
        .await
        .map_err(|failure| unusable(format!("the server's /version failed: {failure}")))?;
    let Version { git_version } = serde_json::from_slice(&body).unwrap_or_default();
    let release = git_version.strip_prefix("v1.").and_then(|rest| {
        let mut numbers = rest.split(['.', '-', '+']).map(|number| number.parse().ok());
        Release::of(numbers.next()??, numbers.next()??)
    });
    release
        .ok_or_else(|| unusable(format!("the protobuf of Kubernetes {git_version:?} is unknown")))
}

fn unusable(reason: String) -> Failure {
    Failure::new(FailureKind::ProtobufUnreadable, reason)
}
