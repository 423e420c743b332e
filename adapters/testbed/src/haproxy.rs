//! A real HAProxy in master-worker mode.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::processes::{Sandbox, system_program};
use crate::{eventually, patiently};

/// With no retries, a request that is sent to a dead server fails where a test can see it. The
/// HTTP client is not used, and loading its certificates would be most of the cost of each reload.
const CONFIG: &str = "\
global
    maxconn 500
    httpclient.ssl.verify none
    stats socket 'FOLDER/admin.sock' level admin

defaults
    mode http
    retries 0
    timeout connect 30s
    timeout client 5m
    timeout server 5m

";

/// An HAProxy that loads a configuration file and then a folder of fragments. Its master and its
/// workers end with this value, or at the latest with this process.
#[derive(Debug)]
pub struct Haproxy {
    master: Option<Child>,
    sandbox: Arc<Sandbox>,
}

impl Haproxy {
    /// Starts one whose configuration has defaults for HTTP, and then `extra`, such as frontends.
    pub async fn start(extra: &str) -> Self {
        let mut haproxy = Self { master: None, sandbox: Sandbox::new() };
        fs::create_dir(haproxy.folder()).unwrap();
        haproxy.configure(extra);
        haproxy.restart().await;
        haproxy
    }

    /// The path of the program: the one in the variable `HAPROXY`, or else the system's.
    pub fn program() -> PathBuf {
        let Some(path) = std::env::var_os("HAPROXY").map(PathBuf::from) else {
            return system_program("haproxy", "haproxy");
        };
        let advice = "Set HAPROXY to what scripts/newer-haproxy prints, or unset it.";
        assert!(path.is_file(), "{} is missing. {advice}", path.display());
        path
    }

    /// The master's socket.
    pub fn master_socket(&self) -> PathBuf {
        self.sandbox.folder.join("master.sock")
    }

    /// The current worker's own socket.
    pub fn admin_socket(&self) -> PathBuf {
        self.sandbox.folder.join("admin.sock")
    }

    /// The main configuration file.
    pub fn config(&self) -> PathBuf {
        self.sandbox.folder.join("haproxy.cfg")
    }

    /// The folder of fragments.
    pub fn folder(&self) -> PathBuf {
        self.sandbox.folder.join("groups")
    }

    /// Replaces the `extra` configuration, without a reload.
    pub fn configure(&self, extra: &str) {
        let config = CONFIG.replace("FOLDER", self.sandbox.folder.to_str().unwrap());
        fs::write(self.config(), format!("{config}{extra}\n")).unwrap();
    }

    /// All that it has logged.
    pub fn log(&self) -> String {
        fs::read_to_string(self.sandbox.folder.join("haproxy.log")).unwrap()
    }

    /// The current worker's reply to a command. If it is reloading, this waits.
    pub async fn command(&self, command: &str) -> String {
        self.ask(&format!("@1 {command}")).await
    }

    /// The reply of the worker with this process ID.
    pub async fn command_to(&self, worker: u32, command: &str) -> String {
        self.ask(&format!("@!{worker} {command}")).await
    }

    /// The process ID of the current worker.
    pub async fn worker(&self) -> u32 {
        let processes = self.ask("show proc").await;
        // After a failed reload it may be listed as old, but it has seen the fewest reloads.
        let rows = processes.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let workers = rows.filter(|row| row.get(1) == Some(&"worker"));
        workers.min_by_key(|row| row[2].parse::<u32>().unwrap()).unwrap()[0].parse().unwrap()
    }

    /// How many reloads the master has tried since it started.
    pub async fn reloads(&self) -> u32 {
        let processes = self.ask("show proc").await;
        processes.lines().nth(1).unwrap().split_whitespace().nth(2).unwrap().parse().unwrap()
    }

    /// Reloads as an operator would, saving nothing first. It must succeed.
    pub async fn reload(&self) {
        assert!(self.try_to_reload().await, "the reload failed:\n{}", self.log());
    }

    /// The same, but says whether a new worker took over.
    pub async fn try_to_reload(&self) -> bool {
        let (worker, reloads) = (self.worker().await, self.reloads().await);
        let mut has_asked = false;
        eventually("HAProxy to reload", async || {
            if !has_asked {
                // The answer comes when it is over, and from 2.6 not at all.
                let answer = self.try_to_ask("reload").await;
                let is_refused =
                    |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
                has_asked = !answer.as_ref().is_err_and(is_refused)
                    && !answer.is_ok_and(|text| text.contains("Another reload"));
            }
            has_asked && self.reloads().await > reloads
        })
        .await;
        self.worker().await != worker
    }

    /// Kills the master and all workers.
    pub async fn kill(&mut self) {
        self.end_processes();
        let is_gone = async || UnixStream::connect(self.admin_socket()).await.is_err();
        eventually("HAProxy's worker to end", is_gone).await;
    }

    /// Kills it if it runs, and starts it again.
    pub async fn restart(&mut self) {
        self.kill().await;
        let log = self.sandbox.folder.join("haproxy.log");
        let log = File::options().create(true).append(true).open(log).unwrap();
        let mut command = Command::new(Self::program());
        command.arg("-W").arg("-S").arg(self.master_socket());
        command.arg("-f").arg(self.config()).arg("-f").arg(self.folder());
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        // The workers of every reload join this group, so one signal ends them all.
        let master = command.process_group(0).spawn().unwrap();
        self.sandbox.tell_janitor("started", format_args!("-{}", master.id()));
        self.master = Some(master);
        eventually("HAProxy to start", async || {
            let has_exited = self.master.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(!has_exited, "HAProxy exited:\n{}", self.log());
            self.try_to_ask("@1 show version").await.is_ok()
        })
        .await;
    }

    /// Restarts it with an empty folder, as a new container would have.
    pub async fn restart_empty(&mut self) {
        self.kill().await;
        fs::remove_dir_all(self.folder()).unwrap();
        fs::create_dir(self.folder()).unwrap();
        self.restart().await;
    }

    async fn ask(&self, command: &str) -> String {
        let mut reply = None;
        eventually("HAProxy to answer", async || {
            reply = self.try_to_ask(command).await.ok();
            reply.is_some()
        })
        .await;
        reply.unwrap()
    }

    async fn try_to_ask(&self, command: &str) -> io::Result<String> {
        let mut master = BufReader::new(UnixStream::connect(self.master_socket()).await?);
        // After a half-close instead, the master may never end the connection.
        let end = if command == "reload" { "" } else { "; quit" };
        master.write_all(format!("{command}{end}\n").as_bytes()).await?;
        let mut reply = String::new();
        while patiently("HAProxy's reply", master.read_line(&mut reply)).await? > 0 {
            if reply.starts_with("Can't find the target PID") {
                return Err(io::ErrorKind::NotFound.into());
            }
        }
        // Even success is a blank line, so this was cut off by a reload.
        if reply.is_empty() {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(reply.trim().into())
        }
    }

    fn end_processes(&mut self) {
        let Some(mut master) = self.master.take() else { return };
        let group = format!("-{}", master.id());
        _ = Command::new("sh").args(["-c", "kill -s KILL -- $0", &group]).status();
        self.sandbox.tell_janitor("ended", group);
        _ = master.wait();
    }
}

impl Drop for Haproxy {
    fn drop(&mut self) {
        self.end_processes();
    }
}
