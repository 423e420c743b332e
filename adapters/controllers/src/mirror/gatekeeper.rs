//! Turns the `SyncSet`s and the `Config` into a registrar's sources and exclusions.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use futures_util::{StreamExt, stream};
use keelwatch_kube::registrar::{Event, InformerWatches, NamespacePattern, Registrar};
use keelwatch_kube::{FailureKind, Object};
use tracing::{info, warn};

use super::list::{List, News};
use super::resources::{self, Config, SyncSet, kind_of};

type Patterns = BTreeSet<NamespacePattern>;

enum Heard {
    SyncSets(Event),
    Configs(Event),
}

pub(super) struct Gatekeeper {
    registrar: Registrar,
    sync_sets: List,
    configs: List,
    /// The SyncSets that have changed while the Config, which may exclude namespaces, is unknown.
    held_back: BTreeMap<String, Option<Object>>,
    own_exclusions: Patterns,
    /// Those of the last Config that was understood.
    config_exclusions: Patterns,
    logged_exclusions: Patterns,
}

impl Gatekeeper {
    /// Awaits both lists at once.
    pub(super) fn new(registrar: Registrar, own_exclusions: Patterns) -> Self {
        let [sync_sets, configs] = ["SyncSet", "Config"].map(List::new);
        sync_sets.report_to(&registrar);
        configs.report_to(&registrar);
        let (held_back, config_exclusions, logged_exclusions) =
            (BTreeMap::new(), Patterns::new(), Patterns::new());
        Self {
            registrar,
            sync_sets,
            configs,
            held_back,
            own_exclusions,
            config_exclusions,
            logged_exclusions,
        }
    }

    pub(super) async fn follow(mut self, watches: InformerWatches, namespace: String) {
        let sync_sets = watches.events(&kind_of::<SyncSet>()).map(Heard::SyncSets);
        let scope = namespace.clone();
        let watches =
            watches.select(move |_, all| all.namespace(&scope).fields("metadata.name=config"));
        let mut events =
            stream::select(watches.events(&kind_of::<Config>()).map(Heard::Configs), sync_sets);
        while let Some(event) = events.next().await {
            match event {
                Heard::SyncSets(event) => self.hear_of_sync_sets(event),
                Heard::Configs(event) => self.hear_of_configs(event, &namespace),
            }
            if self.configs.is_understood() {
                self.release_sync_sets();
            }
            self.sync_sets.report_to(&self.registrar);
            self.configs.report_to(&self.registrar);
            if self.configs.is_understood() {
                self.registrar.start();
            }
        }
    }

    fn hear_of_sync_sets(&mut self, event: Event) {
        let news = self.sync_sets.hear(event).into_iter();
        self.held_back.extend(news.map(|News { source, object }| (source, object)));
    }

    /// Deletions come last, so that a kind which has moved to another SyncSet stays.
    fn release_sync_sets(&mut self) {
        let (present, gone): (Vec<_>, _) =
            mem::take(&mut self.held_back).into_iter().partition(|(_, object)| object.is_some());
        for (name, object) in present.into_iter().chain(gone) {
            match object.as_ref().map_or(Ok(Vec::new()), resources::kinds_of_sync_set) {
                Ok(kinds) => self.registrar.set_source(&name, kinds),
                Err(why) => self.reject(&name, &why),
            }
        }
    }

    fn hear_of_configs(&mut self, event: Event, namespace: &str) {
        if matches!(&event, Event::Failing(failure) if failure.kind() == FailureKind::Forbidden)
            && !self.configs.is_understood()
        {
            warn!(
                "start-up and SyncSets wait until the Config can be read, since it may exclude namespaces"
            );
        }
        let was_known = self.configs.is_understood();
        for News { source, object } in self.configs.hear(event) {
            self.set_config(&source, object.as_ref());
        }
        if !was_known && self.configs.is_served_and_empty() {
            info!("there is no Config named config in {namespace}");
        }
    }

    fn set_config(&mut self, source: &str, object: Option<&Object>) {
        // The old exclusions hold beside the new until the kinds have changed, so that nothing
        // slips through in between. If the new ones are part of a malformed Config, both stay.
        let new: Patterns = object.into_iter().flat_map(resources::legible_exclusions).collect();
        let mut in_force = &(&self.own_exclusions | &self.config_exclusions) | &new;
        self.registrar.set_exclusions(in_force.clone());
        match object.map_or(Ok(Vec::new()), resources::kinds_of_config) {
            Ok(kinds) => {
                self.registrar.set_source(source, kinds);
                (in_force, self.config_exclusions) = (&self.own_exclusions | &new, new);
                self.registrar.set_exclusions(in_force.clone());
            }
            Err(why) => self.reject(source, &why),
        }
        if in_force != self.logged_exclusions {
            let patterns: Vec<_> = in_force.iter().map(ToString::to_string).collect();
            info!("excluded namespaces: [{}]", patterns.join(", "));
            self.logged_exclusions = in_force;
        }
    }

    fn reject(&self, source: &str, why: &str) {
        self.registrar.reject_source(source, format_args!("malformed: {why}"));
    }
}
