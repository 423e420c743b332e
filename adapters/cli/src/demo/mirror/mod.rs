//! A kind is wanted, dangles and is purged.

mod store;
mod watches;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keelwatch_controllers::mirror::{Mirror, crds};
use keelwatch_kube::registrar::{Held, InformerWatches, Sink, State, Status};
use keelwatch_kube::{Gvk, Key};
use keelwatch_sim::{Cluster, Env};
use serde_json::{Value, json};

use super::act::{Act, connect};
use super::journal::Journal;
use super::user::{Edit, items, object, text};
use super::words::list;
pub(crate) use store::Store;
use watches::{Running, stubborn};

pub(crate) struct Purge {
    journal: Journal,
    pub(crate) store: Arc<Store>,
    running: Running,
}

impl Act for Purge {
    const COMMAND: &str = "mirror";
    const PURPOSE: &str = "copies the kinds that a SyncSet asks for into a store";
    const SAFETY: &str = "no object is purged while its kind is wanted";
    const GOAL: &str = "the store and the watches are those of the wanted kinds";

    fn new(journal: Journal) -> Self {
        Self { store: Arc::new(Store::new(journal.clone())), journal, running: Running::default() }
    }

    fn setting() -> Vec<Edit> {
        let objects = [
            labelled("ConfigMap", "default/prices", "1"),
            labelled("ConfigMap", "default/theme", "1"),
            labelled("Secret", "default/database", "1"),
            labelled("Secret", "default/payments", "1"),
        ];
        crds().iter().map(|crd| json!(crd)).chain(objects).map(Edit::Create).collect()
    }

    fn steps() -> Vec<Vec<Edit>> {
        vec![
            vec![Edit::Create(sync_set(&["ConfigMap", "Secret"]))],
            vec![
                Edit::Merge(sync_set(&["ConfigMap"])),
                // One of these changes must reach the store, and the other must not stay in it.
                Edit::Merge(labelled("ConfigMap", "default/prices", "2")),
                Edit::Merge(labelled("Secret", "default/database", "2")),
            ],
        ]
    }

    async fn control(&self, env: Env) {
        self.mirror_to(self.store.clone(), env).await;
    }

    fn observe(&self, cluster: &Cluster) {
        let wanted = wanted_kinds(cluster);
        if !wanted.is_empty() {
            self.journal.note("cluster", "source", format!("a SyncSet asks for {}", list(wanted)));
        }
    }

    /// No step wants a kind again, so a removal of what is wanted now was wrong when it was made.
    fn is_safe(&self, cluster: &Cluster) -> Result<(), String> {
        let wanted = wanted_kinds(cluster);
        match self
            .store
            .keeper
            .removed
            .lock()
            .iter()
            .find(|held| wanted.contains(held.kind().kind()))
        {
            Some(held) => Err(format!("{} {} was purged", held.kind().kind(), held.key())),
            None => Ok(()),
        }
    }

    fn is_done(&self, cluster: &Cluster) -> Result<(), String> {
        let kinds = wanted_kinds(cluster);
        let (held, wanted) = (self.store.objects.lock().clone(), versions_of(&kinds, cluster));
        if held != wanted {
            return Err(format!("the store holds {}, not {}", describe(&held), describe(&wanted)));
        }
        let watched =
            Vec::from_iter(self.running.lock().iter().map(|it| it.kind().kind().to_owned()));
        if !watched.iter().eq(&kinds) {
            return Err(format!("it watches {}, not {}", list(watched), list(kinds)));
        }
        Ok(())
    }
}

impl Purge {
    pub(crate) async fn mirror_to(&self, sink: impl Sink, env: Env) {
        let (informers, discovery) = connect(&env);
        let watches = InformerWatches::new(&informers, &discovery);
        let refusals = 1 + env.random_below(3);
        let watches = stubborn(watches, refusals, self.running.clone(), self.journal.clone());
        let mirror = Mirror::builder(&informers, &discovery)
            .seed(env.seed())
            .start_with(watches, sink)
            .expect("the settings are valid");
        let mut dangled = BTreeSet::new();
        self.journal.keep_looking(|| self.note(&mirror.status(), &mut dangled)).await;
    }

    /// `dangled` has the kinds that this process has reported as dangling.
    fn note(&self, status: &Status, dangled: &mut BTreeSet<Gvk>) {
        let note = |topic, text| self.journal.note(Self::COMMAND, topic, text);
        let kinds = &status.watch_set.kinds;
        let wanted = Vec::from_iter(kinds.iter().filter(|it| !it.sources.is_empty()));
        if !wanted.is_empty() && !self.journal.has_noted("wanted") {
            let names = list(wanted.iter().map(|it| it.kind.kind()));
            note("wanted", format!("wants {names}, and starts a watch of each"));
        }
        // A stop that is merely under way dangles too, so only one that has failed is news.
        for it in kinds.iter().filter(|it| it.state == State::Dangling && it.failure.is_some()) {
            let kind = it.kind.kind();
            note(
                "dangling",
                format!("drops {kind}, but its watch will not stop: it dangles, ignored"),
            );
            dangled.insert(it.kind.clone());
        }
        let dangles =
            |kind: &Gvk| kinds.iter().any(|it| it.kind == *kind && it.state == State::Dangling);
        for kind in dangled.extract_if(.., |kind| !dangles(kind)) {
            note("stopped", format!("tries again, and the watch of {} stops", kind.kind()));
        }
    }
}

fn labelled(kind: &str, place: &str, edition: &str) -> Value {
    object("v1", kind, place, json!({ "metadata": { "labels": { "edition": edition } } }))
}

fn sync_set(kinds: &[&str]) -> Value {
    let kinds = kinds.iter().map(|kind| json!({ "group": "", "version": "v1", "kind": kind }));
    let rest = json!({ "spec": { "gvks": Value::from_iter(kinds) } });
    object("syncset.gatekeeper.sh/v1alpha1", "SyncSet", "policy", rest)
}

fn wanted_kinds(cluster: &Cluster) -> BTreeSet<String> {
    let sources = cluster.list_json("syncset.gatekeeper.sh", "syncsets");
    let entries = sources.iter().flat_map(|source| items(source, "/spec/gvks"));
    entries.map(|entry| text(entry, "/kind").into()).collect()
}

fn versions_of(kinds: &BTreeSet<String>, cluster: &Cluster) -> BTreeMap<Held, String> {
    let mut versions = BTreeMap::new();
    for kind in kinds {
        for it in cluster.list_json("", &format!("{}s", kind.to_lowercase())) {
            let key =
                Key::namespaced(text(&it, "/metadata/namespace"), text(&it, "/metadata/name"));
            let held = Held::new(Gvk::new("", "v1", kind.as_str()), key);
            versions.insert(held, text(&it, "/metadata/resourceVersion").into());
        }
    }
    versions
}

fn describe(versions: &BTreeMap<Held, String>) -> String {
    list(
        versions
            .iter()
            .map(|(it, version)| format!("{} {} @{version}", it.kind().kind(), it.key())),
    )
}
