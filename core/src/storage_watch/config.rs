use core::time::Duration;

use crate::Backoff;

/// Where a [`StorageWatch`](super::StorageWatch) starts, and how much it holds.
///
/// | [`revision`](Self::revision) | [`initial_events`](Self::initial_events) | Begins with the contents | Then changes after |
/// |---|---|---|---|
/// | 0 | unset or true | yes | the revision of those contents |
/// | 0 | false | no | the current revision |
/// | N | unset or false | no | N |
/// | N | true | yes, the latest | the revision of those contents |
///
/// ```
/// use keelwatch_core::storage_watch::Config;
///
/// let as_a_streaming_list = Config::default().initial_events(true).bookmarks(true);
/// let resuming = Config::default().revision(4711);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    pub(super) revision: u64,
    pub(super) initial_events: Option<bool>,
    pub(super) bookmarks: bool,
    pub(super) filtered: bool,
    pub(super) survive_bad_values: bool,
    pub(super) members: usize,
    pub(super) first_member: usize,
    pub(super) backoff: Option<Backoff>,
    pub(super) response_timeout: Duration,
    pub(super) page_size: u32,
    pub(super) concurrency: usize,
    pub(super) buffer_events: usize,
    pub(super) buffer_bytes: usize,
    pub(super) max_revision_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            revision: 0,
            initial_events: None,
            bookmarks: false,
            filtered: false,
            survive_bad_values: false,
            members: 1,
            first_member: 0,
            backoff: Some(Backoff::default()),
            response_timeout: Duration::from_secs(30),
            page_size: 1000,
            concurrency: 10,
            buffer_events: 100,
            buffer_bytes: 16 << 20,
            max_revision_bytes: 256 << 20,
        }
    }
}

impl Config {
    /// The revision to start from, which is a `resourceVersion`. One that etcd has not reached
    /// fails as [`Rewound`](crate::FailureKind::Rewound). The default is 0.
    pub fn revision(mut self, revision: u64) -> Self {
        self.revision = revision;
        self
    }

    /// Whether to begin with the contents, as `sendInitialEvents` does.
    pub fn initial_events(mut self, send: bool) -> Self {
        self.initial_events = Some(send);
        self
    }

    /// Whether to deliver etcd's progress as bookmarks, and to mark the end of initial events
    /// that were asked for outright. Off by default.
    pub fn bookmarks(mut self, enabled: bool) -> Self {
        self.bookmarks = enabled;
        self
    }

    /// Whether a value can be [unwanted](super::Decoded::Unwanted). The previous value of each
    /// update is then decoded too. Off by default.
    pub fn filtered(mut self, filtered: bool) -> Self {
        self.filtered = filtered;
        self
    }

    /// Whether a value that cannot be decoded is an event, instead of the error that ends the
    /// watch. A decoding that [takes too long](Self::response_timeout) ends it either way. Off by
    /// default.
    pub fn survive_bad_values(mut self, survive: bool) -> Self {
        self.survive_bad_values = survive;
        self
    }

    /// How many members can be asked, and the number of the one to try first. After a failure,
    /// the next is tried at once.
    pub fn members(mut self, count: usize, first: usize) -> Self {
        self.members = count.max(1);
        self.first_member = first % self.members;
        self
    }

    /// The delays once every member has failed in turn. With `None`, that ends the watch.
    pub fn backoff(mut self, backoff: Option<Backoff>) -> Self {
        self.backoff = backoff;
        self
    }

    /// How long a read, the opening of a watch or the decoding of a value may take. The default
    /// is 30 s and the minimum 1 s.
    pub fn response_timeout(mut self, timeout: Duration) -> Self {
        self.response_timeout = timeout.max(Duration::from_secs(1));
        self
    }

    /// Keys per page, from 1 to 10,000. The default is 1,000. It is halved whenever a page is
    /// [too large](crate::FailureKind::OverLimit) to receive.
    pub fn page_size(mut self, keys: u32) -> Self {
        self.page_size = keys.clamp(1, 10_000);
        self
    }

    /// How many values are decoded at a time. The default is 10 and the minimum 1.
    pub fn concurrency(mut self, values: usize) -> Self {
        self.concurrency = values.max(1);
        self
    }

    /// Reading pauses while this many events wait for the consumer, or this many bytes of keys
    /// and values. The last response may overshoot both. The defaults are 100 and 16 MiB.
    pub fn buffer(mut self, events: usize, bytes: usize) -> Self {
        (self.buffer_events, self.buffer_bytes) = (events.max(1), bytes.max(1));
        self
    }

    /// A revision is held until all its fragments are there. One with more bytes than this ends
    /// the watch. The default is 256 MiB.
    pub fn max_revision_bytes(mut self, bytes: usize) -> Self {
        self.max_revision_bytes = bytes;
        self
    }

    pub(super) fn reads_contents(&self) -> bool {
        self.initial_events.unwrap_or(self.revision == 0)
    }

    pub(super) fn marks_end_of_contents(&self) -> bool {
        self.bookmarks && self.initial_events == Some(true)
    }
}
