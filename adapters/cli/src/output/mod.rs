//! Writing to stdout from a thread of its own, so that a slow reader never stalls the watches.

mod json;
mod line;
mod table;

use std::io::{self, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::sync::{SetOnce, mpsc};

use crate::Error;
pub(crate) use line::Line;
use table::Table;

/// Past this many lines, changes wait where they come from and are merged there.
const QUEUED_LINES: usize = 1024;
/// Lets the rows of a burst gather, so that they share their column widths.
const TABLE_PAUSE: Duration = Duration::from_millis(30);
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// A row, for people
    Table,
    /// A line of JSON with the whole object, for programs
    Json,
    /// Nothing
    None,
}

pub(crate) struct Printer {
    /// `None` asks the thread to finish.
    lines: mpsc::Sender<Option<Line>>,
    ended: Arc<SetOnce<io::Result<()>>>,
}

/// Room for one line.
pub(crate) struct Slot<'a>(mpsc::Permit<'a, Option<Line>>);

impl Slot<'_> {
    pub(crate) fn print(self, line: Line) {
        self.0.send(Some(line));
    }
}

impl Printer {
    pub(crate) fn start(format: Format) -> io::Result<Self> {
        let (lines, queue) = mpsc::channel(QUEUED_LINES);
        let printer = Self { lines, ended: Arc::default() };
        let ended = printer.ended.clone();
        thread::Builder::new()
            .name("stdout".into())
            .spawn(move || ended.set(write(format, queue)))?;
        Ok(printer)
    }

    /// `None` once the printer has ended.
    pub(crate) async fn reserve(&self) -> Option<Slot<'_>> {
        self.lines.reserve().await.ok().map(Slot)
    }

    /// Writes the lines so far, and ends.
    pub(crate) async fn finish(&self) -> Result<(), Error> {
        _ = self.lines.send(None).await;
        self.ended().await
    }

    /// The same, unless a stalled reader would delay the exit. A prompt one gets whole lines.
    pub(crate) async fn finish_promptly(&self) {
        _ = tokio::time::timeout(FLUSH_PATIENCE, self.finish()).await;
    }

    pub(crate) async fn ended(&self) -> Result<(), Error> {
        judge(self.ended.wait().await)
    }
}

/// Writes a whole text. Its colours reach only a terminal, and only if `NO_COLOR` is not set.
pub(crate) fn print(text: &str) -> Result<(), Error> {
    let mut stdout = anstream::stdout().lock();
    judge(&stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

/// What a write to stdout means for the command. A reader that has seen enough is no error.
fn judge(written: &io::Result<()>) -> Result<(), Error> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}").into())
        }
        _ => Ok(()),
    }
}

fn write(format: Format, mut queue: mpsc::Receiver<Option<Line>>) -> io::Result<()> {
    let (mut stdout, mut table, mut batch) = (io::stdout().lock(), Table::default(), Vec::new());
    while queue.blocking_recv_many(&mut batch, QUEUED_LINES) > 0 {
        if format == Format::Table && batch.len() < QUEUED_LINES {
            thread::sleep(TABLE_PAUSE);
            batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUED_LINES));
        }
        let finishing = batch.iter().any(Option::is_none);
        let mut lines = batch.drain(..).map_while(|line| line);
        match format {
            Format::Table => stdout.write_all(table.render(lines).as_bytes())?,
            Format::Json => {
                lines.try_for_each(|line| stdout.write_all(json::render(&line).as_bytes()))?
            }
            Format::None => {}
        }
        stdout.flush()?;
        if finishing {
            break;
        }
    }
    Ok(())
}
