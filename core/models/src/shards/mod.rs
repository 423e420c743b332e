//! Replicas that share buckets, over a network that delays, reorders and loses. Some of them have
//! other settings, and some elect a single leader instead.

mod server;
mod world;

use std::time::Duration;

use keelwatch_core::shards::{Config, Output};

pub use self::world::World;

const BUCKETS: u32 = 5;
const MAX_PROCESSES: usize = 5;

/// One thing that happens. Numbers that pick something wrap around, so every value is valid.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Op {
    /// A request reaches the server, however long ago its sender gave up on it.
    Apply(u8),
    /// An answer reaches its process.
    Deliver(u8),
    /// A process's watch brings its next event.
    Watch(u8),
    /// Everything that one process has under way gets through.
    Settle(u8),
    /// A request is reported as failed, though it may still reach the server.
    Fail(u8),
    /// This many fiftieths of a second pass, in which nothing gets through.
    Wait(u8),
    /// Up to 25 s pass, in which all but one process are well connected.
    RunWithout(u8, u8),
    /// A process begins some work in a bucket, if it may.
    Begin(u8, u8),
    /// A piece of work ends.
    End(u8),
    /// A process starts. One in eight has other settings, and one in eight wants to lead alone.
    Start(u8),
    /// A process is gone without a word.
    Crash(u8),
    /// A process shuts down.
    Leave(u8),
}

/// Runs `ops`, then lets everything through.
///
/// No two processes may ever work in one bucket, and none beside a leader or one with other
/// settings. At the end the replicas have fair shares and keep them, and no other Lease is left.
pub fn run(seed: u64, ops: &[Op]) -> Vec<(usize, Output)> {
    let (mut world, usual) = (World::new(seed), Config::default().buckets(BUCKETS));
    (0..2).for_each(|_| _ = world.start(usual.clone()));
    world.run_for(Duration::from_secs(seed % 2 * 5), &[]);
    ops.iter().for_each(|&op| apply(&mut world, op, &usual));

    world.keep_only(&usual);
    world.start(usual);
    world.run_for(Duration::from_secs(70), &[]);
    let holders = world.assert_settled(BUCKETS);
    let before = world.trace.len();
    world.run_for(Duration::from_secs(20), &[]);
    assert_eq!(world.assert_settled(BUCKETS), holders);
    let is_routine =
        |(_, output): &(_, Output)| matches!(output, Output::Read(..) | Output::Write(..));
    assert!(world.trace[before..].iter().all(is_routine), "it is not quiet");
    world.trace
}

fn apply(world: &mut World, op: Op, usual: &Config) {
    let ids = world.ids();
    let process = |which: u8| usize::from(which).checked_rem(ids.len()).map(|at| ids[at]);
    match op {
        Op::Apply(which) => world.serve(which.into()),
        Op::Deliver(which) => world.deliver(which.into()),
        Op::Fail(which) => world.fail(which.into()),
        Op::End(which) => world.end_work(which.into()),
        Op::Wait(fiftieths) => world.run_for(Duration::from_millis(20) * fiftieths.into(), &ids),
        Op::RunWithout(which, tenths) => {
            world.run_for(Duration::from_millis(100) * tenths.into(), process(which).as_slice());
        }
        Op::Watch(which) => process(which).into_iter().for_each(|id| _ = world.watch(id)),
        Op::Settle(which) => process(which).into_iter().for_each(|id| _ = world.settle(id)),
        Op::Begin(which, bucket) => {
            process(which)
                .into_iter()
                .for_each(|id| _ = world.begin_work(id, u32::from(bucket) % BUCKETS));
        }
        Op::Crash(which) => process(which).into_iter().for_each(|id| world.crash(id)),
        Op::Leave(which) => process(which).into_iter().for_each(|id| world.leave(id)),
        Op::Start(_) if ids.len() == MAX_PROCESSES => {}
        Op::Start(sort) => match sort % 8 {
            0 => _ = world.start(usual.clone().buckets(BUCKETS + 2)),
            1 => _ = world.start_leader(),
            _ => _ = world.start(usual.clone()),
        },
    }
}
