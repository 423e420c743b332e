//! Small operators with one typical bug each. Given only a CRD and samples, the simulator must
//! catch every one, and pass their twins: the same operators without the bugs.

mod app;
mod install;
mod publish;
mod runtimes;
mod serve;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use keelwatch_sim::{FaultKind, Faults, Simulation};
use kube::{Api, CustomResourceExt};

use app::{App, AppSpec};
use runtimes::{Operator, Runtime, Variant};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    // In `runtimes`.
    ServiceNotWatched,
    AcceptsStaleLists,
    TrustsRelists,
    // In `serve`.
    TimestampAtEachRequeue,
    StatusTriggersItself,
    UnwrapsOptionalField,
    UnwrapsError,
    UnwrapsInSpawnedTask,
    FirstWriteProvesSecond,
    StatusByNameAlone,
    PhaseFromStaleCache,
    // In `install`.
    GenerationRecordedFirst,
    ErrorOnlyLogged,
    GeneratedName,
    InvalidName,
    TakesPredecessorsChild,
    // In `publish`.
    CleanupFailsIfGone,
    FinalizerRemovedFirst,
    CleanupWithoutFinalizer,
    FinalizersFromCache,
    ClearsAllFinalizers,
}

fn simulation(variant: Variant) -> Simulation {
    let sample = |name, title: &str, text: &str, port| {
        App::new(name, AppSpec { title: Some(title.into()), text: text.into(), port })
    };
    Simulation::new(move |env| variant.run(env.client()))
        .setup(async |env| {
            let definitions = Api::<CustomResourceDefinition>::all(env.client());
            definitions.create(&Default::default(), &App::crd()).await?;
            let mut public = Namespace::default();
            public.metadata.name = Some(publish::PUBLIC.into());
            Api::all(env.client()).create(&Default::default(), &public).await?;
            Ok(())
        })
        .sample(&sample("shop", "Shop", "Open all day", Some(8080)))
        .sample(&sample("notes", "Notes", "Nothing yet", None))
}

fn assert_caught(variant: Variant, checks: &[&str]) {
    let report = simulation(variant).search(0..100).expect("the bug is caught");
    println!("{variant:?}\n{report}");
    assert!(checks.contains(&report.check()), "it should have failed one of {checks:?}");
    // Or something other than the bug may be what failed.
    simulation(variant.twin()).run(report.seed()).expect("the twin passes that seed");
}

fn assert_passes(variant: Variant) {
    Simulation::assert_seeds_in_parallel(move || simulation(variant), 0..8);
}

macro_rules! caught_on_both_runtimes {
    ($($name:ident: $operator:ident, $bug:ident => $($check:literal)|+;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn is_caught_on_kube_rs() {
                let variant = Operator::$operator.on(Runtime::KubeRs).with(Bug::$bug);
                assert_caught(variant, &[$($check),+]);
            }

            #[test]
            fn is_caught_on_keelwatch() {
                let variant = Operator::$operator.on(Runtime::Keelwatch).with(Bug::$bug);
                assert_caught(variant, &[$($check),+]);
            }
        }
    )*};
}

caught_on_both_runtimes! {
    a_missing_watch: Serve, ServiceNotWatched => "drift";
    a_timestamp_at_each_requeue: Serve, TimestampAtEachRequeue => "quiet";
    a_status_that_triggers_itself: Serve, StatusTriggersItself => "hot loop";
    an_unwrapped_field: Serve, UnwrapsOptionalField => "panic";
    an_unwrapped_error: Serve, UnwrapsError => "panic";
    a_panic_in_a_spawned_task: Serve, UnwrapsInSpawnedTask => "panic";
    one_write_as_proof_of_another: Serve, FirstWriteProvesSecond => "end state";
    a_status_for_a_namesake: Serve, StatusByNameAlone => "namesake";
    a_generation_recorded_before_the_work: Install, GenerationRecordedFirst => "end state";
    an_error_that_is_only_logged: Install, ErrorOnlyLogged => "end state";
    a_generated_name_created_twice: Install, GeneratedName => "end state";
    a_write_that_can_never_succeed: Install, InvalidName => "refused";
    a_child_taken_from_a_predecessor: Install, TakesPredecessorsChild => "end state";
    a_cleanup_that_cannot_be_repeated: Publish, CleanupFailsIfGone => "deletion";
    a_finalizer_removed_before_cleanup: Publish, FinalizerRemovedFirst => "end state";
    a_cleanup_without_a_finalizer: Publish, CleanupWithoutFinalizer => "end state" | "churn";
    a_list_of_finalizers_from_the_cache: Publish, FinalizersFromCache => "lost update";
    a_cleanup_that_clears_all_finalizers: Publish, ClearsAllFinalizers => "lost update";
}

#[test]
fn a_phase_from_a_stale_cache_is_caught_on_kube_rs() {
    let variant = Operator::Serve.on(Runtime::KubeRs).with(Bug::PhaseFromStaleCache);
    assert_caught(variant, &["backwards"]);
}

#[test]
fn an_operator_that_never_starts_is_caught_on_both_runtimes() {
    for runtime in [Runtime::KubeRs, Runtime::Keelwatch] {
        let variant = Operator::Serve.on(runtime);
        let without_its_crd = Simulation::new(move |env| variant.run(env.client()));
        let report = without_its_crd.search(0..1).expect("it is caught");
        assert_eq!(report.message(), "the server refused every GET of apps");
    }
}

/// An object is not reconciled again until the cache shows what its last run wrote.
#[test]
fn a_phase_from_a_stale_cache_cannot_happen_on_keelwatch() {
    assert_passes(Operator::Serve.on(Runtime::Keelwatch).with(Bug::PhaseFromStaleCache));
}

/// In this schedule an app is changed and replaced while its watch stalls, and the news comes at once.
#[test]
fn undoing_a_write_for_a_change_that_came_during_it_is_not_going_backwards() {
    let replay = "20906:10,14,15:3,7,8,9".parse().unwrap();
    simulation(Operator::Serve.on(Runtime::Keelwatch)).replay(&replay).unwrap();
}

/// keelwatch has no such setting.
#[test]
fn a_cache_that_goes_back_in_time_is_caught_on_kube_rs() {
    let variant = Operator::Serve.on(Runtime::KubeRs).with(Bug::AcceptsStaleLists);
    assert_caught(variant, &["backwards", "churn"]);
}

/// keelwatch reconciles only once a relist is complete. This takes three kinds of fault at once,
/// which few seeds have by default.
#[test]
fn an_object_lost_in_a_relist_is_caught_on_kube_rs() {
    let kinds = [FaultKind::ShortPages, FaultKind::ExpiredHistory, FaultKind::SlowRequest];
    let variant = Operator::Install.on(Runtime::KubeRs).with(Bug::TrustsRelists);
    let report = simulation(variant).faults(Faults::only(kinds)).search(0..100).unwrap();
    assert!(report.to_string().contains("can miss a change when a relist is held up"), "{report}");
}

macro_rules! twins {
    ($($name:ident: $operator:ident;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn passes_on_kube_rs() {
                assert_passes(Operator::$operator.on(Runtime::KubeRs));
            }

            #[test]
            fn passes_on_keelwatch() {
                assert_passes(Operator::$operator.on(Runtime::Keelwatch));
            }

            #[test]
            fn passes_by_polling() {
                assert_passes(Operator::$operator.on(Runtime::Polling));
            }
        }
    )*};
}

twins! {
    the_twin_that_serves: Serve;
    the_twin_that_installs: Install;
    the_twin_that_publishes: Publish;
}
