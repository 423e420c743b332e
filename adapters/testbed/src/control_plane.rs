use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::processes::{Process, Sandbox, free_port};
use crate::{Admin, Authority, Etcd, eventually};

const SPARE_USERS: usize = 32;

/// Who a client is. Its token is its name with `token-of-` in front.
#[derive(Clone, Debug)]
pub struct User(String);

impl User {
    /// May do anything.
    pub fn admin() -> Self {
        Self("admin".into())
    }

    /// Has a token that the server does not know.
    pub fn stranger() -> Self {
        Self("stranger".into())
    }

    /// The name that RBAC knows it by.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// Its bearer token.
    pub fn token(&self) -> String {
        format!("token-of-{}", self.0)
    }
}

/// An etcd and a kube-apiserver on free loopback ports. They end with this value, or at the
/// latest with this process.
///
/// ConfigMaps bypass the watch cache, so tests can meet both cached and uncached resources.
#[derive(Debug)]
pub struct ControlPlane {
    controllers: Vec<Process>,
    api_server: Option<Process>,
    etcd: Etcd,
    client_authority: Authority,
    sandbox: Arc<Sandbox>,
    port: u16,
    flags: Vec<String>,
    users_taken: AtomicUsize,
}

impl ControlPlane {
    /// The one for tests that neither restart it nor damage its storage.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();
        SHARED.get_or_init(|| Self::start(&[])).await
    }

    /// Starts a new one, with more `flags` for the API server.
    pub async fn start(flags: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        // The default curve is many times slower to verify than what real clusters use.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let parameters = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
        let certificate = parameters.self_signed(&key).unwrap();
        let spares = (0..SPARE_USERS).map(|n| format!("token-of-user-{n},user-{n},user-{n}\n"));
        let tokens = spares.collect::<String>() + "token-of-admin,admin,admin,system:masters\n";
        fs::write(sandbox.folder.join("tokens.csv"), tokens).unwrap();
        fs::write(sandbox.folder.join("server.crt"), certificate.pem()).unwrap();
        fs::write(sandbox.folder.join("server.key"), key.serialize_pem()).unwrap();
        let client_authority = Authority::generate();
        fs::write(sandbox.folder.join("clients.crt"), client_authority.pem()).unwrap();

        let mut plane = Self {
            controllers: Vec::new(),
            api_server: None,
            etcd: Etcd::start_in(sandbox.clone(), &[]).await,
            client_authority,
            sandbox,
            port: free_port(),
            flags: flags.iter().map(ToString::to_string).collect(),
            users_taken: AtomicUsize::new(0),
        };
        plane.start_api_server().await;
        plane
    }

    /// Its etcd.
    pub fn etcd(&self) -> &Etcd {
        &self.etcd
    }

    /// Where the API server listens.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The path of the API server's certificate, which is its own authority.
    pub fn server_certificate(&self) -> PathBuf {
        self.sandbox.folder.join("server.crt")
    }

    /// Issues the client certificates that the API server trusts.
    pub fn client_authority(&self) -> &Authority {
        &self.client_authority
    }

    /// A user with no permissions, which no other test has.
    pub fn new_user(&self) -> User {
        let number = self.users_taken.fetch_add(1, Ordering::Relaxed);
        assert!(number < SPARE_USERS, "raise SPARE_USERS");
        User(format!("user-{number}"))
    }

    /// A way to change the cluster.
    pub fn admin(&self) -> Admin {
        Admin::new(self.client(&User::admin()))
    }

    /// A client that does not retry by itself.
    pub fn client(&self, user: &User) -> Client {
        client_of(&self.kubeconfig(user))
    }

    /// The path of a kubeconfig for `user`.
    pub fn kubeconfig(&self, user: &User) -> PathBuf {
        let (server, authority) = (self.url(), self.server_certificate());
        write_kubeconfig(
            &self.sandbox,
            json!({ "server": server, "certificate-authority": authority }),
            user,
        )
    }

    /// The process id of the API server.
    pub fn api_server_id(&self) -> u32 {
        self.api_server.as_ref().expect("it is running").id()
    }

    /// Ends the API server without warning.
    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    /// Ends the API server with SIGTERM.
    pub async fn stop_api_server(&mut self) {
        let mut process = self.api_server.take().expect("it is running");
        process.ask_to_stop();
        eventually("the API server to stop", async || process.has_exited()).await;
    }

    /// Starts the API server at the same address, and waits until it is ready.
    pub async fn start_api_server(&mut self) {
        let fixed = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=clients.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            "--service-account-issuer=https://localhost",
            "--service-cluster-ip-range=10.0.0.0/16",
            "--disable-admission-plugins=ServiceAccount",
            "--watch-cache-sizes=configmaps#0",
            "--shutdown-watch-termination-grace-period=1s",
        ];
        let addresses =
            [format!("--etcd-servers={}", self.etcd.url()), format!("--secure-port={}", self.port)];
        let arguments = [&fixed.map(String::from)[..], &addresses, &self.flags].concat();
        let mut process = self.sandbox.spawn("kube-apiserver", &arguments);

        let admin = self.admin();
        eventually("the API server to start", async || {
            process.assert_running();
            admin.status_of("/readyz").await == Some(200)
        })
        .await;
        self.api_server = Some(process);
    }

    /// Starts kube-scheduler, and kube-controller-manager with only these `controllers`. Neither
    /// listens on any port.
    pub fn start_controllers(&mut self, controllers: &[&str]) {
        let common = [
            format!("--kubeconfig={}", self.kubeconfig(&User::admin()).display()),
            "--bind-address=127.0.0.1".into(),
            "--secure-port=0".into(),
            "--leader-elect=false".into(),
        ];
        let own = [
            format!("--controllers={}", controllers.join(",")),
            // The default is a folder of the system's, which it would create.
            "--flex-volume-plugin-dir=flex-volumes".into(),
            "--pvclaimbinder-sync-period=1s".into(),
            "--kube-api-qps=200".into(),
        ];
        self.controllers = vec![
            self.sandbox.spawn("kube-controller-manager", &[&common[..], &own].concat()),
            self.sandbox.spawn("kube-scheduler", &common),
        ];
    }

    /// Copies etcd's data, with both servers down meanwhile.
    pub async fn back_up(&mut self) {
        self.while_stopped("cp -R etcd-data backup").await;
    }

    /// Goes back to the backup, revisions included.
    pub async fn restore(&mut self) {
        self.while_stopped("rm -r etcd-data && cp -R backup etcd-data").await;
    }

    async fn while_stopped(&mut self, command: &str) {
        self.kill_api_server();
        self.etcd.while_stopped(command).await;
        self.start_api_server().await;
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub(crate) fn write_kubeconfig(
    sandbox: &Sandbox,
    cluster: serde_json::Value,
    user: &User,
) -> PathBuf {
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        "clusters": [{ "name": "test", "cluster": cluster }],
        "users": [{ "name": "test", "user": { "token": user.token() } }],
    });
    let (_, path) = tempfile::NamedTempFile::new_in(&sandbox.folder).unwrap().keep().unwrap();
    fs::write(&path, kubeconfig.to_string()).unwrap();
    path
}

pub(crate) fn client_of(kubeconfig: &std::path::Path) -> Client {
    let mut config = Config::try_from(Kubeconfig::read_from(kubeconfig).unwrap()).unwrap();
    config.default_retry = false;
    config.proxy_url = None;
    Client::try_from(config).unwrap()
}
