//! The example operator, on the real server and under the simulator.

#[path = "../../../examples/sites/operator.rs"]
#[allow(clippy::module_inception, unreachable_pub)]
mod operator;
mod real;
