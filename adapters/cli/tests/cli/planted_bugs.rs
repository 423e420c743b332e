//! Each check of the demo catches a controller with a bug.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use keelwatch_kube::registrar::{Held, Sink, Write, async_trait};
use keelwatch_kube::{Errors, Failure};
use keelwatch_sim::{Admission, Env, Refusal};
use keelwatch_testbed::Admin;
use keelwatch_tokio::endpoints::{
    Endpoint, Group, GroupBackend, Listing, MemoryBackend, Outcome, Zone,
};
use serde_json::json;

use crate::demo::act::{Account, Act, perform_with};
use crate::demo::endpoints::PortChange;
use crate::demo::hub::Distribution;
use crate::demo::mirror::{Purge, Store};
use crate::demo::{ACTS, Arguments, Performer, hunt, run};

#[track_caller]
fn assert_caught(buggy: Performer, check: &str, message: &str) {
    let (screen, verdict) = run(&Arguments { seed: 5, seeds: None }, &[buggy], false);
    let error = verdict.unwrap_err();
    assert!(error.contains(&format!("failed the check \"{check}\"")), "{error}");
    assert!(error.contains(message) && error.ends_with("keelwatch demo --seed 5"), "{error}");
    assert!(screen.contains("FAILED") && !screen.contains("passed"), "{screen}");
}

enum BadSink {
    NeverPurges(Arc<Store>),
    PurgesEverything(Arc<Store>),
    HidesWhatItHolds(Arc<Store>),
}

#[async_trait]
impl Sink for BadSink {
    async fn write(&self, writes: &[Write]) -> Result<(), Errors<usize>> {
        let stores = Vec::from_iter(writes.iter().filter(|it| it.object().is_some()).cloned());
        match self {
            Self::NeverPurges(store) => store.write(&stores).await,
            Self::PurgesEverything(store) if stores.len() < writes.len() => {
                store.inventory().await?.into_iter().for_each(|held| store.set(held, None));
                Ok(())
            }
            Self::PurgesEverything(store) | Self::HidesWhatItHolds(store) => {
                store.write(writes).await
            }
        }
    }

    async fn inventory(&self) -> Result<Vec<Held>, Failure> {
        match self {
            Self::NeverPurges(store) | Self::PurgesEverything(store) => store.inventory().await,
            Self::HidesWhatItHolds(_) => Ok(Vec::new()),
        }
    }
}

fn mirror_to(sink: fn(Arc<Store>) -> BadSink, seed: u64) -> Account {
    perform_with(seed, async move |act: &Purge, env| {
        act.mirror_to(sink(act.store.clone()), env).await
    })
}

#[test]
fn a_mirror_that_never_purges_is_caught_and_no_purge_is_told() {
    let buggy = |seed| mirror_to(BadSink::NeverPurges, seed);
    assert_caught(buggy, Purge::GOAL, "Secret default/payments");
    let (screen, _) = run(&Arguments { seed: 5, seeds: None }, &[buggy], false);
    assert!(screen.contains("holds 2 ConfigMaps") && !screen.contains("purged"), "{screen}");
}

#[test]
fn a_mirror_that_purges_every_kind_is_caught() {
    assert_caught(|seed| mirror_to(BadSink::PurgesEverything, seed), Purge::SAFETY, "ConfigMap");
}

#[test]
fn many_seeds_find_a_bug_that_takes_a_crash_and_name_the_first_that_does() {
    let acts: [Performer; 1] = [|seed| mirror_to(BadSink::HidesWhatItHolds, seed)];
    let found = run(&Arguments { seed: 1, seeds: NonZeroU64::new(1000) }, &acts, false);
    let error = found.1.clone().unwrap_err();
    let seed = error.rsplit_once("keelwatch demo --seed ").unwrap().1.parse().unwrap();
    assert!(seed > 1 && found.0.contains("mirror crashes"), "{found:?}");
    assert_eq!(run(&Arguments { seed, seeds: None }, &acts, false), found);
    assert_eq!(
        run(&Arguments { seed: 1, seeds: NonZeroU64::new(seed - 1) }, &acts, false).1,
        Ok(())
    );
    assert_eq!(run(&Arguments { seed, seeds: None }, &ACTS[..1], false).1, Ok(()));
}

/// Says that it has done one sort of call, and does not do it.
struct Skipping(&'static str, Arc<MemoryBackend>);

#[async_trait]
impl GroupBackend for Skipping {
    async fn inspect(&self, group: &Group) -> Result<Listing, Failure> {
        self.1.inspect(group).await
    }

    async fn create(&self, group: &Group, zone: &Zone) -> Result<(), Failure> {
        self.1.create(group, zone).await
    }

    async fn attach(
        &self,
        group: &Group,
        zone: &Zone,
        all: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.1.attach(group, zone, if self.0 == "attach" { &[] } else { all }).await?;
        Ok(vec![Outcome::Done; all.len()])
    }

    async fn detach(
        &self,
        group: &Group,
        zone: &Zone,
        all: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.1.detach(group, zone, all).await
    }

    async fn delete(&self, group: &Group) -> Result<(), Errors<Zone>> {
        if self.0 == "delete" { Ok(()) } else { self.1.delete(group).await }
    }
}

fn skip(call: &'static str, seed: u64) -> Account {
    perform_with(seed, async move |act: &PortChange, env| {
        act.keep(Skipping(call, act.groups.clone()), env).await
    })
}

#[test]
fn a_leaked_group_is_caught() {
    assert_caught(|seed| skip("delete", seed), PortChange::SAFETY, "has no record");
}

#[test]
fn a_group_that_stays_empty_is_caught() {
    assert_caught(|seed| skip("attach", seed), PortChange::GOAL, "from port 80 to nothing");
}

#[test]
fn a_hub_that_takes_its_finalizer_off_early_is_caught() {
    let buggy = |seed| {
        perform_with(seed, async |act: &Distribution, env: Env| {
            let admin = Admin::new(env.cluster().client());
            let unguard = async {
                let group = "networking.fleet.azure.com";
                while env.cluster().list_json(group, "endpointsliceimports").is_empty() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                let export = "namespaces/fleet-member-east/endpointsliceexports/cart";
                let patch = json!({ "metadata": { "finalizers": null } });
                admin.patch(&format!("/apis/{group}/v1alpha1/{export}"), patch).await;
            };
            join(act.control(env.clone()), unguard).await;
        })
    };
    assert_caught(buggy, Distribution::SAFETY, "no finalizer guards");
}

#[test]
fn a_hub_that_copies_badly_is_caught() {
    fn lose_endpoints(write: &mut Admission<'_>) -> Result<(), Refusal> {
        let is_copy = write.kind() == "EndpointSliceImport";
        if let Some(copy) = write.object_mut().filter(|_| is_copy) {
            copy["spec"]["endpoints"] = json!([]);
        }
        Ok(())
    }
    let buggy = |seed| {
        perform_with(seed, async |act: &Distribution, env: Env| {
            env.cluster().admit(lose_endpoints);
            act.control(env).await
        })
    };
    assert_caught(buggy, Distribution::GOAL, r#""endpoints":[]"#);
}

#[test]
fn a_controller_that_never_rests_is_caught() {
    let buggy = |seed| {
        perform_with(seed, async |act: &Distribution, env: Env| {
            let admin = Admin::new(env.cluster().client());
            let fidget = async {
                loop {
                    let now = env
                        .now()
                        .duration_since(std::time::UNIX_EPOCH)
                        .unwrap()
                        .as_secs()
                        .to_string();
                    admin.label("/api/v1/namespaces/default", "seen", &now).await;
                    tokio::time::sleep(Duration::from_secs(20)).await;
                }
            };
            join(act.control(env.clone()), fidget).await;
        })
    };
    assert_caught(buggy, "quiet", "Namespace default");
}

#[test]
fn the_last_act_finds_its_bug_from_any_seed() {
    for seed in [2, 1000, u64::MAX] {
        let screen = hunt::run(seed, false).unwrap();
        assert!(screen.matches("created with UID").count() >= 2, "{screen}");
    }
}
