//! Trouble and progress, as plain lines on stderr.

use std::fmt;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, registry};

/// The command's own errors are written whatever the `level`.
pub(crate) fn to_stderr(level: LevelFilter) {
    // Only our own crates are heard, as others log response bodies.
    let ours = Targets::new()
        .with_target("keelwatch", level.max(LevelFilter::ERROR))
        .with_target("keelwatch_", level);
    registry().with(Lines).with(ours).init();
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line::default();
        event.record(&mut line);
        let severity = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        let line = format!("{severity}{}{}\n", line.subject, line.message);
        // Unlike `eprint!`, this survives a closed stderr.
        _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }
}

#[derive(Default)]
struct Line {
    subject: String,
    message: String,
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            _ => self.subject += &format!("{value:?}: "),
        }
    }
}
