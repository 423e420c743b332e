//! One call's turn at HAProxy and the folder. Everything in a session blocks.

use std::fs::File;
use std::sync::Arc;

use keelwatch_tokio::endpoints::{Failure, FailureKind, Group};

use crate::builder::Settings;
use crate::folder::Access;
use crate::fragment::Fragment;
use crate::master::{COMMAND_PATIENCE, Master};
use crate::worker::{Backend, Worker};

/// Says whether the call's future still exists.
pub(crate) type IsWanted = Box<dyn Fn() -> bool + Send>;

pub(crate) struct Session {
    pub(crate) settings: Arc<Settings>,
    pub(crate) worker: Worker,
    pub(crate) old_workers: Vec<u32>,
    is_wanted: IsWanted,
    _lock: File,
}

impl Session {
    pub(crate) fn open(
        settings: Arc<Settings>,
        access: Access,
        is_wanted: IsWanted,
    ) -> Result<Self, Failure> {
        let _lock = settings.folder.lock(access)?;
        let mut master = Master::connect(&settings.master_socket, COMMAND_PATIENCE)?;
        let processes = master.processes()?;
        let worker = Worker { master, pid: processes.worker };
        Ok(Self { settings, worker, old_workers: processes.old_workers, is_wanted, _lock })
    }

    /// What the folder and the worker have of `group`, or a conflict if either is foreign.
    pub(crate) fn find(
        &mut self,
        group: &Group,
    ) -> Result<(Option<Fragment>, Option<Backend>), Failure> {
        Ok((self.settings.folder.fragment(group)?, self.worker.backend(group)?))
    }

    /// Goes before each change, so that a dropped call stops at its next step.
    pub(crate) fn ensure_wanted(&self) -> Result<(), Failure> {
        let dropped = || Failure::new(FailureKind::Internal, "the call was dropped");
        (self.is_wanted)().then_some(()).ok_or_else(dropped)
    }

    /// Sends a command that changes the worker. The inner error is its refusal: any reply but an
    /// empty one or one that starts with one of `successes`.
    pub(crate) fn change(
        &mut self,
        command: &str,
        successes: &[&str],
    ) -> Result<Result<(), Failure>, Failure> {
        self.ensure_wanted()?;
        let reply = self.worker.ask(command)?;
        tracing::trace!(command, reply, "changed HAProxy");
        if reply.is_empty() || successes.iter().any(|success| reply.starts_with(success)) {
            return Ok(Ok(()));
        }
        Ok(Err(Failure::new(FailureKind::Server, format!("HAProxy refused `{command}`: {reply}"))))
    }

    /// Fails if someone else has reloaded HAProxy, which may have read the folder too early.
    pub(crate) fn ensure_same_worker(&mut self) -> Result<(), Failure> {
        let reloaded = || Failure::new(FailureKind::Connection, "HAProxy reloaded during the call");
        (self.worker.master.processes()?.worker == self.worker.pid)
            .then_some(())
            .ok_or_else(reloaded)
    }
}
