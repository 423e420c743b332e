//! A controller between a cluster and a load balancer, with safety checked at each request.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use keelwatch_core::endpoints::{
    Config, Controller, Group, Input, Limits, Observation, Output, Reply, Request, Reservation,
    Services, View,
};
use keelwatch_core::syncer::{Claim, GroupName};
use keelwatch_core::{Failure, FailureKind, Instant, Key, Machine, Ticket};

use super::balancer::{Balancer, group_of};
use super::objects::{Objects, view_of};
use super::safety::History;

pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// The identifier of the cluster.
pub const CLUSTER: &str = "0123456789abcdef";

/// Scenarios use this too, so they get its checks.
#[derive(Debug)]
pub struct World {
    /// The machine under test.
    pub controller: Controller,
    /// The time.
    pub now: Instant,
    /// What the API server holds.
    pub objects: Objects,
    /// By name, the namespace that it is reserved for, and until when.
    pub reservations: BTreeMap<GroupName, (String, Instant)>,
    /// The load balancer.
    pub balancer: Balancer,
    /// The requests that have not been answered, each with its result once it has been performed.
    pub pending: Vec<Pending>,
    /// The views whose news is held back.
    pub stalled: BTreeSet<View>,
    /// Whether each change of members is compared with a simple calculation, which knows nothing of
    /// duplicates, families or odd spellings.
    pub checks_members: bool,
    /// Whether the controller's invariants are checked at each poll, which is slow in a large cluster.
    pub checks_invariants: bool,
    /// All that the controllers have said.
    pub trace: Vec<Output>,
    /// Records that someone else has removed.
    pub(super) robbed: BTreeSet<Key>,
    news: BTreeMap<View, VecDeque<Observation>>,
    pub(super) told: Objects,
    pub(super) history: History,
    pub(super) settings: (Config, Limits),
}

/// A request under way.
#[derive(Debug)]
#[expect(missing_docs)]
pub struct Pending {
    pub ticket: Ticket,
    pub request: Request,
    pub result: Option<Result<Reply, Failure>>,
}

impl World {
    /// An empty cluster, of which a new controller has yet to hear.
    pub fn new(config: Config, limits: Limits, seed: u64) -> Self {
        let (now, objects, balancer, pending, stalled, trace, robbed, news, told, history) =
            Default::default();
        let controller = controller(config.clone(), limits.clone(), seed);
        let settings = (config, limits);
        let mut world = Self {
            controller,
            now,
            objects,
            balancer,
            pending,
            stalled,
            checks_members: true,
            checks_invariants: true,
            trace,
            robbed,
            news,
            told,
            history,
            reservations: BTreeMap::new(),
            settings,
        };
        world.relist();
        world
    }

    /// Replaces the controller. What was under way is lost.
    pub fn restart(&mut self) {
        let (config, limits) = self.settings.clone();
        self.controller = controller(config, limits, self.trace.len() as u64);
        (self.pending, self.news, self.told) = Default::default();
        self.relist();
    }

    /// Stores or deletes a reservation.
    pub fn set_reservation(&mut self, name: &GroupName, term: Option<(String, Instant)>) {
        self.reservations.remove(name);
        self.reservations.extend(term.clone().map(|term| (name.clone(), term)));
        let seen =
            term.map(|(namespace, until)| Reservation::new(namespace, until.since(self.now)));
        self.put(Observation::Reserved(name.clone(), seen));
    }

    /// Deletes a reservation, if there is one, as an administrator would.
    pub fn release(&mut self, name: &GroupName) {
        if self.reservations.contains_key(name) {
            self.history.lost.insert(name.clone());
            self.set_reservation(name, None);
        }
    }

    fn relist(&mut self) {
        for (name, term) in self.reservations.clone() {
            self.set_reservation(&name, Some(term));
        }
        self.objects.list().for_each(|it| self.news.entry(view_of(&it)).or_default().push_back(it));
    }

    /// Changes the cluster.
    pub fn put(&mut self, change: Observation) {
        self.objects.apply(change.clone());
        self.news.entry(view_of(&change)).or_default().push_back(change);
    }

    /// Passes on the oldest news of a view, and says whether there was any.
    pub fn deliver(&mut self, view: View) -> bool {
        let news =
            self.news.entry(view).or_default().pop_front_if(|_| !self.stalled.contains(&view));
        let Some(news) = news else { return false };
        self.told.apply(news.clone());
        self.history.undisturbed.clear();
        self.controller.handle(self.now, Input::Saw(news));
        true
    }

    /// Takes every output.
    pub fn poll(&mut self) {
        while let Some(output) = self.controller.poll_output() {
            match &output {
                Output::Request(ticket, request) => {
                    self.assert_is_safe(request);
                    self.history.hear_of(request);
                    if !self
                        .pending
                        .iter()
                        .any(|other| matches!(other.request, Request::Change { .. }))
                        && matches!(request, Request::Inspect(_))
                    {
                        self.history.undisturbed.insert(*ticket);
                    }
                    self.pending.push(Pending {
                        ticket: *ticket,
                        request: request.clone(),
                        result: None,
                    });
                }
                Output::Cancel(ticket) => self.pending.retain(|it| it.ticket != *ticket),
                _ => {}
            }
            self.trace.push(output);
        }
        if self.checks_invariants {
            self.controller.check_invariants().unwrap();
        }
    }

    /// Answers the request at this position, performing it first unless that has been done.
    pub fn answer(&mut self, at: usize) -> Input {
        let Pending { ticket, request, result } = self.pending.remove(at);
        let result = result.unwrap_or_else(|| self.perform(&request));
        self.history.hear_of(&request);
        if let (Request::Inspect(group), Ok(Reply::Listing(listing))) = (request, &result) {
            self.history.hear_listing(ticket, &group, listing);
        }
        let answer = Input::Answered(ticket, result);
        self.controller.handle(self.now, answer.clone());
        answer
    }

    /// Passes on all news and answers all requests, for this long. Before each answer, `intercept`
    /// may set its result, or hold it back by returning `false`.
    pub fn run_for(
        &mut self,
        time: Duration,
        mut intercept: impl FnMut(&mut Pending, &mut Balancer) -> bool,
    ) {
        let end = self.now + time;
        for _ in 0..100_000 {
            View::ALL.iter().for_each(|&view| while self.deliver(view) {});
            self.poll();
            if let Some(at) =
                self.pending.iter_mut().position(|it| intercept(it, &mut self.balancer))
            {
                self.answer(at);
            } else if let Some(deadline) = self.controller.deadline().filter(|at| *at <= end) {
                self.wake_at(deadline);
            } else {
                return self.wait_until(end);
            }
        }
        panic!("the controller is in a loop, ending with {:?}", self.trace.last());
    }

    /// Lets time pass.
    pub fn wait_until(&mut self, then: Instant) {
        self.wake_at(then);
        self.poll();
    }

    fn wake_at(&mut self, then: Instant) {
        self.now = self.now.max(then);
        self.controller.handle_timeout(self.now);
    }

    /// Does a request as a server without faults would.
    pub fn perform(&mut self, request: &Request) -> Result<Reply, Failure> {
        let objects = &self.objects;
        let change = match request.clone() {
            Request::Delete(group) if self.balancer.0.values().any(|(own, _)| *own == group) => {
                self.history.freed.insert(group.name().clone(), (group, self.now));
                return self.balancer.perform(request, |_| None);
            }
            _ if group_of(request).is_some() => return self.balancer.perform(request, |_| None),
            Request::ReadServices { namespace, name, .. } => {
                let is_near = |key: &Key| key.namespace() == Some(&namespace);
                let is_meant = |key: &Key| is_near(key) && name.iter().all(|it| it == key.name());
                let services = objects.services.values().filter(|it| is_meant(it.reference.key()));
                let ingresses = objects.ingresses.values().filter(|it| is_near(&it.key));
                let found =
                    Services::new(services.cloned().collect(), ingresses.cloned().collect());
                return Ok(Reply::Services(found));
            }
            Request::EnsureRecord(record) => {
                match objects.records.get(&record.claim().record_key()) {
                    Some((stored, _)) if stored.claim() != record.claim() => {
                        return Err(Failure::new(FailureKind::Foreign, "another has the record"));
                    }
                    Some((stored, _)) if *stored == record => None,
                    stored => Some(Observation::Record(record, stored.and_then(|it| it.1.clone()))),
                }
            }
            Request::ReportRecord(claim, standing) => (objects.records.get(&claim.record_key()))
                .filter(|(stored, status)| {
                    *stored.claim() == claim && status.as_ref() != Some(&standing)
                })
                .map(|(stored, _)| Observation::Record(stored.clone(), Some(standing))),
            Request::ReleaseRecord(claim) => objects
                .has_record(&claim)
                .then(|| Observation::Gone(View::Records, claim.record_key())),
            Request::Advertise(target, advert) => (objects.services.get(target.key()).cloned())
                .filter(|it| it.reference == target && it.advert != advert)
                .map(|mut service| {
                    service.advert = advert;
                    Observation::Service(service)
                }),
            Request::OpenGate(target, _) => (objects.pods.get(target.key()).cloned())
                .filter(|it| it.reference == target && it.gate_is_closed)
                .map(|mut pod| {
                    (pod.gate_is_closed, pod.gate_is_open) = (false, true);
                    pod.gate_message.clear();
                    Observation::Pod(pod)
                }),
            Request::ExplainGate(target, message) => (objects.pods.get(target.key()).cloned())
                .filter(|pod| pod.reference == target && pod.gate_is_closed)
                .map(|mut pod| {
                    pod.gate_message = message;
                    Observation::Pod(pod)
                }),
            Request::Publish(target, addresses) => (objects.services.get(target.key()).cloned())
                .filter(|service| service.reference == target)
                .map(|mut service| {
                    service.balancer_addresses = addresses;
                    Observation::Service(service)
                }),
            Request::Reserve(claim, period) => {
                let namespace = claim.service().namespace().unwrap().into();
                self.set_reservation(claim.group(), Some((namespace, self.now + period)));
                None
            }
            Request::DropReservation(name) => {
                if self.reservations.get(&name).is_some_and(|(_, until)| *until <= self.now) {
                    self.set_reservation(&name, None);
                }
                None
            }
            _ => None,
        };
        change.into_iter().for_each(|change| self.put(change));
        Ok(Reply::Done)
    }
}

fn controller(config: Config, limits: Limits, seed: u64) -> Controller {
    Controller::new(CLUSTER, config, limits, seed).with_reservations().with_gate_messages()
}

pub(super) fn claim_of(group: &Group) -> Claim {
    Claim::new(group.service().clone(), group.port(), group.name().clone())
}
