//! A connection to HAProxy's master, which passes commands on to its workers.
//!
//! A reload closes the connection. So a command that is answered reached the worker that was
//! current when the connection was made, while it still was.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use keelwatch_tokio::endpoints::{Failure, FailureKind};
use socket2::{Domain, SockAddr, Socket, Type};

/// How long one command may take.
pub(crate) const COMMAND_PATIENCE: Duration = Duration::from_secs(10);
const RELOAD_PATIENCE: Duration = Duration::from_secs(60);
/// A command of over 15,360 bytes hangs, and keeps one of the ten connections for good.
const MAX_COMMAND_BYTES: usize = 4096;
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_REPLY_BYTES: usize = 64 << 20;
const PROMPTS: [&[u8]; 2] = [b"master> ", b"master[ReloadFailed]> "];

#[derive(Debug)]
pub(crate) struct Master {
    path: PathBuf,
    stream: UnixStream,
    patience: Duration,
}

/// What `show proc` says.
#[derive(Debug)]
pub(crate) struct Processes {
    master: u32,
    reloads: u64,
    has_failed: bool,
    pub(crate) worker: u32,
    pub(crate) old_workers: Vec<u32>,
}

impl Master {
    pub(crate) fn connect(path: &Path, patience: Duration) -> Result<Self, Failure> {
        let connect = || {
            let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            // This also bounds the wait for room in the listener's backlog.
            socket.set_write_timeout(Some(patience))?;
            socket.connect(&SockAddr::unix(path)?)?;
            Ok(UnixStream::from(OwnedFd::from(socket)))
        };
        let stream = connect().map_err(|error| unreachable(path, &error))?;
        let mut master = Self { path: path.into(), stream, patience };
        master.ask("prompt")?;
        Ok(master)
    }

    /// The reply to `command`, without blank lines at its ends.
    pub(crate) fn ask(&mut self, command: &str) -> Result<String, Failure> {
        let mut reply = String::new();
        self.ask_by_line(command, |line| {
            if reply.len() <= MAX_REPLY_BYTES {
                reply.extend([line, "\n"]);
            }
        })?;
        if reply.len() > MAX_REPLY_BYTES {
            return Err(too_long("a reply", MAX_REPLY_BYTES));
        }
        Ok(reply.trim().into())
    }

    /// Commands go one at a time, so a process that is killed leaves none queued.
    pub(crate) fn ask_by_line(
        &mut self,
        command: &str,
        on_line: impl FnMut(&str),
    ) -> Result<(), Failure> {
        self.send(command)?;
        // What is left of a reply must never pass for the next one.
        self.read_reply(on_line).inspect_err(|_| _ = self.stream.shutdown(Shutdown::Both))
    }

    fn read_reply(&mut self, mut on_line: impl FnMut(&str)) -> Result<(), Failure> {
        let deadline = Instant::now() + self.patience;
        let (mut partial, mut chunk) = (Vec::new(), [0; 16 << 10]);
        while !PROMPTS.contains(&partial.as_slice()) {
            let length = self.receive(&mut chunk, deadline);
            let length = length.map_err(|error| unreachable(&self.path, &error))?;
            for piece in chunk[..length].split_inclusive(|&byte| byte == b'\n') {
                partial.extend(piece);
                if partial.pop_if(|byte| *byte == b'\n').is_some() {
                    if partial == b"Permission denied" {
                        let message = "HAProxy's master socket must have the level `admin`";
                        return Err(Failure::new(FailureKind::Forbidden, message));
                    }
                    on_line(&String::from_utf8_lossy(&partial));
                    partial.clear();
                }
            }
            if partial == b"> " {
                let path = self.path.display();
                let message = format!("{path} is a stats socket; name the one of HAProxy's -S");
                return Err(Failure::new(FailureKind::Malformed, message));
            }
            if partial.len() > MAX_LINE_BYTES {
                return Err(too_long("a line", MAX_LINE_BYTES));
            }
        }
        Ok(())
    }

    pub(crate) fn processes(&mut self) -> Result<Processes, Failure> {
        let reply = self.ask("show proc")?;
        Processes::parse(&reply).ok_or_else(|| unexpected("show proc", &reply))
    }

    /// Reloads HAProxy, and says whether a new worker took over. After an error, that is unknown.
    pub(crate) fn reload(&mut self) -> Result<bool, Failure> {
        let before = self.processes()?;
        self.send("reload")?;
        let deadline = Instant::now() + RELOAD_PATIENCE;
        while Instant::now() < deadline {
            // The master says nothing, and refuses connections until it has finished.
            std::thread::sleep(Duration::from_millis(20));
            let Ok(mut master) = Self::connect(&self.path, self.patience) else { continue };
            let Ok(after) = master.processes() else { continue };
            if (after.master, after.reloads) != (before.master, before.reloads) {
                *self = master;
                return Ok(!after.has_failed && after.worker != before.worker);
            }
        }
        let message = format!("HAProxy did not reload within {RELOAD_PATIENCE:?}; see its log");
        Err(Failure::new(FailureKind::Timeout, message))
    }

    fn send(&mut self, command: &str) -> Result<(), Failure> {
        let is_special = |c: char| c.is_control() || ";<\\".contains(c);
        if command.len() > MAX_COMMAND_BYTES || command.contains(is_special) {
            return Err(Failure::new(FailureKind::Internal, format!("unsafe command: {command}")));
        }
        let sent = self.stream.write_all(format!("{command}\n").as_bytes());
        sent.map_err(|error| unreachable(&self.path, &error))
    }

    fn receive(&mut self, chunk: &mut [u8], deadline: Instant) -> io::Result<usize> {
        let left = deadline.checked_duration_since(Instant::now()).filter(|it| !it.is_zero());
        self.stream.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
        match self.stream.read(chunk) {
            Ok(0) => Err(io::Error::other("the connection closed, as it does at a reload")),
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
            result => result,
        }
    }
}

impl Processes {
    fn parse(reply: &str) -> Option<Self> {
        let (mut section, mut master, mut worker, mut old_workers) = ("", None, None, Vec::new());
        for line in reply.lines() {
            match Vec::from_iter(line.split_whitespace())[..] {
                ["#", name, ..] => section = name,
                [pid, "master", reloads, "[failed:", failed, ..] => {
                    master = Some((pid.parse().ok()?, reloads.parse().ok()?, failed != "0]"));
                }
                [pid, "worker", ..] if section == "workers" => worker = pid.parse().ok(),
                [pid, "worker", ..] if section == "old" => old_workers.push(pid.parse().ok()?),
                _ => {}
            }
        }
        let (master, reloads, has_failed) = master?;
        Some(Self { master, reloads, has_failed, worker: worker?, old_workers })
    }
}

pub(crate) fn unexpected(command: &str, reply: &str) -> Failure {
    Failure::new(FailureKind::Malformed, format!("HAProxy answered `{command}` with: {reply}"))
}

fn too_long(what: &str, limit: usize) -> Failure {
    Failure::new(FailureKind::OverLimit, format!("HAProxy sent {what} of over {limit} bytes"))
}

fn unreachable(path: &Path, error: &io::Error) -> Failure {
    let (kind, cause) = match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            (FailureKind::Timeout, "no answer; see whether other clients hold all ten slots".into())
        }
        ErrorKind::PermissionDenied => {
            (FailureKind::Forbidden, format!("{error}; set uid, gid or mode in HAProxy's -S"))
        }
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            (FailureKind::Connection, format!("{error}; see that HAProxy runs, with -W and -S"))
        }
        _ => (FailureKind::Connection, error.to_string()),
    };
    Failure::new(kind, format!("HAProxy's master socket {}: {cause}", path.display()))
}
