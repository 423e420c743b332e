//! A controller between a cluster and a load balancer, with safety checked at each request.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use keelwatch_core::endpoints::{
    Action, Config, Controller, Endpoint, Group, Health, Input, Limits, Membership, Observation,
    Opening, Output, Reply, Request, Services, View,
};
use keelwatch_core::syncer::Claim;
use keelwatch_core::{Failure, FailureKind, Instant, Key, Machine, Ticket};

use super::balancer::{Balancer, group_of};
use super::objects::{Objects, view_of};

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
    /// The load balancer.
    pub balancer: Balancer,
    /// The requests that have not been answered, each with its result once it has been performed.
    pub pending: Vec<Pending>,
    /// The views whose news is held back.
    pub stalled: BTreeSet<View>,
    /// Whether each change of members is compared with a simple calculation, which knows nothing of
    /// duplicates, families or odd spellings.
    pub checks_members: bool,
    /// All that the controllers have said.
    pub trace: Vec<Output>,
    /// Records that someone else has removed.
    pub(super) robbed: BTreeSet<Key>,
    news: BTreeMap<View, VecDeque<Observation>>,
    told: Objects,
    /// What a listing has shown to be fit for traffic.
    passed: BTreeSet<(Group, Endpoint)>,
    settings: (Config, Limits),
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
        let (now, objects, balancer, pending, stalled, trace, robbed, news, told, passed) =
            Default::default();
        let controller = Controller::new(CLUSTER, config.clone(), limits.clone(), seed);
        let settings = (config, limits);
        let mut world = Self {
            controller,
            now,
            objects,
            balancer,
            pending,
            stalled,
            checks_members: true,
            trace,
            robbed,
            news,
            told,
            passed,
            settings,
        };
        world.relist();
        world
    }

    /// Replaces the controller. What was under way is lost.
    pub fn restart(&mut self) {
        let (config, limits) = self.settings.clone();
        self.controller = Controller::new(CLUSTER, config, limits, self.trace.len() as u64);
        (self.pending, self.news, self.told) = Default::default();
        self.relist();
    }

    fn relist(&mut self) {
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
        self.controller.handle(self.now, Input::Saw(news));
        true
    }

    /// Takes every output.
    pub fn poll(&mut self) {
        while let Some(output) = self.controller.poll_output() {
            match &output {
                Output::Request(ticket, request) => {
                    self.assert_is_safe(request);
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
        self.controller.check_invariants().unwrap();
    }

    /// Answers the request at this position, performing it first unless that has been done.
    pub fn answer(&mut self, at: usize) -> Input {
        let Pending { ticket, request, result } = self.pending.remove(at);
        let result = result.unwrap_or_else(|| self.perform(&request));
        if let (Request::Inspect(group), Ok(Reply::Listing(listing))) = (request, &result) {
            let is_fit =
                |it| matches!(it, Membership::Attached(Health::Healthy | Health::Unchecked));
            let fit = listing.members().filter(|(.., membership)| is_fit(*membership));
            self.passed.extend(fit.map(|(_, endpoint, _)| (group.clone(), endpoint.clone())));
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
                self.wait_until(deadline);
            } else {
                return self.wait_until(end);
            }
        }
        panic!("the controller is in a loop, ending with {:?}", self.trace.last());
    }

    /// Lets time pass.
    pub fn wait_until(&mut self, then: Instant) {
        self.now = self.now.max(then);
        self.controller.handle_timeout(self.now);
        self.poll();
    }

    /// Does a request as a server without faults would.
    pub fn perform(&mut self, request: &Request) -> Result<Reply, Failure> {
        let objects = &self.objects;
        let change = match request.clone() {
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
                    pod.gate_is_closed = false;
                    Observation::Pod(pod)
                }),
            _ => None,
        };
        change.into_iter().for_each(|change| self.put(change));
        Ok(Reply::Done)
    }

    fn assert_is_safe(&self, request: &Request) {
        let told = &self.told;
        match request {
            Request::OpenGate(pod, Opening::Healthy(group) | Opening::Unchecked(group)) => {
                let addresses = &told.pods[pod.key()].addresses;
                let is_it = |(it, endpoint): &(Group, Endpoint)| {
                    it == group && addresses.contains(&endpoint.address())
                };
                assert!(self.passed.iter().any(is_it), "a gate opens without health");
            }
            Request::OpenGate(pod, _) => {
                let (labels, namespace) = (&told.pods[pod.key()].labels, pod.key().namespace());
                let selecting = told
                    .services
                    .iter()
                    .filter(|(key, it)| key.namespace() == namespace && it.selector == *labels);
                let mut asked = selecting.map(|(key, _)| told.asked(key));
                assert!(
                    asked.all(|it| it.is_some_and(|it| it.keys().all(|port| *port == 0))),
                    "a gate opens early"
                );
            }
            Request::ReleaseRecord(claim) => {
                let has_group = self
                    .balancer
                    .0
                    .values()
                    .any(|(group, _)| *group == Group::new(CLUSTER, claim.clone()));
                assert!(!has_group, "a record goes before its group");
            }
            _ => group_of(request)
                .into_iter()
                .for_each(|group| self.assert_call_is_safe(group, request)),
        }
    }

    fn assert_call_is_safe(&self, group: &Group, request: &Request) {
        let (claim, limits, told) = (claim_of(group), &self.settings.1, &self.told);
        let calls = Vec::from_iter(
            self.pending.iter().filter_map(|it| Some((group_of(&it.request)?, &it.request))),
        );
        assert!(calls.len() < limits.calls(), "too many calls at once");
        if matches!(request, Request::Delete(_)) {
            assert!(
                told.asked(claim.service()).is_some() && !told.wants(&claim),
                "a wanted group is deleted"
            );
            return assert!(
                calls.iter().all(|(other, _)| *other != group),
                "a group in use is deleted"
            );
        }
        assert!(
            self.objects.has_record(&claim) || self.robbed.contains(&claim.record_key()),
            "{request} has no record"
        );
        for (other, earlier) in calls.into_iter().filter(|(other, _)| other.name() == group.name())
        {
            let is_deletion = matches!(earlier, Request::Delete(_));
            assert!(
                is_deletion != (other == group),
                "a group has two writers: {earlier} and {request}"
            );
            if let (
                Request::Change { endpoints: these, .. },
                Request::Change { endpoints: those, .. },
            ) = (request, earlier)
            {
                assert!(
                    !these.iter().any(|it| those.contains(it)),
                    "an endpoint has two operations"
                );
            }
        }
        if let Request::Change { zone, action, endpoints, .. } = request {
            assert!(
                (1..=limits.batch()).contains(&BTreeSet::from_iter(endpoints).len()),
                "a bad batch"
            );
            assert!(limits.has_draining() || *action != Action::Drain, "it cannot drain");
            if self.checks_members && claim.port() != 0 && told.wants(&claim) {
                let wanted = told.endpoints(claim.service(), claim.port());
                for endpoint in endpoints {
                    let pod = wanted.get(&(zone.clone(), endpoint.clone()));
                    // A Pod that waits may have inherited the health of another.
                    let waits = pod.into_iter().flatten().any(|pod| told.pods[pod].gate_is_closed);
                    let is_renewal = waits && *action == Action::Detach;
                    assert!(
                        is_renewal || pod.is_some() == (*action == Action::Attach),
                        "{request} is wrong"
                    );
                }
            }
        }
    }
}

pub(super) fn claim_of(group: &Group) -> Claim {
    Claim::new(group.service().clone(), group.port(), group.name().clone())
}
