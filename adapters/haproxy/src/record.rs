//! Keeping the folder equal to the worker, since a reload keeps nothing else.

use keelwatch_tokio::endpoints::{Failure, Group, GroupName};

use crate::fragment::{Declaration, Fragment, Unusable, render_state};
use crate::member::Member;
use crate::session::Session;
use crate::worker::{Backend, Server};

impl Session {
    /// Whether a reload would lose nothing of `backend`.
    pub(crate) fn is_recorded(&self, fragment: &Fragment, backend: &Backend) -> bool {
        let state = render_state(&fragment.name, backend.held_down());
        let is_declared = |(member, server): (_, &Server)| {
            fragment.servers.get(member).is_none_or(|it| it.is_draining) == server.is_draining
        };
        backend.servers.iter().all(is_declared)
            && fragment.servers.keys().all(|member| backend.servers.contains_key(member))
            && self.settings.folder.has_state(&fragment.name, &state)
    }

    pub(crate) fn record(&self, group: &Group) -> Result<(), Failure> {
        let (Some(mut fragment), Some(backend)) = self.find(group)? else { return Ok(()) };
        self.align(&mut fragment, &backend)?;
        self.save(&fragment, &backend)
    }

    /// Makes `fragment` declare the servers of `backend`, but for those that are on their way out.
    pub(crate) fn align(&self, fragment: &mut Fragment, backend: &Backend) -> Result<(), Failure> {
        fragment.servers.retain(|member, _| backend.servers.contains_key(member));
        for (member, server) in &backend.servers {
            if let Some(declaration) = fragment.servers.get_mut(member) {
                declaration.is_draining = server.is_draining;
            } else if !server.is_draining {
                self.declare(fragment, member)??;
            }
        }
        Ok(())
    }

    /// Adds `member` to `fragment`, and to the worker if it lacks it, where it starts in
    /// maintenance. The inner error is the worker's refusal.
    ///
    /// The worker reads the options even if it has the server, so a fragment never gets bad ones.
    pub(crate) fn declare(
        &self,
        fragment: &mut Fragment,
        member: &Member,
    ) -> Result<Result<(), Failure>, Failure> {
        let options = self.settings.options.of(member.endpoint());
        let command =
            format!("add server {}/{member} {} {options}", fragment.name, member.target());
        let added = self.change(&command, &["New server registered", "Already exists"])?;
        Ok(added.map(|()| {
            fragment.zones.insert(member.zone().clone());
            fragment.servers.insert(member.clone(), Declaration { options, is_draining: false });
        }))
    }

    /// The state goes first, so that a new server is held down from the moment it is declared.
    pub(crate) fn save(&self, fragment: &Fragment, backend: &Backend) -> Result<(), Failure> {
        self.ensure_wanted()?;
        let (folder, name) = (&self.settings.folder, &fragment.name);
        folder.write_state(name, &render_state(name, backend.held_down()))?;
        folder.write_fragment(fragment)
    }

    /// Notes which servers are down in every group, just before a reload.
    pub(crate) fn save_all_states(&self) -> Result<(), Failure> {
        let folder = &self.settings.folder;
        for file in folder.file_names()? {
            let name = file.to_str().and_then(|it| it.strip_suffix(".cfg")?.parse().ok());
            let Some::<GroupName>(name) = name else { continue };
            if let Ok(Some(Ok(_) | Err(Unusable::Edited(..)))) = folder.parse(&name)
                && let Some(backend) = self.worker.any_backend(&name)?
            {
                folder.write_state(&name, &render_state(&name, backend.held_down()))?;
            }
        }
        Ok(())
    }
}
