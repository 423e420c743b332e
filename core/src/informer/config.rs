use alloc::format;
use core::time::Duration;

use crate::{Backoff, Failure, FailureKind};

/// How an [`Informer`](super::Informer) lists, watches and retries.
///
/// ```
/// use keelwatch_core::informer::Config;
///
/// let config = Config::default().page_size(100).streaming(false);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    pub(super) page_size: u32,
    pub(super) streaming: bool,
    pub(super) protobuf: bool,
    pub(super) backoff: Backoff,
    pub(super) response_timeout: Duration,
    pub(super) watch_timeout: Duration,
    pub(super) silence_timeout: Duration,
    pub(super) max_objects: usize,
    pub(super) max_list_bytes: usize,
    pub(super) resync: Duration,
}

/// The floor of every period, so that no setting can make an informer spin.
pub(super) const MIN_PERIOD: Duration = Duration::from_secs(1);

impl Default for Config {
    fn default() -> Self {
        Self {
            page_size: 500,
            streaming: true,
            protobuf: true,
            backoff: Backoff::default(),
            // Just past the API server's own limit, so that its error is the one reported.
            response_timeout: Duration::from_secs(65),
            watch_timeout: Duration::from_secs(300),
            silence_timeout: Duration::from_secs(120),
            max_objects: 1_000_000,
            max_list_bytes: 1 << 30,
            resync: Duration::ZERO,
        }
    }
}

impl Config {
    /// Objects per page of a list. The default is 500 and the minimum 1.
    pub fn page_size(mut self, objects: u32) -> Self {
        self.page_size = objects.max(1);
        self
    }

    /// Whether to try a streaming list before a paged one. On by default.
    pub fn streaming(mut self, enabled: bool) -> Self {
        self.streaming = enabled;
        self
    }

    /// Whether to ask for protobuf where the server has it, which costs both sides less than JSON.
    /// On by default.
    pub fn protobuf(mut self, enabled: bool) -> Self {
        self.protobuf = enabled;
        self
    }

    /// The delays between failed attempts. They start over after two healthy minutes.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// How long a watch may take to open, and a list to yield its next object. The default is
    /// 65 s and the minimum 1 s. A streaming list gives way to pages after 30 s at the most.
    pub fn response_timeout(mut self, timeout: Duration) -> Self {
        self.response_timeout = timeout.max(MIN_PERIOD);
        self
    }

    /// The server is asked to end each watch after a random time between this and twice this.
    /// The default is 5 minutes and the minimum 1 s.
    pub fn watch_timeout(mut self, timeout: Duration) -> Self {
        self.watch_timeout = timeout.max(MIN_PERIOD);
        self
    }

    /// A watch that is silent for this long is replaced, in case its connection is dead. Most
    /// resources send a bookmark every minute. The default is 2 minutes and the minimum 1 s.
    pub fn silence_timeout(mut self, timeout: Duration) -> Self {
        self.silence_timeout = timeout.max(MIN_PERIOD);
        self
    }

    /// A list of more objects than this is refused. The default is a million.
    pub fn max_objects(mut self, objects: usize) -> Self {
        self.max_objects = objects;
        self
    }

    /// A list whose new and changed objects [weigh](crate::Object::weight) more than this is
    /// refused. The default is 1 GiB.
    pub fn max_list_bytes(mut self, bytes: usize) -> Self {
        self.max_list_bytes = bytes;
        self
    }

    /// How often to replay the store to subscribers that name no period of their own. Zero, the
    /// default, means never; otherwise the minimum is 1 s.
    pub fn resync(mut self, period: Duration) -> Self {
        self.resync = period;
        self
    }

    pub(super) fn too_many_objects(&self) -> Failure {
        let message = format!("the list has more than {} objects (max_objects)", self.max_objects);
        Failure::new(FailureKind::OverLimit, message)
    }

    /// Servers may send short pages, so this leaves room beyond what the objects need.
    pub(super) fn max_pages(&self) -> usize {
        (self.max_objects / self.page_size as usize).saturating_mul(2).saturating_add(1000)
    }
}
