//! `keelwatch watch`.

mod arguments;
mod board;
mod etcd;
mod follow;
mod origin;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use keelwatch_kube::ops::{Report, Server};
use tokio::time::sleep;

use crate::Error;
use crate::ending::Ending;
use crate::output::Printer;
pub(crate) use arguments::Arguments;
use board::Board;
use follow::Session;
use origin::Origin;

const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

pub(crate) async fn run(arguments: Arguments) -> Result<ExitCode, Error> {
    let mut ending = Ending::arm(&arguments.ending)?;
    let origin = if arguments.etcd.is_chosen() {
        arguments.etcd.origin(&arguments.kinds)?
    } else {
        match ending.connect(&arguments.cluster).await? {
            Ok(client) => Origin::api_server(client, &arguments.cluster),
            Err(interrupted) => return Ok(interrupted),
        }
    };
    let listener = arguments.listen.prepare()?;
    let printer = Printer::start(arguments.output)?;
    let session = Arc::new(Session { origin, board: Board::default(), printer, arguments });
    session.origin.informers.start();
    session.arguments.kinds.iter().for_each(|name| session.follow(name.clone()));
    let server = Server::new()
        .require("kinds", Kinds(session.clone()))
        .show("informers", session.origin.informers.clone());
    let _listening = listener.serve(server).await?;

    let Session { board, printer, arguments, .. } = &*session;
    let work = async {
        tokio::select! {
            biased;
            outcome = board.outcome(arguments.ending.once) => outcome,
            never = report_progress(board) => match never {},
        }
    };
    ending.supervise(printer, work, || board.unsynced()).await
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
