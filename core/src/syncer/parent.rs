//! What a machine that runs the workers itself needs of its manager.

use super::{Claim, Manager, PortMap, State};
use crate::{Key, Ticket};

impl Manager {
    /// A ticket for the parent's request, which differs from all of this machine's.
    pub(crate) fn ticket(&mut self) -> Ticket {
        self.numbers.ticket()
    }

    /// Whether it has been told exactly this already.
    pub(crate) fn wants(&self, service: &Key, uid: &str, ports: &PortMap, doubted: bool) -> bool {
        match self.services.get(service) {
            Some(it) => {
                (&it.ports, it.doubted) == (ports, doubted) && (ports.is_empty() || *it.uid == *uid)
            }
            None => ports.is_empty() && !doubted,
        }
    }

    pub(crate) fn is_served_or_wanted(&self, claim: &Claim) -> bool {
        let Some(entry) = self.groups.get(claim.group()) else { return false };
        self.state(claim) == State::Running
            || entry.parties.get(claim).is_some_and(|it| it.wish.is_some())
    }

    /// Says whether a collection that has not deleted anything yet is still due. If not, it is over.
    pub(crate) fn reconsider(&mut self, ticket: Ticket) -> bool {
        let Some(claim) = self.requests.get(&ticket).map(|it| it.claim.clone()) else {
            return false;
        };
        let entry = &self.groups[claim.group()];
        if entry.parties.contains_key(&claim) && !self.keeps_record(entry, &claim) {
            return true;
        }
        self.close(ticket);
        self.groups[claim.group()].busy = false;
        self.touch(claim.group());
        false
    }
}
