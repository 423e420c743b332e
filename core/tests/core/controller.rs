//! When a controller says that it is still waiting. Its work is checked against a model.

use keelwatch_core::controller::{CacheId, CacheState, Controller, Input, Output, Role};
use keelwatch_core::informer::Change;
use keelwatch_core::queue::Config;
use keelwatch_core::{Instant, Machine};
use keelwatch_models::Thing;

use crate::support::{SECOND, outputs};

fn at(seconds: u32) -> Instant {
    Instant::ORIGIN + seconds * SECOND
}

fn sharded() -> (Controller<Thing>, CacheId) {
    let mut controller = Controller::new(Config::default(), 1).with_buckets();
    let cache = controller.add_cache(Role::Primary, false);
    controller.handle(at(0), Input::Primary(Change::Synced));
    (controller, cache)
}

fn complains_at(controller: &mut Controller<Thing>, seconds: u32) -> bool {
    controller.handle_timeout(at(seconds));
    outputs(controller).iter().any(|output| matches!(output, Output::StillWaiting))
}

#[test]
fn it_complains_every_thirty_seconds_until_its_caches_have_synced() {
    let (mut controller, cache) = sharded();
    let complaints = [29, 30, 59, 60].map(|second| complains_at(&mut controller, second));
    assert_eq!(complaints, [false, true, false, true]);
    controller.handle(at(61), Input::Cache(cache, CacheState::Ready));
    assert!(!complains_at(&mut controller, 200));
}

#[test]
fn it_complains_of_catching_up_only_after_thirty_seconds_of_that() {
    let (mut controller, cache) = sharded();
    controller.handle(at(0), Input::Cache(cache, CacheState::Ready));
    controller.handle(at(0), Input::Opened(0, 1));
    for output in outputs(&mut controller) {
        if let Output::CatchUp(asked) = output {
            controller.handle(at(1), Input::CaughtUp(asked));
        }
    }
    controller.handle(at(29), Input::Opened(1, 2));
    assert!(!complains_at(&mut controller, 30));
    controller.handle(at(58), Input::Opened(2, 3));
    assert!(complains_at(&mut controller, 59));
}
