//! How many fault schedules of the example operator one core runs in a second.
//!
//! ```sh
//! cargo bench -p keelwatch-kube --bench schedules
//! ```

#[path = "../examples/sites/operator.rs"]
mod operator;
#[path = "../examples/sites/simulation.rs"]
mod simulation;

use std::time::Instant;

const SEEDS: u64 = 1000;

fn main() {
    let simulation = simulation::simulation(simulation::run_operator);
    let (began, mut requests, mut faults, mut minutes) = (Instant::now(), 0, 0, 0.0);
    for seed in 0..SEEDS {
        let run = simulation.run(seed).unwrap_or_else(|failure| panic!("{failure}"));
        requests += run.requests();
        faults += run.faults();
        minutes += run.simulated().as_secs_f64() / 60.0;
    }
    let schedules = SEEDS as f64;
    println!(
        "{:.0} schedules a second, averaging {:.0} of the controller's requests, {:.1} faults and {:.1} minutes",
        schedules / began.elapsed().as_secs_f64(),
        requests as f64 / schedules,
        faults as f64 / schedules,
        minutes / schedules,
    );
}
