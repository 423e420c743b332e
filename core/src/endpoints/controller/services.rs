//! Telling the manager what each Service wants.

use alloc::string::String;
use alloc::vec::Vec;

use super::Controller;
use crate::Key;
use crate::collections::trim;
use crate::endpoints::wish::{self, Wish};
use crate::endpoints::{Service, View};
use crate::syncer::PortMap;

impl Controller {
    pub(super) fn wish_of(&self, service: &Service) -> Result<Wish, String> {
        let key = &service.reference.key;
        let mut wish = Wish::of(&self.cluster_id, service, self.cluster.ingresses_of(key))?;
        let follows_ingresses = service.ask.iter().flatten().any(|ask| ask.ingress);
        if follows_ingresses && self.views.are_partial(&[View::Ingresses], key) {
            wish.doubt = Some("an Ingress that may refer to the Service cannot be read".into());
        }
        Ok(wish)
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
        let (wish, uid) = (self.wish_of(service), &service.reference.uid);
        let (ports, is_doubted) = match &wish {
            Ok(wish) => (wish.ports.clone(), wish.doubt.is_some()),
            Err(_) => (PortMap::new(), true),
        };
        if !self.manager.wants(key, uid, &ports, is_doubted) {
            self.manager.ensure(self.now, key, uid, ports);
            if is_doubted {
                self.manager.doubt(self.now, key);
            }
        }
        // A group that is kept because of a mistake must not be left with endpoints that have gone,
        // even if all that is known of it after a restart is its record.
        for claim in Vec::from_iter(self.manager.leftovers(key).cloned()) {
            if let Some(port) = wish::port(service, claim.port(), claim.group().clone()) {
                self.manager.offer(&claim, uid, port);
            }
        }
        self.wishes.insert(key.clone(), wish);
    }
}
