//! What a fault does, and which sort that makes it.

use std::fmt;
use std::time::Duration;

use super::Fault;

/// The sorts of fault, for choosing among them and for reading a report.
///
/// Some faults fall at random times, and some at start-up. The rest fall next to the workload's writes, when
/// the controller has work in hand. None depends on a name or a body. Without any fault, a request takes 2 to
/// 8 ms and a watch event no time. The client has no retry layer.
///
/// | `FaultKind` | What the controller sees | By hand, `Fault::` |
/// |---|---|---|
/// | `CutWatch` | A watch ends, cleanly or with a connection error | `close_watches`, `cut_watches` |
/// | `StalledWatch` | A watch is silent for up to about a minute, then catches up | `stall_watches`, `hide_write` |
/// | `ExpiredHistory` | 410 for an old cursor or page token | `expire_history`, `lose_history` |
/// | `SlowRequest` | A request, most often a page, takes up to about 3 s | `delay` |
/// | `LaggingReads` | Events up to about 5 s late, in order; stale answers to reads that allow them | `lag` |
/// | `Throttled` | 429 in plain text, with `Retry-After` | `reject(429)` |
/// | `ServerError` | 500, 503 or 504; the request is not applied | `reject(503)` |
/// | `LostReply` | A connection error, although the write was applied | `lose_reply` |
/// | `ServerRestart` | Broken watches, refused connections for up to 16 s, then no history | `restart_server` |
/// | `Crash` | Nothing: it dies between two requests, or before a reply | `crash`, `crash_before_reply` |
/// | `GracefulRestart` | A request to shut down, and a crash if it still runs 30 s later | `restart_gracefully` |
/// | `Partition` | Its requests and watches hang for up to about a minute, then go on | `partition` |
/// | `Pause` | All its tasks freeze for 8 to 64 s, so its lease may have run out | `pause` |
/// | `LaggingCollector` | The dependents of a deleted object stay for up to about a minute | `lag_collector` |
/// | `TimeTravel` | It must list again, and a list that allows a stale answer shows the cluster up to about a minute ago | `time_travel` |
/// | `RivalWrite` | Someone adds a finalizer just before its write, and removes it just after | `rival_write` |
/// | `Forbidden` | 403 for every request, for up to 32 s | `forbid` |
/// | `SlowPods` | With workloads, no Pod becomes ready for up to about two minutes | `slow_pods` |
/// | `LostPod` | With workloads, a running Pod that is not a Job's fails or is evicted | `fail_pod`, `evict_pod` |
/// | `LateWrite` | If it holds a Lease, it is cut off, and its write is applied up to about a minute later | `late_write` |
/// | `ShortPages` | One to three objects a page, in lists that set a `limit` | `short_pages` |
/// | `NoStreamingLists` | 422, or an in-stream 500, for a streaming list | `refuse_streaming_lists`, `fail_streaming_lists` |
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// A watch ends early, cleanly or not.
    CutWatch,
    /// A watch stays open and delivers nothing for a while.
    StalledWatch,
    /// The server forgets its history, so old cursors and page tokens get 410.
    ExpiredHistory,
    /// A request, most often a page of a list, takes long to reach the server.
    SlowRequest,
    /// Watch events come late, and reads that allow a stale answer get one.
    LaggingReads,
    /// A request gets 429.
    Throttled,
    /// A request gets a 5xx status and is not applied.
    ServerError,
    /// A write is applied, and the connection breaks before its reply.
    LostReply,
    /// The server is unreachable for a while, and returns without its history.
    ServerRestart,
    /// The controller dies and is started again.
    Crash,
    /// Pages hold fewer objects than `limit` allows, for the whole run.
    ShortPages,
    /// Streaming lists are refused, for the whole run.
    NoStreamingLists,
    /// A process is asked to shut down, killed if it takes too long, and started again.
    GracefulRestart,
    /// Nothing passes between a process and the server for a while.
    Partition,
    /// A process stands still for a while, often for longer than a lease.
    Pause,
    /// The dependents of deleted objects stay for a while.
    LaggingCollector,
    /// A process must list again, from a server that is behind what it has already seen.
    TimeTravel,
    /// Someone else changes an object just before the controller does.
    RivalWrite,
    /// Every request of a process gets 403 for a while.
    Forbidden,
    /// Pods take long to become ready.
    SlowPods,
    /// A Pod fails or is evicted.
    LostPod,
    /// A write is applied after its sender has lost its lease.
    LateWrite,
}

impl FaultKind {
    pub(crate) const ALL: [Self; 22] = [
        Self::CutWatch,
        Self::StalledWatch,
        Self::ExpiredHistory,
        Self::SlowRequest,
        Self::LaggingReads,
        Self::Throttled,
        Self::ServerError,
        Self::LostReply,
        Self::ServerRestart,
        Self::Crash,
        Self::ShortPages,
        Self::NoStreamingLists,
        Self::GracefulRestart,
        Self::Partition,
        Self::Pause,
        Self::LaggingCollector,
        Self::TimeTravel,
        Self::RivalWrite,
        Self::Forbidden,
        Self::SlowPods,
        Self::LostPod,
        Self::LateWrite,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Cut { clean: bool },
    Stall(Duration),
    HideWrite(Duration),
    Expire,
    LoseHistory(Duration),
    Delay(Duration),
    Lag { by: Duration, lasting: Duration },
    Reject(u16),
    LoseReply,
    Restart(Duration),
    Crash { down: Duration, applied: bool },
    ShutDown { grace: Duration },
    Partition(Duration),
    Pause(Duration),
    ShortPages(u32),
    NoStreaming { in_stream: bool },
    LagCollector(Duration),
    TimeTravel { back: Duration, lasting: Duration },
    Rival,
    Forbid(Duration),
    SlowPods(Duration),
    LosePod { index: u32, is_evicted: bool },
    LandLate(Duration),
}

impl Fault {
    /// Which sort of fault this is.
    pub fn kind(&self) -> FaultKind {
        match self.effect {
            Effect::Cut { .. } => FaultKind::CutWatch,
            Effect::Stall(_) | Effect::HideWrite(_) => FaultKind::StalledWatch,
            Effect::Expire | Effect::LoseHistory(_) => FaultKind::ExpiredHistory,
            Effect::Delay(_) => FaultKind::SlowRequest,
            Effect::Lag { .. } => FaultKind::LaggingReads,
            Effect::Reject(429) => FaultKind::Throttled,
            Effect::Reject(_) => FaultKind::ServerError,
            Effect::LoseReply => FaultKind::LostReply,
            Effect::Restart(_) => FaultKind::ServerRestart,
            Effect::Crash { .. } => FaultKind::Crash,
            Effect::ShutDown { .. } => FaultKind::GracefulRestart,
            Effect::Partition(_) => FaultKind::Partition,
            Effect::Pause(_) => FaultKind::Pause,
            Effect::ShortPages(_) => FaultKind::ShortPages,
            Effect::NoStreaming { .. } => FaultKind::NoStreamingLists,
            Effect::LagCollector(_) => FaultKind::LaggingCollector,
            Effect::TimeTravel { .. } => FaultKind::TimeTravel,
            Effect::Rival => FaultKind::RivalWrite,
            Effect::Forbid(_) => FaultKind::Forbidden,
            Effect::SlowPods(_) => FaultKind::SlowPods,
            Effect::LosePod { .. } => FaultKind::LostPod,
            Effect::LandLate(_) => FaultKind::LateWrite,
        }
    }

    pub(super) fn describe_effect(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let watches = self.watch.map_or("the watches".to_owned(), |index| format!("watch {index}"));
        match self.effect {
            Effect::Cut { clean: true } => write!(f, "close {watches}"),
            Effect::Cut { clean: false } => write!(f, "cut {watches}"),
            Effect::Stall(lasting) => write!(f, "stall {watches} for {lasting:?}"),
            Effect::HideWrite(lasting) => {
                write!(f, "stall the watches of its kind for {lasting:?}")
            }
            Effect::Expire => write!(f, "expire history"),
            Effect::LoseHistory(gap) => {
                write!(f, "cut the watches for {gap:?}, then expire history")
            }
            Effect::Delay(by) => write!(f, "delay by {by:?}"),
            Effect::Lag { by, lasting } => write!(f, "lag {watches} by {by:?} for {lasting:?}"),
            Effect::Reject(status) => write!(f, "answer {status}"),
            Effect::LoseReply => write!(f, "lose the reply"),
            Effect::Restart(down) => write!(f, "restart the server, down for {down:?}"),
            Effect::Crash { down, applied: false } => write!(f, "crash for {down:?}"),
            Effect::Crash { down, applied: true } => {
                write!(f, "crash for {down:?} before the reply")
            }
            Effect::ShutDown { grace } => write!(f, "restart with {grace:?} of grace"),
            Effect::Partition(lasting) => write!(f, "partition for {lasting:?}"),
            Effect::Pause(lasting) => write!(f, "pause for {lasting:?}"),
            Effect::ShortPages(objects) => write!(f, "shorten pages to {objects}"),
            Effect::NoStreaming { in_stream: false } => write!(f, "refuse streaming lists"),
            Effect::NoStreaming { in_stream: true } => {
                write!(f, "fail streaming lists in the stream")
            }
            Effect::LagCollector(lasting) => write!(f, "hold the collector for {lasting:?}"),
            Effect::TimeTravel { back, lasting } => {
                write!(f, "relist from a server that is {back:?} behind, for {lasting:?}")
            }
            Effect::Rival => write!(f, "let a rival write first"),
            Effect::Forbid(lasting) => write!(f, "answer 403 for {lasting:?}"),
            Effect::SlowPods(lasting) => write!(f, "keep new Pods unready for {lasting:?}"),
            Effect::LosePod { index, is_evicted: true } => write!(f, "evict Pod {index}"),
            Effect::LosePod { index, is_evicted: false } => write!(f, "fail Pod {index}"),
            Effect::LandLate(by) => {
                write!(f, "cut the leader off, and apply its write {by:?} late")
            }
        }
    }
}
