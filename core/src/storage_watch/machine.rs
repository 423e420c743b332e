use super::link::Link;
use super::pipeline::Pipeline;
use super::protocol::Outbox;
use super::{Config, Event, Input, Output, Range};
use crate::machine::ensure;
use crate::time::earliest;
use crate::{BrokenInvariant, Failure, FailureKind, Instant, Machine};

/// A watch of a range of keys, whose values decode to `O`. The [module](super) has an example.
#[derive(Debug)]
pub struct StorageWatch<O> {
    link: Link,
    pipeline: Pipeline<O>,
    out: Outbox,
}

/// A report on a [`StorageWatch`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The last revision that was received whole. While pages are read, it is theirs. `None`
    /// until etcd has first answered.
    pub received: Option<u64>,
    /// The last revision that was delivered whole, from which another watch could take over.
    pub cursor: Option<u64>,
    /// The member that is being asked, or will be next.
    pub member: usize,
    /// The latest failure, while requests are failing.
    pub failure: Option<Failure>,
    /// How many changes and bookmarks wait to be delivered.
    pub buffered_events: usize,
    /// The size of their keys and values.
    pub buffered_bytes: usize,
    /// How many values are being decoded.
    pub decoding: usize,
}

impl<O> StorageWatch<O> {
    /// A watch that does nothing until it is [started](Self::start). The `seed` decides its
    /// jitter.
    pub fn new(range: Range, config: Config, seed: u64) -> Self {
        let pipeline = Pipeline::new(config.clone());
        Self { link: Link::new(range, config, seed), pipeline, out: Outbox::default() }
    }

    /// A machine that delivers one page of the contents as additions, and finishes.
    ///
    /// Without a `token`, that is the first page at the latest revision. With the
    /// [token](Self::next_page) of an earlier page, it is the next at the same revision.
    pub fn page(
        range: Range,
        token: Option<&str>,
        config: Config,
        seed: u64,
    ) -> Result<Self, Failure> {
        let watch = Self::new(range, config, seed);
        let foreign = || Failure::new(FailureKind::Rejected, "the token is not one of this range");
        Ok(Self { link: watch.link.for_one_page(token).ok_or_else(foreign)?, ..watch })
    }

    /// Makes the first request. Later calls do nothing.
    pub fn start(&mut self, now: Instant) {
        self.link.start();
        self.settle(now);
    }

    /// Stops receiving. The revisions that have been received whole are still delivered.
    pub fn drain(&mut self) {
        self.link.end(&mut self.out);
    }

    /// Finishes at once and without an error, and lets go of everything that it holds.
    pub fn cancel(&mut self) {
        self.drain();
        self.pipeline.clear();
        self.out.outputs.retain(|output| !matches!(output, Output::Decode { .. }));
    }

    /// The next event, if it is ready. Any other call may have made one so. An error comes after
    /// all that was received before it, and nothing follows it.
    pub fn poll_event(&mut self, now: Instant) -> Option<Result<Event<O>, Failure>> {
        while let Some(popped) = self.pipeline.pop() {
            if let Some(Err(_)) = popped {
                self.cancel();
            }
            self.settle(now);
            if popped.is_some() {
                return popped;
            }
        }
        None
    }

    /// Whether to take another response from the watch. Leaving it in the network is how a slow
    /// consumer holds etcd back.
    pub fn has_room(&self) -> bool {
        self.pipeline.has_room()
    }

    /// Whether no event will ever follow.
    pub fn is_finished(&self) -> bool {
        self.link.has_ended() && self.pipeline.len() == 0
    }

    /// The token of the page after this machine's [one](Self::page), once that has been read.
    pub fn next_page(&self) -> Option<&str> {
        self.link.next_page.as_deref()
    }

    /// A full report.
    pub fn status(&self) -> Status {
        Status {
            received: self.link.revision,
            cursor: self.pipeline.cursor(),
            member: self.link.member,
            failure: self.link.failure.clone(),
            buffered_events: self.pipeline.len(),
            buffered_bytes: self.pipeline.bytes(),
            decoding: self.pipeline.decoding(),
        }
    }

    fn settle(&mut self, now: Instant) {
        self.pipeline.dispatch(now, &mut self.out);
        if self.has_room() {
            self.link.proceed(now, &mut self.out);
        }
    }
}

impl<O> crate::machine::Sealed for StorageWatch<O> {}

impl<O> Machine for StorageWatch<O> {
    type Input = Input<O>;
    type Output = Output;

    fn handle(&mut self, now: Instant, input: Input<O>) {
        let Self { link, pipeline, out } = self;
        match input {
            Input::Reply { ticket, reply } => link.handle(now, (ticket, reply), pipeline, out),
            Input::Decoded { ticket, decoded } => pipeline.decoded(ticket, decoded),
        }
        self.settle(now);
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.link.handle_timeout(now, &mut self.pipeline, &mut self.out);
        self.pipeline.handle_timeout(now);
        self.settle(now);
    }

    fn poll_output(&mut self) -> Option<Output> {
        self.out.outputs.pop_front()
    }

    fn deadline(&self) -> Option<Instant> {
        earliest([self.link.deadline(), self.pipeline.deadline()])
    }

    fn check_invariants(&self) -> Result<(), BrokenInvariant> {
        let cursor = self.pipeline.cursor();
        ensure(cursor <= self.link.revision, "only what was received is delivered")?;
        ensure(!self.is_finished() || self.deadline().is_none(), "the finished have no timers")?;
        self.pipeline.check_invariants()
    }
}
