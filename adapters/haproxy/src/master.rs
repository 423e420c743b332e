//! Commands to HAProxy's master, which passes them on to its workers.
//!
//! Each command has a connection of its own, and `show proc` follows it. That marks the end of the
//! reply and, since a reload closes all connections, tells which worker was current when it ran.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use keelwatch_tokio::endpoints::{Failure, FailureKind};

use crate::pace::Generation;
use crate::socket::{Socket, collect, cut_off};

const RELOAD_PATIENCE: Duration = Duration::from_secs(60);

/// A master, for as long as it has the same current worker.
#[derive(Clone, Debug)]
pub(crate) struct Master {
    path: PathBuf,
    processes: Processes,
}

/// What `show proc` says.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Processes {
    master: u32,
    reloads: u64,
    has_failed: bool,
    worker: u32,
}

impl Master {
    pub(crate) fn find(path: &Path) -> Result<Self, Failure> {
        Ok(Self { path: path.into(), processes: exchange(path, &[], |_| {})? })
    }

    pub(crate) fn worker(&self) -> u32 {
        self.processes.worker
    }

    pub(crate) fn generation(&self) -> Generation {
        (self.processes.master, self.processes.reloads)
    }

    /// Asks the current worker. This fails if HAProxy has been reloaded.
    ///
    /// Ask only for short replies. If one fills the socket's buffer, of some 200 KB, the master now
    /// and then fails to end it, and loses one of its ten slots until the next reload.
    pub(crate) fn ask(&self, command: &str) -> Result<String, Failure> {
        let command = format!("@!{} {command}", self.worker());
        collect(|lines| self.compare(&exchange(&self.path, &[&command], lines)?))
    }

    /// Fails if someone else has reloaded HAProxy, which may have read the folder too early.
    pub(crate) fn ensure_same_worker(&self) -> Result<(), Failure> {
        self.compare(&Self::find(&self.path)?.processes)
    }

    /// Reloads HAProxy, and says whether a new worker took over. After an error, that is unknown.
    pub(crate) fn reload(&self) -> Result<bool, Failure> {
        let before = Self::find(&self.path)?.processes;
        let socket = Socket::connect(&self.path)?;
        socket.send(&["reload"])?;
        let deadline = Instant::now() + RELOAD_PATIENCE;
        while Instant::now() < deadline {
            // The master says nothing, and refuses connections until it has finished.
            std::thread::sleep(Duration::from_millis(20));
            let Ok(Self { processes: after, .. }) = Self::find(&self.path) else { continue };
            if (after.master, after.reloads) != (before.master, before.reloads) {
                return Ok(!after.has_failed && after.worker != before.worker);
            }
        }
        let message = format!("HAProxy did not reload within {RELOAD_PATIENCE:?}; see its log");
        Err(Failure::new(FailureKind::Timeout, message))
    }

    fn compare(&self, now: &Processes) -> Result<(), Failure> {
        let reloaded = || Failure::new(FailureKind::Connection, "HAProxy reloaded during the call");
        (now.worker == self.processes.worker).then_some(()).ok_or_else(reloaded)
    }
}

fn exchange(
    path: &Path,
    commands: &[&str],
    mut on_line: impl FnMut(&str),
) -> Result<Processes, Failure> {
    let socket = Socket::connect(path)?;
    socket.send(&[commands, &["show proc"]].concat())?;
    let (mut is_at_end, mut is_unknown) = (false, false);
    let end = collect(|end| {
        socket.read_to_end(|line| {
            is_at_end |= line.starts_with("#<PID>");
            is_unknown |= commands.is_empty() && line.starts_with("Unknown command");
            if is_at_end { end(line) } else { on_line(line) }
        })
    })?;
    if is_unknown {
        let message = format!("{} is a stats socket; name the one of HAProxy's -S", path.display());
        return Err(Failure::new(FailureKind::Malformed, message));
    }
    Processes::parse(&end).ok_or_else(|| cut_off(path))
}

impl Processes {
    pub(crate) fn parse(reply: &str) -> Option<Self> {
        let (mut section, mut master, mut worker) = ("", None, None);
        for line in reply.lines() {
            match Vec::from_iter(line.split_whitespace())[..] {
                ["#", name, ..] => section = name,
                [pid, "master", reloads, "[failed:", failed, ..] => {
                    master = Some((pid.parse().ok()?, reloads.parse().ok()?, failed != "0]"));
                }
                [pid, "worker", ..] if section == "workers" => worker = pid.parse().ok(),
                _ => {}
            }
        }
        let (master, reloads, has_failed) = master?;
        Some(Self { master, reloads, has_failed, worker: worker? })
    }
}
