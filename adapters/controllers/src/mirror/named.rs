//! Kinds that are named as for kubectl, each as a source of its own.

use futures_util::StreamExt;
use keelwatch_kube::registrar::{Registrar, State, Status};
use keelwatch_kube::{Discovery, Gvk, KindName, Unresolved};
use tracing::warn;

const PREFIX: &str = "kind/";

/// Awaits the source at once, and keeps it current for as long as the future is polled.
pub(super) fn follow(
    discovery: &Discovery,
    registrar: Registrar,
    name: KindName,
) -> impl Future<Output = ()> + use<> {
    let source = format!("{PREFIX}{name}");
    registrar.await_source(&source, "waiting for the server to list its kinds");
    let mut answers = discovery.follow(name);
    async move {
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(kind) => registrar.set_source(&source, [kind.resource().into()]),
                Err(Unresolved::Category(members)) => {
                    registrar
                        .set_source(&source, members.iter().map(|kind| Gvk::from(kind.resource())));
                }
                // Its watch will say what is wrong with it.
                Err(Unresolved::Unwatchable(resource)) => {
                    registrar.set_source(&source, [Gvk::from(&*resource)])
                }
                // It keeps its kind, whose watch decides whether the objects are gone.
                Err(why) => {
                    warn!("{source}: {why}; waiting for it");
                    registrar.await_source(&source, why);
                }
            }
        }
    }
}

pub(super) fn unserved(status: &Status) -> Vec<String> {
    let unserved = status.watch_set.kinds.iter().filter(|kind| kind.state == State::Unserved);
    let lines = unserved.filter_map(|kind| {
        let name = kind.sources.iter().find_map(|source| source.strip_prefix(PREFIX))?;
        Some(format!("{name}: {}", kind.failure.as_ref()?.message()))
    });
    lines.collect()
}
