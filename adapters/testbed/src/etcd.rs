use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::processes::{Process, Sandbox, free_port};
use crate::{eventually, http_get, plain_client};

/// One member of an etcd, changed through its JSON gateway.
#[derive(Debug)]
pub struct Etcd {
    process: Option<Process>,
    sandbox: Arc<Sandbox>,
    url: String,
    tls_url: Option<String>,
    flags: Vec<String>,
}

impl Etcd {
    /// Starts a one-member etcd, with more `flags`.
    pub async fn start(flags: &[&str]) -> Self {
        Self::start_in(Sandbox::new(), flags).await
    }

    /// Starts one that also listens at a [`tls_url`](Self::tls_url), where it demands the client
    /// certificate among its [files](Self::file).
    pub async fn with_tls() -> Self {
        let flags = [
            "--client-cert-auth",
            "--trusted-ca-file=trusted.crt",
            "--cert-file=server.crt",
            "--key-file=server.key",
        ];
        let mut etcd = Self::member(Sandbox::new(), &[loopback("http")], 0, &flags);
        for name in ["server", "client", "stranger"] {
            let key = rcgen::KeyPair::generate().unwrap();
            let mut parameters = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
            parameters.distinguished_name.push(rcgen::DnType::CommonName, name);
            let certificate = parameters.self_signed(&key).unwrap();
            fs::write(etcd.file(&format!("{name}.crt")), certificate.pem()).unwrap();
            fs::write(etcd.file(&format!("{name}.key")), key.serialize_pem()).unwrap();
        }
        // The JSON gateway of etcd 3.5 may dial the TLS port, and shows the server's certificate.
        let trusted = ["client.crt", "server.crt"].map(|name| fs::read(etcd.file(name)).unwrap());
        fs::write(etcd.file("trusted.crt"), trusted.concat()).unwrap();
        etcd.tls_url = Some(loopback("https"));
        etcd.restart().await;
        etcd
    }

    /// Starts the three members of one cluster.
    pub async fn trio() -> [Self; 3] {
        let peers = [(); 3].map(|()| loopback("http"));
        let mut members = [0, 1, 2].map(|index| Self::member(Sandbox::new(), &peers, index, &[]));
        futures_util::future::join_all(members.iter_mut().map(Self::restart)).await;
        members
    }

    pub(crate) async fn start_in(sandbox: Arc<Sandbox>, flags: &[&str]) -> Self {
        let mut etcd = Self::member(sandbox, &[loopback("http")], 0, flags);
        etcd.restart().await;
        etcd
    }

    /// Where it listens without TLS.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Where it listens with TLS.
    pub fn tls_url(&self) -> &str {
        self.tls_url.as_deref().expect("it was started with TLS")
    }

    /// The path of `server`, `client` or `stranger`, with `.crt` or `.key`. Each certificate is
    /// its own authority.
    pub fn file(&self, name: &str) -> PathBuf {
        self.sandbox.folder.join(name)
    }

    /// The current revision.
    pub async fn revision(&self) -> u64 {
        self.try_revision().await.unwrap()
    }

    /// Discards all history before the current revision.
    pub async fn compact(&self) {
        let body = json!({ "revision": self.revision().await, "physical": true });
        self.call("kv/compaction", body).await.unwrap();
    }

    /// Writes a key behind the API server's back, and returns the revision.
    pub async fn put(&self, key: &str, value: &[u8]) -> u64 {
        self.try_put(key, value).await.unwrap()
    }

    /// The same, for when it may fail. The write may then have happened or not.
    pub async fn try_put(&self, key: &str, value: &[u8]) -> kube::Result<u64> {
        let body = json!({ "key": encoded(key), "value": encoded(value) });
        self.call("kv/put", body).await.map(revision_of)
    }

    /// Deletes a key behind the API server's back, or all keys below one that ends in `/`.
    pub async fn delete(&self, key: &str) -> u64 {
        revision_of(self.call("kv/deleterange", range(key)).await.unwrap())
    }

    /// Turns authentication on, with a user who may only read below `prefix`. Nothing can be
    /// changed after that.
    pub async fn admit_only(&self, user: &str, password: &str, prefix: &str) {
        let mut permission = range(prefix);
        permission["permType"] = "READ".into();
        for (name, password) in [("root", "unused"), (user, password)] {
            self.call("auth/user/add", json!({ "name": name, "password": password }))
                .await
                .unwrap();
            self.call("auth/role/add", json!({ "name": name })).await.unwrap();
            self.call("auth/user/grant", json!({ "user": name, "role": name })).await.unwrap();
        }
        self.call("auth/role/grant", json!({ "name": user, "perm": permission })).await.unwrap();
        self.call("auth/enable", json!({})).await.unwrap();
    }

    /// How many watches are open on it, by its own metrics.
    pub async fn open_watches(&self) -> u64 {
        self.metric("etcd_debugging_mvcc_watcher_total").await
    }

    /// Whether it leads its cluster.
    pub async fn is_leader(&self) -> bool {
        self.metric("etcd_server_is_leader").await == 1
    }

    /// Ends it without warning.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it at the same address with the same data, and waits until it answers.
    pub async fn restart(&mut self) {
        let urls = Vec::from_iter([&self.url].into_iter().chain(&self.tls_url).cloned()).join(",");
        let listening = ["listen", "advertise"].map(|verb| format!("--{verb}-client-urls={urls}"));
        let mut process = self.sandbox.spawn("etcd", &[&self.flags[..], &listening].concat());
        eventually("etcd to start", async || {
            process.assert_running();
            let answer = self.try_revision().await;
            answer.err().is_none_or(|refusal| refusal.to_string().contains("user name is empty"))
        })
        .await;
        self.process = Some(process);
    }

    /// Stops, runs a shell command in the folder that holds `etcd-data`, and starts again.
    pub(crate) async fn while_stopped(&mut self, command: &str) {
        let mut process = self.process.take().unwrap();
        process.ask_to_stop();
        eventually("etcd to stop", async || process.has_exited()).await;
        let status =
            Command::new("sh").args(["-c", command]).current_dir(&self.sandbox.folder).status();
        assert!(status.unwrap().success());
        self.restart().await;
    }

    fn member(sandbox: Arc<Sandbox>, peers: &[String], index: usize, more: &[&str]) -> Self {
        let cluster =
            Vec::from_iter(peers.iter().enumerate().map(|(n, url)| format!("m{n}={url}")));
        let mut flags = vec![
            "--data-dir=etcd-data".into(),
            "--unsafe-no-fsync".into(),
            format!("--name=m{index}"),
            format!("--listen-peer-urls={}", peers[index]),
            format!("--initial-advertise-peer-urls={}", peers[index]),
            format!("--initial-cluster={}", cluster.join(",")),
        ];
        flags.extend(more.iter().map(ToString::to_string));
        Self { process: None, sandbox, url: loopback("http"), tls_url: None, flags }
    }

    async fn try_revision(&self) -> kube::Result<u64> {
        self.call("kv/range", json!({ "key": encoded("/") })).await.map(revision_of)
    }

    async fn metric(&self, name: &str) -> u64 {
        let (_, metrics) = http_get(self.url.trim_start_matches("http://"), "/metrics").await;
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.expect(name).parse().unwrap()
    }

    async fn call(&self, method: &str, body: Value) -> kube::Result<Value> {
        let request = http::Request::post(format!("/v3/{method}")).body(body.to_string().into());
        plain_client(&self.url).request(request.unwrap()).await
    }
}

fn loopback(scheme: &str) -> String {
    format!("{scheme}://127.0.0.1:{}", free_port())
}

fn range(key: &str) -> Value {
    let end = key.strip_suffix('/').map(|stem| format!("{stem}0")).unwrap_or_default();
    json!({ "key": encoded(key), "range_end": encoded(end) })
}

fn encoded(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn revision_of(answer: Value) -> u64 {
    answer["header"]["revision"].as_str().unwrap().parse().unwrap()
}
