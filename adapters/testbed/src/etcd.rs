use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::eventually;
use crate::processes::{Process, Sandbox, free_port};

/// A one-member etcd, reached through its JSON gateway.
#[derive(Debug)]
pub struct Etcd {
    sandbox: Arc<Sandbox>,
    pub(crate) url: String,
    peer_url: String,
    process: Option<Process>,
}

impl Etcd {
    pub(crate) async fn start(sandbox: Arc<Sandbox>) -> Self {
        let [url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Self { sandbox, url, peer_url, process: None };
        etcd.launch().await;
        etcd
    }

    /// Discards all history before the current revision.
    pub async fn compact(&self) {
        let revision = &self.revision().await.unwrap();
        self.call("compaction", json!({ "revision": revision, "physical": true })).await.unwrap();
    }

    /// Writes a key behind the API server's back.
    pub async fn put(&self, key: &str, value: &[u8]) {
        let [key, value] = [key.as_bytes(), value].map(|bytes| BASE64_STANDARD.encode(bytes));
        self.call("put", json!({ "key": key, "value": value })).await.unwrap();
    }

    /// Deletes a key behind the API server's back.
    pub async fn delete(&self, key: &str) {
        self.call("deleterange", json!({ "key": BASE64_STANDARD.encode(key) })).await.unwrap();
    }

    /// Stops, runs a shell command in the folder that holds `etcd-data`, and starts again.
    pub(crate) async fn while_stopped(&mut self, command: &str) {
        let mut process = self.process.take().unwrap();
        process.ask_to_stop();
        eventually("etcd to stop", async || process.has_exited()).await;
        let status =
            Command::new("sh").args(["-c", command]).current_dir(&self.sandbox.folder).status();
        assert!(status.unwrap().success());
        self.launch().await;
    }

    async fn launch(&mut self) {
        let Self { url, peer_url, .. } = &self;
        let arguments = [
            "--data-dir=etcd-data".into(),
            "--unsafe-no-fsync".into(),
            format!("--listen-client-urls={url}"),
            format!("--advertise-client-urls={url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster=default={peer_url}"),
        ];
        let mut process = self.sandbox.spawn("etcd", &arguments);
        eventually("etcd to start", async || {
            process.assert_running();
            self.revision().await.is_ok()
        })
        .await;
        self.process = Some(process);
    }

    async fn revision(&self) -> kube::Result<Value> {
        let answer = self.call("range", json!({ "key": BASE64_STANDARD.encode("/") })).await?;
        Ok(answer["header"]["revision"].clone())
    }

    async fn call(&self, method: &str, body: Value) -> kube::Result<Value> {
        let client = Client::try_from(Config::new(self.url.parse().unwrap()))?;
        let request = http::Request::post(format!("/v3/kv/{method}")).body(body.to_string().into());
        client.request(request.unwrap()).await
    }
}
