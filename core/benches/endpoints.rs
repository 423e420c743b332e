//! What one endpoint change costs the controller, among few Services and among many.
//!
//! Pods are in slices of up to a hundred. A change replaces one Pod of one Service, and is timed from
//! the news of it until the attach and the detach have been answered and nothing is left to do.

use std::hint::black_box;

use keelwatch_core::endpoints::{
    Config, Controller, Input, Limits, Observation, Outcome, Output, Reply, Request, View,
};
use keelwatch_core::{Instant, Machine};
use keelwatch_models::endpoints::objects::{key, node, pod, service, slice};

const NODES: u32 = 30;
const SLICE: u32 = 100;
const ROUNDS: usize = 7;

struct Cluster {
    controller: Controller,
    /// The Pods of the first slice of each Service, oldest first.
    slices: Vec<Vec<u32>>,
    next_pod: u32,
}

fn slice_of(service: usize, number: usize, pods: &[u32]) -> Observation {
    Observation::Slice(slice(
        &format!("s{service}-{number}"),
        &format!("s{service}"),
        pods.to_vec(),
    ))
}

impl Cluster {
    fn new(services: u32, pods_each: u32) -> Self {
        let controller = Controller::new("bench", Config::default(), Limits::default(), 1);
        let mut cluster = Self { controller, slices: Vec::new(), next_pod: services * pods_each };
        let zone = |number| ["x", "y", "z"][number as usize % 3];
        let mut news = Vec::from_iter((0..NODES).map(|it| Observation::Node(node(it, zone(it)))));
        let pods = Vec::from_iter(0..cluster.next_pod);
        news.extend(pods.iter().map(|it| Observation::Pod(pod(*it, it % NODES))));
        for (number, pods) in pods.chunks(pods_each as usize).enumerate() {
            news.push(Observation::Service(service(&format!("s{number}"), &[(80, "")])));
            let slices = pods.chunks(SLICE as usize);
            cluster.slices.extend(slices.clone().next().map(Vec::from));
            news.extend(slices.enumerate().map(|(at, pods)| slice_of(number, at, pods)));
        }
        news.extend(View::ALL.iter().copied().map(Observation::Synced));
        assert_eq!(cluster.tell(news), pods.len());
        cluster
    }

    /// Returns how many endpoints were attached or detached.
    fn tell(&mut self, news: impl IntoIterator<Item = Observation>) -> usize {
        news.into_iter().for_each(|it| self.controller.handle(Instant::ORIGIN, Input::Saw(it)));
        let mut changed = 0;
        while let Some(Output::Request(ticket, request)) = self.controller.poll_output() {
            let reply = match black_box(request) {
                Request::Inspect(_) => Reply::Listing(Default::default()),
                Request::Change { endpoints, .. } => {
                    changed += endpoints.len();
                    Reply::Outcomes(vec![Outcome::Done; endpoints.len()])
                }
                _ => Reply::Done,
            };
            self.controller.handle(Instant::ORIGIN, Input::Answered(ticket, Ok(reply)));
        }
        changed
    }

    /// Microseconds per change, over all Services in a scattered order.
    fn time(&mut self, changes: u32) -> f64 {
        let news = Vec::from_iter((0..changes).map(|_| {
            self.next_pod += 1;
            let (new, number) = (self.next_pod, self.next_pod as usize * 7919 % self.slices.len());
            let old = self.slices[number].remove(0);
            self.slices[number].push(new);
            [
                Observation::Pod(pod(new, new % NODES)),
                slice_of(number, 0, &self.slices[number]),
                Observation::Gone(View::Pods, key(&format!("p{old}"))),
            ]
        }));
        let began = std::time::Instant::now();
        news.into_iter().for_each(|news| assert_eq!(self.tell(news), 2));
        began.elapsed().as_secs_f64() * 1e6 / f64::from(changes)
    }
}

fn main() {
    let sizes = [(100, 10), (10_000, 10), (1, 10_000)];
    let mut cases = sizes.map(|(services, pods)| (Cluster::new(services, pods), Vec::new()));
    for _ in 0..ROUNDS {
        for ((cluster, times), (_, pods)) in cases.iter_mut().zip(sizes) {
            times.push(cluster.time(200_000 / pods));
        }
    }
    for ((_, mut times), (services, pods)) in cases.into_iter().zip(sizes) {
        times.sort_by(f64::total_cmp);
        let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|at| times[at]);
        println!(
            "{services} Services of {pods} Pods: {median:.0} µs a change ({least:.0} to {most:.0})"
        );
    }
}
