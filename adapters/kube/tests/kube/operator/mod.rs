//! The example operator, on the real server and under the simulator.

#[path = "../../../examples/comparison/contenders.rs"]
mod contenders;
#[allow(clippy::module_inception)]
#[path = "../../../examples/sites/operator.rs"]
mod operator;
#[path = "../../../examples/sites/simulation.rs"]
mod simulation;
#[path = "../../../examples/sites/sweeper.rs"]
mod sweeper;

mod planted_bugs;
mod real;
mod relist;
mod sharded;
mod simulated;
