//! Finding programs and ports, and leaving nothing behind.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

/// The path of `etcd`, `kubectl`, or a server of Kubernetes such as `kube-apiserver`.
pub fn program(name: &str) -> PathBuf {
    let fetched = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/control-plane/bin");
    let folder = std::env::var_os("KUBEBUILDER_ASSETS").map_or(fetched, PathBuf::from);
    let path = folder.join(name);
    assert!(
        path.is_file(),
        "{} is missing. Run scripts/test, which gets it, or set KUBEBUILDER_ASSETS to a folder \
         with etcd, kubectl, kube-apiserver, kube-controller-manager and kube-scheduler.",
        path.display(),
    );
    path
}

/// The path of a program from the system's `package`. A user's `PATH` often lacks `sbin`.
pub(crate) fn system_program(name: &str, package: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    let found = folders.map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is missing. Get it with `apt-get install {package}`."))
}

/// A port below the ephemeral range, so that no connection takes it while its server restarts.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let candidate = |_| std::process::id() % 120 * 100 + TRIED.fetch_add(1, Ordering::Relaxed);
    let mut ports = (0..12_000).map(candidate).map(|offset| (20_000 + offset % 12_000) as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a free port")
}

/// A temporary folder and the processes that use it.
///
/// `Drop` does not run for statics or when a test is killed, so cleaning up is left to a shell
/// that waits for the end of a pipe from this process.
#[derive(Debug)]
pub(crate) struct Sandbox {
    pub(crate) folder: PathBuf,
    janitor: Mutex<Child>,
}

const JANITOR: &str = r#"
while read -r change pid; do
    if [ "$change" = started ]; then : > "$0/$pid.pid"; else rm -f "$0/$pid.pid"; fi
done
for file in "$0"/*.pid; do kill -s KILL -- "$(basename "$file" .pid)"; done
rm -rf "$0" || { sleep 1; rm -rf "$0"; }
"#;

impl Sandbox {
    pub(crate) fn new() -> Arc<Self> {
        let folder = tempfile::Builder::new().prefix("keelwatch-").tempdir().unwrap().keep();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR]).arg(&folder);
        janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // A group of its own, so that it outlives a Ctrl-C.
        let janitor = Mutex::new(janitor.process_group(0).spawn().unwrap());
        Arc::new(Self { folder, janitor })
    }

    pub(crate) fn spawn(self: &Arc<Self>, name: &str, arguments: &[String]) -> Process {
        let log = self.folder.join(format!("{name}.log"));
        let output = File::create(&log).unwrap();
        let mut command = Command::new(program(name));
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null());
        let child = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        self.tell_janitor("started", child.id());
        Process { child, log, sandbox: self.clone() }
    }

    /// A negative `pid` stands for a whole process group.
    pub(crate) fn tell_janitor(&self, change: &str, pid: impl Display) {
        writeln!(self.janitor.lock().stdin.as_mut().unwrap(), "{change} {pid}").unwrap();
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        _ = self.janitor.get_mut().wait();
    }
}

/// Killed on drop.
#[derive(Debug)]
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
    sandbox: Arc<Sandbox>,
}

impl Process {
    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) fn assert_running(&mut self) {
        assert!(!self.has_exited(), "it exited:\n{}", fs::read_to_string(&self.log).unwrap());
    }

    pub(crate) fn ask_to_stop(&self) {
        let sent =
            Command::new("sh").args(["-c", "kill -TERM $0", &self.child.id().to_string()]).status();
        assert!(sent.unwrap().success());
    }

    fn print_last_words(&mut self) {
        const LINES: usize = 10;
        let state = match self.child.try_wait() {
            Ok(Some(status)) => format!("had ended with {status}"),
            _ => "was running".into(),
        };
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines = Vec::from_iter(log.lines());
        let last = lines[lines.len().saturating_sub(LINES)..].join("\n");
        println!("The writer of {} {state}. Its last lines:\n{last}", self.log.display());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The log goes with the sandbox, and a server that died or hung looks like any timeout.
        if std::thread::panicking() {
            self.print_last_words();
        }
        _ = self.child.kill();
        self.sandbox.tell_janitor("ended", self.child.id());
        _ = self.child.wait();
    }
}
