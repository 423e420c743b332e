//! Turns the `SyncSet`s and the `Config` into a registrar's sources and exclusions.

use std::collections::BTreeSet;
use std::fmt;

use futures_util::{StreamExt, stream};
use keelwatch_kube::registrar::{Event, InformerWatches, NamespacePattern, Registrar};
use keelwatch_kube::{Change, FailureKind, Object};
use tracing::warn;

use super::resources::{self, Config, SyncSet, kind_of};

#[derive(Clone, Copy, PartialEq)]
enum Type {
    SyncSet,
    Config,
}

/// What is known of the objects of one type.
struct List {
    /// The source that stands for them all while some may be unknown.
    stand_in: &'static str,
    sources: BTreeSet<String>,
    listed: bool,
    failure: Option<String>,
    unreadable: Option<String>,
}

pub(super) struct Gatekeeper {
    registrar: Registrar,
    lists: [List; 2],
    own_exclusions: Vec<NamespacePattern>,
    /// `None` unless the present `Config` has been understood at least once.
    config_exclusions: Option<Vec<NamespacePattern>>,
}

impl Gatekeeper {
    pub(super) fn new(registrar: Registrar, own_exclusions: Vec<NamespacePattern>) -> Self {
        let lists = ["SyncSets", "Configs"].map(|stand_in| {
            let (sources, listed, failure, unreadable) = Default::default();
            List { stand_in, sources, listed, failure, unreadable }
        });
        lists.iter().for_each(|list| list.report_to(&registrar));
        Self { registrar, lists, own_exclusions, config_exclusions: None }
    }

    pub(super) async fn follow(mut self, watches: InformerWatches, namespace: String) {
        let sync_sets = watches.events(&kind_of::<SyncSet>()).map(|event| (Type::SyncSet, event));
        let watches =
            watches.select(move |_, all| all.namespace(&namespace).fields("metadata.name=config"));
        let configs = watches.events(&kind_of::<Config>()).map(|event| (Type::Config, event));
        let mut events = stream::select(configs, sync_sets);
        while let Some((of, event)) = events.next().await {
            self.hear(of, event);
        }
    }

    fn hear(&mut self, of: Type, event: Event) {
        let list = &mut self.lists[of as usize];
        match event {
            Event::Change(Change::Added(object) | Change::Modified { new: object, .. }) => {
                return self.put(of, &object);
            }
            Event::Change(Change::Deleted { object, .. }) => {
                return self.remove(of, &source_name(of, &object));
            }
            Event::Change(Change::Synced) => list.listed = true,
            Event::Unserved(_) => {
                (list.listed, list.failure, list.unreadable) = (true, None, None);
                list.sources.clone().iter().for_each(|name| self.remove(of, name));
            }
            Event::Failing(failure) => {
                let is_first = list.failure.replace(failure.to_string()).is_none();
                if of == Type::Config
                    && !list.listed
                    && is_first
                    && failure.kind() == FailureKind::Forbidden
                {
                    warn!(
                        "nothing is mirrored until the Config can be read, since it may exclude namespaces"
                    );
                }
            }
            Event::Recovered => list.failure = None,
            Event::Unreadable(objects) => {
                list.unreadable = objects.first().map(ToString::to_string)
            }
            _ => {}
        }
        self.lists[of as usize].report_to(&self.registrar);
        if self.lists[Type::Config as usize].listed {
            self.registrar.start();
        }
    }

    fn put(&mut self, of: Type, object: &Object) {
        let name = source_name(of, object);
        if object.metadata().deletion_timestamp().is_some() {
            return self.remove(of, &name);
        }
        let understood = match of {
            Type::SyncSet => resources::kinds_of_sync_set(object)
                .map(|kinds| self.registrar.set_source(&name, kinds)),
            Type::Config => self.put_config(&name, object),
        };
        if let Err(why) = understood {
            self.registrar.reject_source(&name, format_args!("malformed: {why}"));
        }
        self.lists[of as usize].sources.insert(name);
    }

    fn put_config(&mut self, name: &str, object: &Object) -> Result<(), String> {
        let (kinds, exclusions) = resources::meaning_of_config(object).inspect_err(|_| {
            if self.config_exclusions.is_none() {
                self.exclude(&resources::salvage_exclusions(object));
            }
        })?;
        // Old and new both hold while the kinds change, so that nothing slips through in between.
        self.exclude(self.config_exclusions.iter().flatten().chain(&exclusions));
        self.registrar.set_source(name, kinds);
        self.exclude(&exclusions);
        self.config_exclusions = Some(exclusions);
        Ok(())
    }

    fn remove(&mut self, of: Type, name: &str) {
        self.lists[of as usize].sources.remove(name);
        self.registrar.remove_source(name);
        if of == Type::Config {
            self.config_exclusions = None;
            self.exclude([]);
        }
    }

    fn exclude<'a>(&'a self, for_config: impl IntoIterator<Item = &'a NamespacePattern>) {
        self.registrar.set_exclusions(self.own_exclusions.iter().chain(for_config).cloned());
    }
}

impl List {
    fn report_to(&self, registrar: &Registrar) {
        match (&self.unreadable, &self.failure) {
            (Some(why), _) if self.listed => registrar.reject_source(self.stand_in, why),
            (_, Some(why)) => registrar.await_source(self.stand_in, why),
            _ if self.listed => registrar.remove_source(self.stand_in),
            _ => registrar.await_source(self.stand_in, "not listed yet"),
        }
    }
}

fn source_name(of: Type, object: &Object) -> String {
    format!("{of}/{}", object.metadata().name())
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SyncSet => "SyncSet",
            Self::Config => "Config",
        })
    }
}
