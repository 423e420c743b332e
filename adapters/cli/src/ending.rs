//! How a command that follows a cluster ends: `--once`, `--timeout`, signals and a closed pipe.

use std::future::pending;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use kube::Client;
use tokio::time::sleep;

use crate::output::Printer;
use crate::{Error, cluster, duration, signals};

#[derive(Debug, clap::Args)]
#[group(id = "ending")]
pub(crate) struct Arguments {
    /// Exit once every kind has synced
    #[arg(long)]
    pub(crate) once: bool,

    /// Fail if a kind has not synced within this time, such as 30s or 2m [default: 0, no limit]
    #[arg(long, value_name = "DURATION", value_parser = duration::any)]
    timeout: Option<Duration>,
}

pub(crate) struct Ending {
    /// Gives the start of the message for having missed the limit.
    expiry: LocalBoxFuture<'static, String>,
    interruption: LocalBoxFuture<'static, ExitCode>,
    needs_reader: bool,
}

impl Ending {
    /// Starts the clock, and listens for signals from now on.
    pub(crate) fn arm(&Arguments { once, timeout }: &Arguments) -> Result<Self, Error> {
        let expiry = match timeout.filter(|limit| !limit.is_zero()) {
            Some(limit) => {
                let verdict = format!("not synced after {}:", humantime::format_duration(limit));
                sleep(limit).map(|()| verdict).boxed_local()
            }
            None => pending().boxed_local(),
        };
        // With --once, success would claim that everything had synced.
        let exit_code = move |code: u8| if once { code.into() } else { ExitCode::SUCCESS };
        let interruption = signals::interruption()?.map(exit_code).boxed_local();
        Ok(Self { expiry, interruption, needs_reader: true })
    }

    /// For a command whose output is not all its work, and that must go on when the pipe closes.
    pub(crate) fn outlive_the_reader(&mut self) {
        self.needs_reader = false;
    }

    /// A client, or the exit code of an interruption.
    pub(crate) async fn connect(
        &mut self,
        cluster: &cluster::Arguments,
    ) -> Result<Result<Client, ExitCode>, Error> {
        tokio::select! {
            biased;
            client = cluster.connect() => client.map(Ok),
            code = &mut self.interruption => Ok(Err(code)),
            verdict = &mut self.expiry => Err(format!("{verdict} the credential plugin has not finished").into()),
        }
    }

    /// Waits for `work`, unless something ends the command first. At the timeout, it goes on if
    /// nothing is `unsynced`.
    pub(crate) async fn supervise(
        self,
        printer: &Printer,
        work: impl Future<Output = Result<(), Error>>,
        unsynced: impl FnOnce() -> Vec<String>,
    ) -> Result<ExitCode, Error> {
        let finished = async {
            let outcome = work.await;
            printer.finish().await?;
            outcome
        };
        let timed_out = async {
            let verdict = self.expiry.await;
            match &unsynced()[..] {
                [] => pending().await,
                unsynced => format!("{verdict}\n  {}", unsynced.join("\n  ")),
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = finished => return outcome.map(|()| ExitCode::SUCCESS),
            ended = output_ended(printer, self.needs_reader) => return ended.map(|()| ExitCode::SUCCESS),
            code = self.interruption => Ok(code),
            error = timed_out => Err(error.into()),
        };
        printer.finish_promptly().await;
        outcome
    }
}

async fn output_ended(printer: &Printer, needs_reader: bool) -> Result<(), Error> {
    if !needs_reader {
        printer.ended().await?;
        return pending().await;
    }
    tokio::select! {
        biased;
        ended = printer.ended() => ended,
        () = signals::stdout_closed() => Ok(()),
    }
}
