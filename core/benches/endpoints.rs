//! What one endpoint change costs the controller, among few Services and among many.
//!
//! Each Service has ten Pods in one slice. A change replaces one Pod of one Service, and is timed from
//! the news of it until the attach and the detach have been answered and nothing is left to do.

use std::hint::black_box;

use keelwatch_core::endpoints::{
    Config, Controller, Input, Limits, Observation, Outcome, Output, Reply, Request, View,
};
use keelwatch_core::{Instant, Machine};
use keelwatch_models::endpoints::objects::{key, node, pod, service, slice};

const PODS: u32 = 10;
const NODES: u32 = 30;
const CHANGES: u32 = 20_000;
const ROUNDS: usize = 7;

struct Cluster {
    controller: Controller,
    /// The Pods of each Service, oldest first.
    pods: Vec<Vec<u32>>,
    changes: u32,
}

impl Cluster {
    fn new(services: u32) -> Self {
        let controller = Controller::new("bench", Config::default(), Limits::default(), 1);
        let pods =
            Vec::from_iter((0..services).map(|it| Vec::from_iter(it * PODS..(it + 1) * PODS)));
        let mut news = Vec::from_iter(
            (0..NODES).map(|it| Observation::Node(node(it, ["x", "y", "z"][it as usize % 3]))),
        );
        for (number, pods) in pods.iter().enumerate() {
            let name = format!("s{number}");
            news.push(Observation::Service(service(&name, &[(80, "")])));
            news.push(Observation::Slice(slice(&name, &name, pods.clone())));
            news.extend(pods.iter().map(|it| Observation::Pod(pod(*it, it % NODES))));
        }
        let mut cluster = Self { controller, pods, changes: 0 };
        let attached = cluster
            .tell(news.into_iter().chain(View::ALL.iter().copied().map(Observation::Synced)));
        assert_eq!(attached, (services * PODS) as usize);
        cluster
    }

    /// Returns how many endpoints were attached or detached.
    fn tell(&mut self, news: impl IntoIterator<Item = Observation>) -> usize {
        news.into_iter().for_each(|it| self.controller.handle(Instant::ORIGIN, Input::Saw(it)));
        let mut changed = 0;
        while let Some(Output::Request(ticket, request)) = self.controller.poll_output() {
            let reply = match black_box(request) {
                Request::Inspect(_) => Reply::Listing(Default::default()),
                Request::Change(.., endpoints) => {
                    changed += endpoints.len();
                    Reply::Outcomes(vec![Outcome::Done; endpoints.len()])
                }
                _ => Reply::Done,
            };
            self.controller.handle(Instant::ORIGIN, Input::Answered(ticket, Ok(reply)));
        }
        changed
    }

    /// Microseconds per change, over Services picked at a stride among the first `among`.
    fn time_changes(&mut self, among: usize) -> f64 {
        let changes = Vec::from_iter((0..CHANGES).map(|_| {
            self.changes += 1;
            let number = self.changes as usize * 7919 % among;
            let (name, new) = (format!("s{number}"), self.pods.len() as u32 * PODS + self.changes);
            let old = self.pods[number].remove(0);
            self.pods[number].push(new);
            [
                Observation::Pod(pod(new, new % NODES)),
                Observation::Slice(slice(&name, &name, self.pods[number].clone())),
                Observation::Gone(View::Pods, key(&format!("p{old}"))),
            ]
        }));
        let began = std::time::Instant::now();
        changes.into_iter().for_each(|news| assert_eq!(self.tell(news), 2));
        began.elapsed().as_secs_f64() * 1e6 / f64::from(CHANGES)
    }
}

fn main() {
    let mut clusters = [Cluster::new(100), Cluster::new(10_000)];
    let cases = [(0, 100), (1, 100), (1, 10_000)];
    let mut times = cases.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((cluster, among), times) in cases.into_iter().zip(&mut times) {
            times.push(clusters[cluster].time_changes(among));
        }
    }
    for ((cluster, among), mut times) in cases.into_iter().zip(times) {
        times.sort_by(f64::total_cmp);
        let (services, [least, median, most]) =
            (clusters[cluster].pods.len(), [0, ROUNDS / 2, ROUNDS - 1].map(|at| times[at]));
        println!(
            "{services:>6} Services, {among:>6} changing: {median:.1} µs per change ({least:.1} to {most:.1})"
        );
    }
}
