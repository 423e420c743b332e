//! Watches of an etcd that compacts, fragments and disconnects, with decoders that answer in any
//! order and a consumer that takes its time.

mod consumer;
mod request;
mod settings;
mod store;
mod world;

use keelwatch_core::Failure;
use keelwatch_core::storage_watch::{Event, Output};

pub use store::Object;
use world::World;

/// One thing that happens. Numbers that pick something wrap around, so every value is valid.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Op {
    /// One revision changes the keys whose bits are set, in ways that the second number decides.
    Write(u8, u8),
    /// A key gets a value that cannot be decoded.
    Garble(u8),
    /// A key changes for a catch-up batch of revisions, and this many more. If asked, etcd
    /// compacts between two batches, exactly where the second begins.
    Burst(u8, bool),
    /// etcd compacts, at or near a revision that matters to the watch.
    Compact(u8),
    /// etcd makes its next response, and splits it after the changes whose bits are set.
    Serve(u8),
    /// etcd reports progress, as it was this many revisions ago.
    Progress(u8),
    /// The next reply arrives, if there is room for it.
    Deliver,
    /// The request fails in one of the passing ways, and its replies are lost.
    Fail(u8),
    /// The members whose bits are set lose their leader, and the others have one.
    Isolate(u8),
    /// An answer arrives to a request or decoding that is over.
    Late(u8),
    /// One value is decoded.
    Decode(u8),
    /// The consumer asks for an event.
    Poll,
    /// Everything gets one step further.
    Flow,
    /// This many tenths of a second pass.
    Wait(u8),
    /// The watch is drained, or else cancelled.
    Stop(bool),
}

/// Something that a watch gave out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// To its driver.
    Output(Output),
    /// To its consumer.
    Event(Result<Event<Object>, Failure>),
}

/// Runs `ops`, then lets everything through one member. A watch that ends is replaced by one with
/// other settings, all of which come from `seed`.
///
/// Each watch delivers exactly the events that the history calls for, and fails only with cause.
/// Those up to its cursor add up to the store at that revision, and its buffers stay in bounds.
/// At the end, a watch has caught up and is quiet.
pub fn run(seed: u64, ops: &[Op]) -> Vec<Step> {
    let mut world = World::new(seed);
    ops.iter().for_each(|&op| world.apply(op));
    world.converge()
}
