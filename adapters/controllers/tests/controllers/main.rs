//! Registrars and the mirror, on a real API server and on the simulator.

mod endpoints;
mod fakes;
mod fanout;
mod real;
mod simulated;
mod sinks;
mod sources;
mod threads;

use std::sync::Arc;

use fakes::Memory;
use keelwatch_kube::registrar::{Builder, InformerWatches, Registrar, Status};
use keelwatch_kube::{Discovery, Gvk, Informers};
use kube::Client;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const SYNC_SETS: &str = "/apis/syncset.gatekeeper.sh/v1alpha1/syncsets";
const CONFIGS: &str = "/apis/config.gatekeeper.sh/v1alpha1/namespaces/gatekeeper-system/configs";

/// What the registrars of one process share.
struct Process {
    informers: Informers,
    discovery: Discovery,
}

impl Process {
    fn new(client: Client, seed: u64) -> Self {
        let informers = Informers::builder(client.clone()).seed(seed).build();
        informers.start();
        Self { informers, discovery: Discovery::with_seed(client, seed) }
    }

    fn watches(&self) -> InformerWatches {
        InformerWatches::new(&self.informers, &self.discovery)
    }

    /// A started registrar whose source `a` wants `kinds`.
    fn registrar(&self, kinds: &[&Gvk]) -> (Registrar, Arc<Memory>) {
        let sink = Arc::new(Memory::default());
        (started(Registrar::builder(self.watches(), sink.clone()), kinds), sink)
    }
}

fn started(builder: Builder, kinds: &[&Gvk]) -> Registrar {
    let registrar = builder.seed(1).build();
    registrar.set_source("a", kinds.iter().copied().cloned());
    registrar.start();
    registrar
}

fn core(kind: &str) -> Gvk {
    Gvk::new("", "v1", kind)
}

fn widgets(group: &str) -> Gvk {
    Gvk::new(group, "v1", "Widget")
}

/// Each as `source: kind: class of failure`.
fn errors(status: Status) -> Vec<String> {
    let sources = status.watch_set.sources;
    let errors = sources.iter().flat_map(|source| {
        source.errors.iter().map(|(kind, why)| format!("{}: {kind}: {:?}", source.name, why.kind()))
    });
    errors.collect()
}
