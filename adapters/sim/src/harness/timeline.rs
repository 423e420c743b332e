//! The record of a run. It is kept as data, because most runs pass and are never printed.

use std::fmt;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::time::Instant;

use super::{History, Incarnation, Origin, Record, Role, diff};
use crate::cluster::{Payload, Stillborn, text};
use crate::faults::{Fault, is_for_lease};

const LONGEST_REASON: usize = 200;

pub(crate) enum Answer {
    Status(StatusCode),
    /// With the `Status` that says why.
    Refusal(StatusCode, Bytes),
    Lost(StatusCode),
    Refused,
    Unsent,
    Stuck,
}

impl Answer {
    pub(crate) fn of(response: &Response<Payload>) -> Self {
        // To its sender, such a watch has failed like any other request.
        if let Some(Stillborn(status)) = response.extensions().get()
            && let Ok(code) = StatusCode::from_bytes(status["code"].to_string().as_bytes())
        {
            return Self::Refusal(code, status.to_string().into());
        }
        match response.body() {
            Payload::Whole(body) if response.status() >= StatusCode::BAD_REQUEST => {
                Self::Refusal(response.status(), body.clone())
            }
            _ => Self::Status(response.status()),
        }
    }

    /// Whether the sender has to try again. Finding nothing there is an answer like any other.
    pub(crate) fn is_setback(&self) -> bool {
        !matches!(self, Self::Status(_) | Self::Refusal(StatusCode::NOT_FOUND, _))
    }

    /// A message can quote the values of its request, so that of a Secret is left out.
    pub(crate) fn reason(&self, origin: &Origin) -> Option<String> {
        let Self::Refusal(_, body) = self else { return None };
        let status: Value = serde_json::from_slice(body).ok()?;
        let (reason, message) = (text(&status["reason"]), text(&status["message"]));
        if reason == "NotFound" || origin.uri.path().split('/').any(|part| part == "secrets") {
            return Some(reason.into());
        }
        let message = String::from_iter(message.chars().take(LONGEST_REASON));
        Some(if reason.is_empty() { message } else { format!("{reason}: {message}") })
    }
}

pub(crate) enum Event {
    Request { origin: Arc<Origin>, answer: Answer },
    Write(Arc<Record>),
    Workloads(String),
    Late { who: Option<Incarnation>, line: Bytes, by: Duration },
    Fault(Fault),
    Life(Role, &'static str),
    Note(&'static str),
}

pub(crate) struct Entry {
    pub(crate) at: Instant,
    pub(crate) event: Event,
}

/// A timeline in the making.
#[derive(Default)]
pub(crate) struct Journal {
    entries: Mutex<Vec<Entry>>,
    history: Mutex<History>,
    requests: AtomicU64,
    /// How many entries came before the probes.
    settled: Mutex<Option<usize>>,
}

impl Journal {
    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    pub(super) fn mark_settled(&self) {
        *self.settled.lock() = Some(self.entries.lock().len());
    }

    pub(crate) fn record(&self, event: Event) {
        if matches!(&event, Event::Request { origin, .. } if !is_for_lease(&origin.uri)) {
            self.requests.fetch_add(1, Relaxed);
        }
        self.entries.lock().push(Entry { at: Instant::now(), event });
    }

    /// How many requests there have been, from every role. Those for Leases go on for ever, and do not count.
    pub(super) fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
    }

    pub(super) fn finish(&self, origin: Instant) -> Timeline {
        let (entries, history) = (take(&mut *self.entries.lock()), take(&mut *self.history()));
        Timeline { origin, end: Instant::now(), entries, history, settled: *self.settled.lock() }
    }
}

/// Every request, stored change, late watch event and fault of a run, one to a line.
///
/// Equal seeds display equally, in any process. Times count from the controller's first start,
/// so the setup shows at zero. Bodies are left out, as is every value of a Secret.
pub struct Timeline {
    origin: Instant,
    end: Instant,
    pub(crate) entries: Vec<Entry>,
    pub(super) history: History,
    settled: Option<usize>,
}

impl Timeline {
    pub(crate) fn events(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.entries.iter().map(|entry| &entry.event)
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        self.entries.iter().map(|entry| self.line(entry))
    }

    pub(super) fn line(&self, entry: &Entry) -> String {
        format!("{}  {}", self.stamp(entry.at), plain(&entry.event.to_string()))
    }

    pub(super) fn stamp(&self, time: Instant) -> String {
        let at = time.saturating_duration_since(self.origin);
        format!("{:>4}.{:03}", at.as_secs(), at.subsec_millis())
    }

    pub(super) fn duration(&self) -> Duration {
        self.end - self.origin
    }

    pub(super) fn push(&mut self, event: Event) {
        self.entries.push(Entry { at: self.end, event });
    }

    pub(super) fn drop_probes(&mut self) {
        self.entries.truncate(self.settled.unwrap_or(usize::MAX));
    }
}

/// Keeps text from the cluster from steering a terminal, or from starting a line of its own.
pub(super) fn plain(text: &str) -> String {
    let escaped = |letter: char| match letter.is_control() {
        true => letter.escape_default().to_string(),
        false => letter.to_string(),
    };
    if text.contains(char::is_control) { text.chars().map(escaped).collect() } else { text.into() }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeline").field("lines", &self.entries.len()).finish_non_exhaustive()
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request { origin, answer } => {
                let Origin { role, method, uri, .. } = &**origin;
                match uri.path().rsplit_once("/events/") {
                    Some((collection, name)) if !name.contains('/') => write!(
                        f,
                        "{role:<13} {method} {collection}/events/{}",
                        without_timestamp(name)
                    ),
                    _ => write!(f, "{role:<13} {method} {}", uri.path()),
                }?;
                let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
                for (index, (name, value)) in pairs.enumerate() {
                    let value = if name == "continue" { "..." } else { &value };
                    write!(f, "{}{name}={value}", if index == 0 { '?' } else { '&' })?;
                }
                write!(f, " -> {answer}")?;
                answer.reason(origin).iter().try_for_each(|reason| write!(f, " {reason}"))
            }
            Self::Write(record) if &*record.write.kind == "Event" => {
                let write = &record.write;
                let reason = write.new.as_ref().and_then(|event| event["reason"].as_str());
                let (name, reason) = (without_timestamp(&write.name), reason.unwrap_or("-"));
                write!(f, "{:<13} Event {name} @{} {reason}", "  stored", write.revision)
            }
            Self::Write(record) => {
                let write = &record.write;
                write!(
                    f,
                    "{:<13} {} @{} {}",
                    "  stored",
                    diff::subject(write),
                    write.revision,
                    diff::summary(write)
                )
            }
            Self::Workloads(headline) => write!(f, "{:<13} {headline}", "  workloads"),
            Self::Late { who, line, by } => {
                let event: Value = serde_json::from_slice(line).unwrap_or_default();
                write!(f, "{:<13} ", "  watch")?;
                for pointer in ["/type", "/object/kind", "/object/metadata/name"] {
                    if let Some(text) = event.pointer(pointer).and_then(Value::as_str) {
                        write!(f, "{text} ")?;
                    }
                }
                if let Some(version) = event["object"]["metadata"]["resourceVersion"].as_str() {
                    write!(f, "@{version} ")?;
                }
                write!(f, "arrives {by:?} late")?;
                who.iter().try_for_each(|who| write!(f, " at {who}"))
            }
            Self::Fault(fault) => write!(f, "{:<13} {fault}", "FAULT"),
            Self::Life(role, text) => write!(f, "{role:<13} {text}"),
            Self::Note(text) => write!(f, "{:<13} {text}", "--"),
        }
    }
}

/// Recorders put the real time in the names and bodies of Events, and cannot be given a clock.
/// Showing it would make every controller that records one look nondeterministic.
fn without_timestamp(event_name: &str) -> &str {
    event_name.rsplit_once('.').map_or(event_name, |(subject, _)| subject)
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) | Self::Refusal(status, _) => write!(f, "{}", status.as_u16()),
            Self::Lost(status) => write!(f, "{}, never received", status.as_u16()),
            Self::Refused => f.write_str("connection refused"),
            Self::Unsent => f.write_str("never sent"),
            Self::Stuck => f.write_str("stuck on its way"),
        }
    }
}
