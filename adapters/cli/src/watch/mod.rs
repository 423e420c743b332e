//! `keelwatch watch`.

mod arguments;
mod board;
mod follow;
mod output;

use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use keelwatch_kube::ops::{Report, Server};
use keelwatch_kube::{Discovery, Informers};
use tokio::time::{sleep, timeout};

use crate::{Error, signals};
pub(crate) use arguments::Arguments;
use board::Board;
use follow::Session;
use output::Printer;

const PROGRESS_PERIOD: Duration = Duration::from_secs(5);
/// How long a stalled reader may delay an exit, so that a prompt one gets whole lines.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) async fn run(arguments: Arguments) -> Result<ExitCode, Error> {
    let (once, limit) = (arguments.once, arguments.timeout.filter(|limit| !limit.is_zero()));
    // With --once, success would claim that everything had synced.
    let interrupted = |code: u8| Ok(if once { code.into() } else { ExitCode::SUCCESS });
    let mut expiry = pin!(expiry(limit));
    let mut interruption = pin!(signals::interruption()?);
    let client = tokio::select! {
        biased;
        client = arguments.cluster.connect() => client?,
        code = &mut interruption => return interrupted(code),
        verdict = &mut expiry => return Err(format!("{verdict} the credential plugin has not finished").into()),
    };
    let printer = Printer::start(arguments.output)?;
    let session = Arc::new(Session {
        default_namespace: client.default_namespace().into(),
        informers: Informers::new(client.clone()),
        discovery: Discovery::new(client),
        board: Board::default(),
        printer,
        arguments,
    });
    session.informers.start();
    // Metrics find their recorder when an informer is made, so it is installed before any is.
    let server = Server::new()
        .require("kinds", Kinds(session.clone()))
        .show("informers", session.informers.clone());
    let listener = session.arguments.listen.prepare(server)?;
    session.arguments.kinds.iter().for_each(|name| session.follow(name.clone()));
    let _listening = listener.await?;

    let Session { board, printer, .. } = &*session;
    let finished = async {
        let outcome = board.outcome(once).await;
        printer.finish().await?;
        outcome
    };
    let outcome = tokio::select! {
        biased;
        outcome = finished => return outcome.map(|()| ExitCode::SUCCESS),
        ended = printer.ended() => return ended.map(|()| ExitCode::SUCCESS),
        () = signals::stdout_closed() => return Ok(ExitCode::SUCCESS),
        code = &mut interruption => interrupted(code),
        error = timed_out(board, expiry) => Err(error),
        never = report_progress(board) => match never {},
    };
    _ = timeout(FLUSH_PATIENCE, printer.finish()).await;
    outcome
}

/// Waits out the limit, and gives the start of the message for having missed it.
async fn expiry(limit: Option<Duration>) -> String {
    let Some(limit) = limit else { return std::future::pending().await };
    sleep(limit).await;
    format!("not synced after {}:", humantime::format_duration(limit))
}

async fn timed_out(board: &Board, expiry: impl Future<Output = String>) -> Error {
    let verdict = expiry.await;
    match &board.unsynced()[..] {
        [] => std::future::pending().await,
        unsynced => format!("{verdict}\n  {}", unsynced.join("\n  ")).into(),
    }
}

async fn report_progress(board: &Board) -> std::convert::Infallible {
    loop {
        sleep(PROGRESS_PERIOD).await;
        board.in_progress().iter().for_each(|line| tracing::info!("{line}"));
    }
}

struct Kinds(Arc<Session>);

impl Report for Kinds {
    fn report(&self) -> serde_json::Value {
        serde_json::json!({ "waitingFor": self.waiting_for() })
    }

    fn waiting_for(&self) -> Vec<String> {
        self.0.board.unsynced()
    }
}
