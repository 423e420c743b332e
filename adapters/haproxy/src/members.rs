//! Attaching, draining and detaching, through the Runtime API.
//!
//! Each step leaves a state that a reload keeps safe and that a repeated call finishes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use keelwatch_tokio::endpoints::{Endpoint, Failure, FailureKind, Group, GroupName, Outcome, Zone};

use crate::member::Member;
use crate::session::Session;
use crate::worker::Server;

/// How often to look whether streams have let go of a server. All other calls wait meanwhile.
const LOOKS: u32 = 5;
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

/// The outcomes other than [`Outcome::Done`].
type Setbacks = BTreeMap<Member, Outcome>;

/// The arguments of a call.
#[derive(Debug)]
pub(crate) struct Batch {
    group: Group,
    zone: Zone,
    members: Vec<Result<Member, Failure>>,
}

impl Batch {
    pub(crate) fn new(group: &Group, zone: &Zone, endpoints: &[Endpoint]) -> Self {
        let members = endpoints.iter().map(|endpoint| Member::new(zone, endpoint)).collect();
        Self { group: group.clone(), zone: zone.clone(), members }
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().flatten()
    }

    fn outcomes(&self, setbacks: &Setbacks, if_invalid: fn(Failure) -> Outcome) -> Vec<Outcome> {
        let outcome = |member: &Result<Member, Failure>| match member {
            Ok(member) => setbacks.get(member).cloned().unwrap_or(Outcome::Done),
            Err(failure) => if_invalid(failure.clone()),
        };
        self.members.iter().map(outcome).collect()
    }
}

impl Session {
    pub(crate) fn attach(&self, batch: &Batch) -> Result<Vec<Outcome>, Failure> {
        let Batch { group, zone, .. } = batch;
        let absent = || {
            let message = format!("HAProxy has no group {} in zone {zone}", group.name());
            Failure::new(FailureKind::NotFound, message)
        };
        let (Some(mut fragment), Some(backend)) = self.find(group)? else { return Err(absent()) };
        self.align(&mut fragment, &backend)?;
        if !fragment.zones.contains(zone) {
            return Err(absent());
        }

        let mut setbacks = Setbacks::new();
        for member in batch.members() {
            if let Some(declaration) = fragment.servers.get_mut(member) {
                declaration.is_draining = false;
            } else if let Err(refusal) = self.declare(&mut fragment, member)? {
                setbacks.insert(member.clone(), Outcome::Failed(refusal));
            }
        }
        let backend = self.worker.backend(group)?.ok_or_else(absent)?;
        fragment.servers.retain(|member, _| backend.servers.contains_key(member));
        self.save(&fragment, &backend)?;

        let statistics = self.worker.statistics(group.name(), &backend)?;
        for member in batch.members() {
            if setbacks.contains_key(member) {
                continue;
            }
            let Some(server) = backend.servers.get(member) else {
                let message = format!("someone else has a server named {member}; delete it");
                let failure = Failure::new(FailureKind::Rejected, message);
                setbacks.insert(member.clone(), Outcome::Failed(failure));
                continue;
            };
            let has_passed = statistics.get(member).is_some_and(|it| it.has_passed == Some(true));
            for command in enabling(&format!("{}/{member}", group.name()), server, has_passed) {
                if let Err(refusal) = self.change(&command, &[])? {
                    setbacks.insert(member.clone(), Outcome::Unknown(refusal));
                    break;
                }
            }
        }
        self.master.ensure_same_worker()?;
        Ok(batch.outcomes(&setbacks, Outcome::Failed))
    }

    pub(crate) fn drain(&self, batch: &Batch) -> Result<Vec<Outcome>, Failure> {
        let (fragment, backend) = self.find(&batch.group)?;
        // A full disk must not keep traffic on a Pod that is ending.
        let mut written = Ok(());
        if let Some(mut fragment) = fragment {
            for member in batch.members() {
                fragment.servers.entry(member.clone()).and_modify(|it| it.is_draining = true);
            }
            self.ensure_wanted()?;
            written = self.settings.folder.write_fragment(&fragment);
        }
        let (servers, mut setbacks) = (backend.unwrap_or_default().servers, Setbacks::new());
        for member in batch.members() {
            // From maintenance, `state drain` would bring a server back up.
            if servers.get(member).is_some_and(|server| !server.is_draining) {
                let command = format!("set server {}/{member} state drain", batch.group.name());
                if let Err(refusal) = self.change(&command, &[])? {
                    setbacks.insert(member.clone(), Outcome::Unknown(refusal));
                }
            }
        }
        written.and(self.master.ensure_same_worker())?;
        Ok(batch.outcomes(&setbacks, |_| Outcome::Done))
    }

    pub(crate) fn detach(&self, batch: &Batch) -> Result<Vec<Outcome>, Failure> {
        let name = batch.group.name();
        let (fragment, backend) = self.find(&batch.group)?;
        let (servers, mut setbacks) = (backend.unwrap_or_default().servers, Setbacks::new());
        let mut leaving = BTreeSet::new();
        for member in batch.members().filter(|member| servers.contains_key(member)) {
            match self.change(&format!("set server {name}/{member} state maint"), &[])? {
                Ok(()) => _ = leaving.insert(member),
                Err(refusal) => _ = setbacks.insert(member.clone(), Outcome::Failed(refusal)),
            }
        }
        if let Some(mut fragment) = fragment {
            for member in batch.members().filter(|member| !setbacks.contains_key(member)) {
                fragment.servers.remove(member);
            }
            self.ensure_wanted()?;
            self.settings.folder.write_fragment(&fragment)?;
        }
        setbacks.extend(self.delete_servers(name, leaving)?);
        self.master.ensure_same_worker()?;
        Ok(batch.outcomes(&setbacks, |_| Outcome::Done))
    }

    /// Deleting a server that a stream still points to can crash HAProxy, and it does not refuse.
    fn delete_servers(
        &self,
        name: &GroupName,
        mut leaving: BTreeSet<&Member>,
    ) -> Result<Setbacks, Failure> {
        for member in &leaving {
            // If this is refused, its streams keep the server below.
            _ = self.change(&format!("shutdown sessions server {name}/{member}"), &[])?;
        }
        let (mut setbacks, mut looks) = (Setbacks::new(), 0);
        while !leaving.is_empty() {
            looks += 1;
            let referenced = self.worker.referenced(name)?;
            for member in std::mem::take(&mut leaving) {
                let deleted = if referenced.contains(member) {
                    let message = format!("{member} is out of service, but streams still use it");
                    Err(Failure::new(FailureKind::Timeout, message))
                } else {
                    let command = format!("del server {name}/{member}");
                    self.change(&command, &["Server deleted", "No such server"])?
                };
                match deleted {
                    Ok(()) => {}
                    Err(it) if looks == LOOKS => {
                        setbacks.insert(member.clone(), Outcome::Unknown(it));
                    }
                    Err(_) => _ = leaving.insert(member),
                }
            }
            if !leaving.is_empty() {
                self.ensure_wanted()?;
                std::thread::sleep(BETWEEN_LOOKS);
            }
        }
        Ok(setbacks)
    }
}

/// The commands that put the server at `path` into service.
///
/// A server leaves maintenance as up, whatever its health. So unless it is passing its check, it is
/// marked down while a drain keeps traffic away.
fn enabling(path: &str, server: &Server, has_passed: bool) -> Vec<String> {
    let set = |setting| format!("set server {path} {setting}");
    let mut commands = Vec::new();
    if server.has_check && !server.is_check_enabled {
        commands.push(format!("enable health {path}"));
    }
    if server.is_draining {
        if server.has_check && (server.is_down || !has_passed) {
            commands.extend([set("state drain"), set("health down")]);
        }
        commands.push(set("state ready"));
    }
    commands
}
