use alloc::collections::BTreeMap;
use alloc::string::String;
use core::time::Duration;

use crate::{ResourceType, informer};

/// What a [`Factory`](super::Factory) gives its informers. `S` stands for a source of objects.
///
/// Settings per resource go by group and plural, and so cover every version.
#[derive(Clone, Debug)]
#[must_use]
pub struct Config<S> {
    source: S,
    sources: BTreeMap<(String, String), S>,
    informer: informer::Config,
    resyncs: BTreeMap<(String, String), Duration>,
    pub(super) gated: bool,
}

impl<S: Clone> Config<S> {
    /// Informers that read from `source`, with default settings and no gate.
    pub fn new(source: S) -> Self {
        Self {
            source,
            sources: BTreeMap::new(),
            informer: informer::Config::default(),
            resyncs: BTreeMap::new(),
            gated: false,
        }
    }

    /// The settings of every informer.
    pub fn informer(mut self, config: informer::Config) -> Self {
        self.informer = config;
        self
    }

    /// Reads one resource from another source.
    pub fn source_for(mut self, group: &str, plural: &str, source: S) -> Self {
        self.sources.insert((group.into(), plural.into()), source);
        self
    }

    /// Gives one resource its own [resync period](informer::Config::resync).
    pub fn resync_for(mut self, group: &str, plural: &str, period: Duration) -> Self {
        self.resyncs.insert((group.into(), plural.into()), period);
        self
    }

    /// Whether ordinary informers wait until the core phase has started and synced.
    pub fn gated(mut self, gated: bool) -> Self {
        self.gated = gated;
        self
    }

    pub(super) fn settings_of(&self, resource: &ResourceType) -> (S, informer::Config) {
        let key = (resource.group().into(), resource.plural().into());
        let config = match self.resyncs.get(&key) {
            Some(period) => self.informer.clone().resync(*period),
            None => self.informer.clone(),
        };
        (self.sources.get(&key).unwrap_or(&self.source).clone(), config)
    }
}
