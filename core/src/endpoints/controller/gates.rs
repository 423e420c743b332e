//! The gates of Pods that no group will ever find healthy. The syncers open all others.

use alloc::string::String;

use super::Controller;
use super::chores::Chore;
use super::collection::cache_is_behind;
use crate::endpoints::wish::Wish;
use crate::endpoints::{Ingress, Opening, Pod, Request, Service, View};
use crate::{Failure, Key};

impl Controller {
    pub(super) fn review_gates_near(&mut self, service: &Key) {
        let from_here = self.closed_gates.range(service.sibling("")..);
        let near = from_here.take_while(|pod| pod.namespace() == service.namespace());
        near.for_each(|pod| self.due.gates.push(pod));
    }

    pub(super) fn review_gate(&mut self, key: &Key) {
        let chore = Chore::Gate(key.clone());
        let pod = self.cluster.pods.get(key).filter(|_| self.closed_gates.contains(key));
        let request = pod.and_then(|pod| match self.chores.get(&chore) {
            Some(open @ Request::OpenGate(target, opening))
                if *target == pod.reference
                    && (*opening != Opening::Ungrouped || self.is_ungrouped(pod)) =>
            {
                Some(open.clone())
            }
            // The Service that will gate it may have been made, and not be in the cache yet.
            _ => self.is_ungrouped(pod).then(|| Request::ReadServices {
                namespace: key.namespace().unwrap_or_default().into(),
                name: None,
            }),
        });
        self.chores.set(self.now, chore, request);
    }

    /// Takes in the Services that were read for the gate of `key`.
    pub(super) fn open_if_ungrouped(
        &mut self,
        key: &Key,
        services: &[Service],
        ingresses: &[Ingress],
    ) -> Result<(), Failure> {
        let chore = Chore::Gate(key.clone());
        let is_asking = matches!(self.chores.get(&chore), Some(Request::ReadServices { .. }));
        let Some(pod) = self.cluster.pods.get(key).filter(|_| is_asking) else { return Ok(()) };
        let mut selecting = services.iter().filter(|it| !it.selector.is_empty() && it.selects(pod));
        if selecting.any(|it| may_gate(&Wish::of(&self.cluster_id, it, ingresses.iter()))) {
            return Err(cache_is_behind());
        }
        let request = Request::OpenGate(pod.reference.clone(), Opening::Ungrouped);
        self.chores.set(self.now, chore, Some(request));
        self.due.gates.push(key);
        Ok(())
    }

    /// Waiting for an address gives a Service that is applied together with the Pod time to appear.
    fn is_ungrouped(&self, pod: &Pod) -> bool {
        let key = &pod.reference.key;
        let mut services =
            self.cluster.services_selecting(pod).chain(self.cluster.services_with(key));
        !pod.addresses.is_empty()
            && !self.views.are_partial(&[View::Services, View::Ingresses, View::Slices], key)
            && !services.any(|service| self.wishes.get(&service).is_some_and(may_gate))
    }
}

fn may_gate(wish: &Result<Wish, String>) -> bool {
    let is_gateless =
        |it: &Wish| it.doubt.is_none() && !it.ports.iter().any(|(_, port)| port.is_gated());
    !wish.as_ref().is_ok_and(is_gateless)
}
