//! Ports coming and going, with records, workers and collections that fail.

mod lifecycles;
mod reports;
mod timing;

use std::time::Duration;

use keelwatch_core::syncer::{
    Claim, Config, GroupName, Input, Manager, Mode, Output, Port, PortMap, Reach, Record, State,
    Worker,
};
use keelwatch_core::{Failure, FailureKind, Instant, Key, Machine, Ticket};

use crate::support::{NOTHING, failure, texts};

fn service(name: &str) -> Key {
    let (namespace, name) = name.split_once('/').unwrap_or(("n", name));
    Key::namespaced(namespace, name)
}

fn port(group: &str) -> Port {
    Port::new(group.parse().unwrap())
}

fn ports(groups: &[(u16, &str)]) -> PortMap {
    groups.iter().map(|(number, group)| (*number, port(group))).collect()
}

fn claim(owner: &str, number: u16, group: &str) -> Claim {
    Claim::new(service(owner), number, group.parse().unwrap())
}

struct Rig {
    manager: Manager,
    now: Instant,
    /// Such as `start a web`.
    pending: Vec<(String, Ticket)>,
    workers: Vec<Worker>,
}

impl Rig {
    fn with(config: Config) -> Self {
        let (now, pending, workers) = Default::default();
        Self { manager: Manager::new(config, 1), now, pending, workers }
    }

    /// With a complete view, in which these Services' ports run and their records have been seen.
    fn running(services: &[(&str, &[(u16, &str)])]) -> Self {
        let mut rig = Self::with(Config::default());
        rig.manager.set_complete(rig.now, true);
        for (name, groups) in services {
            rig.want(name, groups);
            for (number, group) in *groups {
                rig.manager.see_record(rig.now, Record::new(claim(name, *number, group), "uid"));
            }
        }
        rig.obey();
        rig
    }

    fn want(&mut self, name: &str, groups: &[(u16, &str)]) {
        self.manager.ensure(self.now, &service(name), "uid", ports(groups));
    }

    fn asks(&mut self) -> Vec<String> {
        let mut asked = Vec::new();
        while let Some(output) = self.manager.poll_output() {
            let (verb, ticket, claim) = match output {
                Output::EnsureRecord(ticket, record) => ("record", ticket, record.claim().clone()),
                Output::Start(ticket, worker) => {
                    self.workers.push(worker.clone());
                    ("start", ticket, worker.claim().clone())
                }
                Output::Stop(ticket, worker) => ("stop", ticket, worker.claim().clone()),
                Output::Collect(ticket, claim) => ("collect", ticket, claim),
                Output::ReleaseRecord(ticket, claim) => ("release", ticket, claim),
                Output::Cancel(ticket) => {
                    let cancelled = self.pending.extract_if(.., |(_, it)| *it == ticket);
                    asked.extend(cancelled.map(|(request, _)| format!("cancel {request}")));
                    continue;
                }
                _ => continue,
            };
            asked.push(format!("{verb} {} {}", claim.service().name(), claim.group()));
            self.pending.push((asked.last().unwrap().clone(), ticket));
        }
        self.manager.check_invariants().unwrap();
        asked
    }

    /// Answers a request, and returns those that follow.
    fn answer(&mut self, request: &str, result: Result<(), Failure>) -> Vec<String> {
        let at = self.pending.iter().position(|(it, _)| it == request).expect(request);
        self.manager.handle(self.now, Input::Done(self.pending.remove(at).1, result));
        self.asks()
    }

    fn fail(&mut self, request: &str) -> Vec<String> {
        self.answer(request, Err(failure(FailureKind::Server)))
    }

    /// Lets every request succeed, and returns them.
    fn obey(&mut self) -> Vec<String> {
        let mut done = Vec::new();
        self.asks();
        while let Some((request, _)) = self.pending.first().cloned() {
            self.answer(&request, Ok(()));
            done.push(request);
        }
        done
    }

    fn wait(&mut self) -> Vec<String> {
        self.now = self.manager.deadline().expect("something is due");
        self.manager.handle_timeout(self.now);
        self.asks()
    }

    /// Successes, errors and pending ports.
    fn counts(&self, name: &str) -> [usize; 3] {
        let report = self.manager.status(&service(name));
        [report.successes, report.errors, report.pending]
    }

    fn troubles(&self, name: &str) -> Vec<String> {
        texts(&self.manager.status(&service(name)).troubles)
    }
}
