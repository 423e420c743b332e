//! Telling the manager what each Service wants.

use alloc::string::String;
use alloc::vec::Vec;

use super::Controller;
use crate::Key;
use crate::collections::trim;
use crate::endpoints::Service;
use crate::endpoints::wish::{self, Wish};
use crate::syncer::PortMap;

impl Controller {
    pub(super) fn wish_of(&self, service: &Service) -> Result<Wish, String> {
        Wish::of(&self.cluster_id, service, self.cluster.ingresses_of(&service.reference.key))
    }

    pub(super) fn review_wish(&mut self, key: &Key) {
        self.recalculate(key);
        self.review_gates_near(key);
        self.due.reports.push(key);
        let Some(service) = self.cluster.services.get(key) else {
            self.wishes.swap_remove(key);
            trim(&mut self.wishes);
            return self.manager.stop(self.now, key);
        };
        let wish = self.wish_of(service);
        let (ports, is_doubted) = match &wish {
            Ok(wish) => (wish.ports.clone(), wish.doubt.is_some()),
            Err(_) => (self.ports_as_they_are(service), true),
        };
        if !self.manager.wants(key, &service.reference.uid, &ports, is_doubted) {
            self.manager.ensure(self.now, key, &service.reference.uid, ports);
            if is_doubted {
                self.manager.doubt(self.now, key);
            }
        }
        self.wishes.insert(key.clone(), wish);
    }

    /// A Service whose request is malformed goes on with what it wanted, or after a restart with
    /// what its records show. Otherwise its groups would be left with endpoints that have gone.
    fn ports_as_they_are(&self, service: &Service) -> PortMap {
        let key = &service.reference.key;
        if self.wishes.contains_key(key) {
            return self.manager.ports(key).cloned().unwrap_or_default();
        }
        let recorded = Vec::from_iter(self.manager.claims(key));
        PortMap::from_iter(recorded.into_iter().filter_map(|claim| {
            Some((claim.port(), wish::port(service, claim.port(), claim.group().clone())?))
        }))
    }
}
