//! Starting, feeding and stopping the syncers.

use alloc::vec::Vec;

use super::chores::Chore;
use super::{Controller, Route};
use crate::collections::trim;
use crate::endpoints::calculate::Calculator;
use crate::endpoints::syncer::{Call, Syncer};
use crate::endpoints::{Group, Reply, Request, View};
use crate::syncer::{self, Claim, GroupName, Mode, Worker};
use crate::{Failure, Key, Machine, Ticket};

#[derive(Debug)]
pub(super) struct Running {
    pub(super) worker: Worker,
    pub(super) syncer: Syncer,
    /// The manager's requests that have yet to be answered.
    start: Option<Ticket>,
    stop: Option<Ticket>,
}

impl Controller {
    pub(super) fn syncer_of(&self, claim: &Claim) -> Option<&Syncer> {
        let running = self.workers.get(claim.group()).filter(|it| it.worker.claim() == claim);
        running.map(|running| &running.syncer)
    }

    pub(super) fn start_worker(&mut self, ticket: Ticket, worker: Worker) {
        let name = worker.claim().group().clone();
        let group = Group::new(self.cluster_id.clone(), worker.claim().clone());
        let syncer =
            Syncer::new(group, self.config.clone(), self.limits.clone(), self.random.next());
        self.remains.swap_remove(worker.claim());
        self.l4_workers.extend((worker.port().mode() != Mode::L7).then(|| name.clone()));
        self.due.goals.push(&name);
        self.workers.insert(name, Running { worker, syncer, start: Some(ticket), stop: None });
    }

    pub(super) fn stop_worker(&mut self, ticket: Ticket, worker: &Worker) {
        let name = worker.claim().group();
        let Some(running) = self.workers.get_mut(name) else {
            return self.tell_manager(ticket, Ok(()));
        };
        (running.syncer.stopping, running.start, running.stop) = (true, None, Some(ticket));
        self.follow_lifecycle(name);
    }

    /// Makes each syncer of `service` calculate its goal again.
    pub(super) fn recalculate(&mut self, service: &Key) {
        let claims = Vec::from_iter(self.manager.claims(service));
        for claim in claims {
            if self.syncer_of(&claim).is_some() {
                self.due.goals.push(claim.group());
            }
        }
    }

    pub(super) fn review_goal(&mut self, name: &GroupName) {
        let Some(Running { worker, syncer, .. }) = self.workers.get_mut(name) else { return };
        let key = worker.claim().service();
        let Some(service) = self.cluster.services.get(key) else { return };
        let calculator = Calculator {
            cluster: &self.cluster,
            service,
            checks_pod_ranges: self.config.checks_pod_ranges,
            may_lack_objects: self.views.are_partial(&[View::Pods, View::Nodes], key),
        };
        let mut goal = calculator.goal(worker.port());
        goal.zones
            .extend(self.wishes.get(key).into_iter().flatten().flat_map(|it| it.zones.clone()));
        goal.is_partial |= self.views.are_partial(&[View::Slices], key);
        syncer.set_goal(self.now, goal);
        self.due.calls.push(name);
        self.due.reports.push(key);
    }

    /// Makes one call, then lets the other syncers have their turns.
    pub(super) fn drive(&mut self, name: &GroupName) {
        let Some(Running { worker, syncer, .. }) = self.workers.get_mut(name) else { return };
        let service = worker.claim().service();
        // A Service whose calls hang must leave room for the others.
        if self.calls_of.get(service).is_some_and(|calls| *calls >= self.limits.calls.div_ceil(4)) {
            return self.held_back.set(service.clone(), name.clone(), true);
        }
        let Some(call) = syncer.next_call(self.now) else {
            return self.timers.set(name, syncer.deadline());
        };
        let request = syncer.request(&call);
        *self.calls_of.entry(service.clone()).or_default() += 1;
        self.send(Route::Syncer(name.clone(), call), request);
        self.due.calls.push(name);
    }

    pub(super) fn call_answered(
        &mut self,
        name: &GroupName,
        call: Call,
        result: Result<Reply, Failure>,
    ) {
        let Running { worker, syncer, .. } = &mut self.workers[name];
        let service = worker.claim().service();
        self.calls_of[service] -= 1;
        if self.calls_of[service] == 0 {
            self.calls_of.swap_remove(service);
        }
        for held in Vec::from_iter(self.held_back.get(service).cloned()) {
            self.due.calls.push(&held);
            self.held_back.set(service.clone(), held, false);
        }
        for (pod, opening) in syncer.answer(self.now, call, result) {
            let is_current = self.cluster.pods.get(&pod.key).is_some_and(|it| it.reference == pod);
            let chore = Chore::Gate(pod.key.clone());
            let is_opening =
                matches!(self.chores.get(&chore), Some(Request::OpenGate(it, _)) if *it == pod);
            if is_current && !is_opening && self.closed_gates.contains(&pod.key) {
                self.chores.set(self.now, chore, Some(Request::OpenGate(pod, opening)));
            }
        }
        self.due.calls.push(name);
        self.due.reports.push(service);
        self.follow_lifecycle(name);
    }

    /// Tells the manager if the syncer has started or stopped.
    fn follow_lifecycle(&mut self, name: &GroupName) {
        let Running { worker, syncer, start, .. } = &mut self.workers[name];
        if !syncer.stopping {
            if start.is_some() && syncer.is_stalled() {
                self.manager.stall(worker.claim());
            }
            let started = start.take_if(|_| syncer.is_established());
            return started.into_iter().for_each(|ticket| self.tell_manager(ticket, Ok(())));
        }
        if syncer.calls() > 0 {
            return;
        }
        let Some(Running { worker, syncer, stop, .. }) = self.workers.swap_remove(name) else {
            return;
        };
        trim(&mut self.workers);
        self.l4_workers.remove(name);
        self.timers.set(name, None);
        match (stop, syncer.foreign) {
            (Some(ticket), _) => self.tell_manager(ticket, Ok(())),
            (None, failure) => {
                let failure = failure.expect("only a foreign group stops a syncer unasked");
                self.manager.handle(self.now, syncer::Input::Ended(worker, failure));
            }
        }
    }
}
