//! `keelwatch mirror`.

mod arguments;
mod folder;
mod sink;

use std::future::pending;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use keelwatch_controllers::mirror::Mirror;
use keelwatch_core::Printable;
use keelwatch_kube::Discovery;
use keelwatch_kube::ops::Server;
use keelwatch_kube::registrar::{Config, State, Status};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::Error;
use crate::ending::Ending;
use crate::output::Printer;
pub(crate) use arguments::Arguments;
use folder::Folder;
use sink::Outputs;

const FIRST_PROGRESS: Duration = Duration::from_secs(5);
const SLOWEST_PROGRESS: Duration = Duration::from_secs(300);

pub(crate) async fn run(arguments: Arguments) -> Result<ExitCode, Error> {
    let mut ending = Ending::arm(&arguments.ending)?;
    let client = match ending.connect(&arguments.cluster).await? {
        Ok(client) => client,
        Err(interrupted) => return Ok(interrupted),
    };
    let open = |path| Folder::open(path, client.clone(), arguments.prune).map(Arc::new);
    let folder = arguments.dir.as_deref().map(open).transpose()?;
    if folder.is_some() {
        ending.outlive_the_reader();
    }
    let (once, listener) = (arguments.ending.once, arguments.listen.prepare()?);
    let printer = Arc::new(Printer::start(arguments.format())?);
    let (informers, discovery) =
        (arguments.cluster.informers(client.clone()), Discovery::new(client));
    let mirror = Mirror::builder(&informers, &discovery)
        .kinds(arguments.kinds)
        .exclude_namespaces(arguments.exclusions)
        .config_namespace(arguments.config_namespace)
        .gatekeeper(!arguments.no_gatekeeper)
        .prune(arguments.prune)
        // A reader may pause for any time, and a batch that timed out would be printed twice.
        .config(Config::default().sink_timeout(None))
        .start(Outputs { folder: folder.clone(), printer: printer.clone() })?;
    informers.start();
    let server = Server::new().require("mirror", mirror.clone()).show("informers", informers);
    let _listening = listener.serve(server).await?;

    let unfinished = || unfinished(&mirror.status(), once);
    let work = async {
        tokio::select! {
            biased;
            Some(refusal) = OptionFuture::from(folder.as_deref().map(Folder::refusal)) => {
                return Err(refusal);
            }
            started = start_up(&mirror, once) => started?,
        }
        if !once {
            return pending().await;
        }
        match &omissions(&mirror.status())[..] {
            [] => Ok(()),
            omissions => {
                Err(format!("the copy is incomplete:\n  {}", omissions.join("\n  ")).into())
            }
        }
    };
    ending.supervise(&printer, work, unfinished).await
}

/// Waits until the mirror is ready, or with `once` until it is complete, and says how that goes.
async fn start_up(mirror: &Mirror, once: bool) -> Result<(), Error> {
    let mut patience = FIRST_PROGRESS;
    let done = async || if once { mirror.caught_up().await } else { mirror.ready().await };
    loop {
        match timeout(patience, done()).await {
            Ok(outcome) => break outcome?,
            Err(_) => unfinished(&mirror.status(), once)
                .iter()
                .for_each(|line| info!("waiting for {line}")),
        }
        patience = SLOWEST_PROGRESS.min(patience * 2);
    }
    let status = mirror.status();
    if !status.not_refreshed.is_empty() {
        info!("name a kind to refresh it, or pass --prune to remove those that are not refreshed");
    }
    if status.watch_set.sources.is_empty() {
        warn!("nothing asks for any kind yet: name one, or create a SyncSet");
    } else {
        let objects: usize = status.counts.values().map(|counts| counts.active).sum();
        let kinds = status.watch_set.kinds.iter().filter(|kind| !kind.sources.is_empty()).count();
        info!("ready; kinds: {kinds}, objects: {objects}");
    }
    Ok(())
}

/// A line for each thing that start-up waits for.
fn unfinished(status: &Status, once: bool) -> Vec<String> {
    let mut lines: Vec<_> = status.watch_set.awaited.iter().map(ToString::to_string).collect();
    if once && status.watch_set.ready {
        lines.extend(status.sink_failure.iter().map(|failure| format!("sink: {failure}")));
        lines.extend(status.restoring.then(|| "sink: it is being checked and refilled".into()));
        lines.extend(status.errors.iter().map(ToString::to_string));
        let behind = status.counts.iter().filter(|(_, counts)| counts.pending > 0);
        lines.extend(
            behind.map(|(kind, counts)| format!("{kind}: {} to write or remove", counts.pending)),
        );
    }
    lines
}

/// A line for each thing that a mirror which has caught up could not copy, and may have stale.
fn omissions(status: &Status) -> Vec<String> {
    let sources = status.watch_set.sources.iter();
    let unknown = sources
        .filter_map(|it| Some(format!("{}: {}", Printable::new(&it.name), it.problem.as_ref()?)));
    let unserved = status.watch_set.kinds.iter().filter(|kind| kind.state == State::Unserved);
    let named = unserved.filter_map(|kind| {
        let name = kind.sources.iter().find(|source| source.starts_with("kind/"))?;
        Some(format!("{name}: {}", kind.failure.as_ref()?.message()))
    });
    unknown.chain(named).chain(status.errors.iter().map(ToString::to_string)).collect()
}
