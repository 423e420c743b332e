//! An endpoints controller whose cluster changes while its views lag, its requests fail, its load
//! balancer drifts and it crashes.

pub mod objects;

mod balancer;
mod edits;
mod routing;
mod safety;
mod verdict;
mod world;

use std::time::Duration;

use keelwatch_core::endpoints::{
    Config, Health, Input, Limits, Membership, Observation, Outcome, Output, Request, View,
};
use keelwatch_core::{Failure, FailureKind, Machine};

use crate::watches::{failure, pick};
use balancer::group_of;
pub use balancer::{Balancer, Zones};
pub use world::{CLUSTER, Pending, World};

/// One thing that happens. Numbers that pick something wrap around, so every value is valid.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Op {
    /// One of the Services is set in one of the ways, or deleted.
    Service(u8, u8),
    /// The same for an Ingress.
    Ingress(u8, u8),
    /// One of the slices gets the Pods whose bits are set.
    Slice(u8, u8),
    /// One of the Pods is set in one of the ways, or deleted.
    Pod(u8, u8),
    /// The same for a node.
    Node(u8, u8),
    /// The oldest news of one of the views is passed on.
    Deliver(u8),
    /// The outputs are taken.
    Poll,
    /// One of the requests is performed in one of the ways, and not yet answered.
    Perform(u8, u8),
    /// One of the requests is answered.
    Answer(u8),
    /// Everything succeeds until nothing is left to do at once.
    Settle,
    /// The load balancer learns something of one of its members.
    Check(u8, u8),
    /// Someone else changes a group or a record.
    Tamper(u8, u8),
    /// An administrator releases one of the reserved names.
    Release(u8),
    /// An earlier answer comes again.
    Repeat(u8),
    /// This many half seconds pass.
    Wait(u8),
    /// The controller is replaced.
    Crash,
}

/// Runs `ops`, then lets everything succeed.
///
/// No group is touched without its record or by two writers, no endpoint has two operations, no
/// group that is known to be wanted is deleted, no gate opens early, and no reserved name changes
/// hands. Nothing unready is attached, and nothing that serves leaves before its replacement. At the end the load balancer
/// equals the calculation and nothing more is written. Once all Services are gone, so is the rest.
pub fn run(seed: u64, ops: &[Op]) -> Vec<Output> {
    let limits =
        Limits::default().with_batch(1 + seed as usize % 4).with_calls(1 + seed as usize % 7);
    let (config, limits) = (
        Config::default().balancer_addresses(["192.0.2.1"]),
        limits.with_node_checks(!seed.is_multiple_of(5)),
    );
    let mut world = World::new(config, limits.with_draining(!seed.is_multiple_of(3)), seed);
    (0..3).for_each(|number| world.put(edits::node(number, 0)));
    (0..8).for_each(|number| world.put(edits::pod(number, number)));
    let mut answers = Vec::new();
    ops.iter().for_each(|&op| apply(&mut world, &mut answers, op));

    world.run_for(Duration::from_secs(300), pass_checks);
    verdict::assert_converged(&world);
    let before = world.trace.len();
    world.run_for(Duration::from_secs(120), |_, _| true);
    verdict::assert_quiet(&world.trace[before..]);

    (0..3).for_each(|number| {
        world.put(Observation::Gone(View::Services, edits::service_key(number)))
    });
    world.run_for(Duration::from_secs(120), |_, _| true);
    assert!(world.objects.records.is_empty(), "{:?} has leaked", world.objects.records);
    world.wait_until(world.now + world::DAY);
    world.run_for(Duration::from_secs(120), |_, _| true);
    assert!(world.reservations.is_empty(), "{:?} has leaked", world.reservations);
    assert_eq!(
        (world.controller.status(world.now).services, world.controller.deadline()),
        (vec![], None)
    );
    verdict::assert_converged(&world);
    world.trace
}

fn pass_checks(_: &mut Pending, balancer: &mut Balancer) -> bool {
    let attached = balancer.memberships().filter(|it| matches!(it, Membership::Attached(_)));
    attached.for_each(|it| *it = Membership::Attached(Health::Healthy));
    true
}

fn apply(world: &mut World, answers: &mut Vec<Input>, op: Op) {
    match op {
        Op::Service(which, how) => world.put(edits::service(&world.objects, which, how)),
        Op::Ingress(which, how) => world.put(edits::ingress(which, how)),
        Op::Slice(which, pods) => world.put(edits::slice(which, pods)),
        Op::Pod(which, how) => world.put(edits::pod(which, how)),
        Op::Node(which, how) => world.put(edits::node(which, how)),
        Op::Deliver(view) => _ = world.deliver(View::ALL[usize::from(view) % View::ALL.len()]),
        Op::Poll => world.poll(),
        Op::Perform(which, how) => {
            if let Some(at) =
                pick(&world.pending, which).filter(|at| world.pending[*at].result.is_none())
            {
                world.pending[at].result =
                    Some(perform(world, &world.pending[at].request.clone(), how));
            }
        }
        Op::Answer(which) => answers.extend(pick(&world.pending, which).map(|at| world.answer(at))),
        Op::Settle => world.run_for(Duration::ZERO, |_, _| true),
        Op::Check(which, how) => {
            let mut memberships = Vec::from_iter(world.balancer.memberships());
            if let Some(at) = pick(&memberships, which) {
                let healths = [
                    Health::Healthy,
                    Health::Unhealthy,
                    Health::Unknown,
                    Health::Unchecked,
                    Health::Presumed,
                ];
                *memberships[at] = match *memberships[at] {
                    Membership::Attached(_) if how < 240 => {
                        Membership::Attached(healths[usize::from(how % 5)])
                    }
                    _ => Membership::Drained,
                };
            }
        }
        Op::Tamper(which, how) => edits::tamper(world, which, how),
        Op::Release(which) => {
            let names = Vec::from_iter(world.reservations.keys().cloned());
            pick(&names, which).into_iter().for_each(|at| world.release(&names[at]));
        }
        Op::Repeat(which) => {
            if let Some(at) = pick(answers, which) {
                world.controller.handle(world.now, answers[at].clone());
            }
        }
        Op::Wait(halves) => {
            world.wait_until(world.now + Duration::from_millis(500) * halves.into())
        }
        Op::Crash => {
            answers.clear();
            world.restart();
        }
    }
    world.controller.check_invariants().unwrap();
}

fn perform(
    world: &mut World,
    request: &Request,
    how: u8,
) -> Result<keelwatch_core::endpoints::Reply, Failure> {
    match how % 8 {
        0 => Err(failure()),
        1 => world.perform(request).and(Err(failure())),
        2 => Err(Failure::new(FailureKind::Rejected, "no")),
        3 | 4 if group_of(request).is_some() => {
            world.balancer.perform(request, |at| match (usize::from(how >> 3) + at) % 4 {
                0 => Some((Outcome::Failed(failure()), false)),
                1 => Some((Outcome::Unknown(failure()), how > 127)),
                _ => None,
            })
        }
        _ => world.perform(request),
    }
}
