//! Connects one watch after another to etcd, the decoders and the consumer.

use std::collections::VecDeque;
use std::time::Duration;

use keelwatch_core::storage_watch::{Decoded, Entry, Input, Output, Reply, StorageWatch};
use keelwatch_core::{FailureKind, Instant, Machine, Ticket};

use super::consumer::Consumer;
use super::request::{CATCH_UP_BATCH, Request, Stage, failed};
use super::settings::{Dice, Settings, TIMEOUT};
use super::store::{KEYS, Kind, MAX_WEIGHT, Object, Store, decode, identify};
use super::{Op, Step};
use crate::watches::pick;

pub(super) struct World {
    dice: Dice,
    now: Instant,
    store: Store,
    /// A bit for each member without a leader.
    isolated: u8,
    run: Run,
    trace: Vec<Step>,
}

/// One watch, and all that it has under way.
struct Run {
    settings: Settings,
    watch: StorageWatch<Object>,
    consumer: Consumer,
    request: Option<Request>,
    decoding: Vec<(Ticket, Entry, Instant)>,
    late: Vec<Input<Object>>,
    /// How many changes the last reply had.
    overshoot: usize,
    is_stopped: bool,
}

impl Run {
    fn start(dice: &mut Dice, store: &Store, now: Instant) -> Self {
        let settings = Settings::roll(dice, store.revision());
        let mut watch = settings.watch(dice);
        watch.start(now);
        Self {
            settings,
            watch,
            consumer: Consumer::new(settings),
            request: None,
            decoding: Vec::new(),
            late: Vec::new(),
            overshoot: 0,
            is_stopped: false,
        }
    }
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let (mut dice, mut store, now) = (Dice(seed), Store::new(), Instant::ORIGIN);
        for _ in 0..dice.below(8) {
            write(&mut store, dice.below(256) as u8, &mut dice);
        }
        let run = Run::start(&mut dice, &store, now);
        let mut world = Self { dice, now, store, isolated: 0, run, trace: Vec::new() };
        world.check();
        world
    }

    pub(super) fn apply(&mut self, op: Op) {
        use FailureKind::{Connection, Server, Throttled, Timeout};
        let Self { store, run, .. } = self;
        match op {
            Op::Write(keys, how) => write(store, keys, &mut Dice(how.into())),
            Op::Garble(key) => store.commit([(usize::from(key) % KEYS.len(), Some(Kind::Garbled))]),
            // One is enough, and more would make a run slow.
            Op::Burst(..) if store.revision() > CATCH_UP_BATCH as u64 => {}
            Op::Burst(more, compacts) => {
                store.compacts_between_batches = compacts;
                let kinds = [Some(Kind::Labelled), None].into_iter().cycle();
                let kinds = kinds.take(CATCH_UP_BATCH + usize::from(more));
                kinds.for_each(|kind| store.commit([(2, kind)]));
            }
            Op::Compact(how) => {
                let next = run.request.as_ref().and_then(Request::next_revision);
                let marks = [run.watch.status().received, next, None];
                let mark = marks[usize::from(how % 3)].unwrap_or(store.revision());
                let at = (mark + u64::from(how / 3 % 3)).saturating_sub(u64::from(how / 9 % 2));
                store.compacted = at.clamp(store.compacted, store.revision());
            }
            Op::Serve(splits) => self.serve(splits),
            Op::Progress(lag) => {
                run.request.iter_mut().for_each(|it| it.report_progress(u64::from(lag % 4)));
            }
            Op::Deliver => self.deliver(),
            Op::Fail(how) => {
                let reply = failed([Connection, Server, Throttled, Timeout][usize::from(how % 4)]);
                if let Some(Request { ticket, .. }) = run.request {
                    run.watch.handle(self.now, Input::Reply { ticket, reply });
                }
            }
            Op::Isolate(members) => self.isolated = members,
            Op::Late(which) => {
                if let Some(at) = pick(&run.late, which) {
                    let before = run.watch.status();
                    run.watch.handle(self.now, run.late[run.late.len() - 1 - at].clone());
                    assert_eq!(run.watch.status(), before, "a late answer had an effect");
                }
            }
            Op::Decode(which) => {
                if let Some(at) = pick(&run.decoding, which) {
                    let (ticket, entry, _) = run.decoding.remove(at);
                    let decoded = decode(&entry, run.settings.filtered);
                    run.watch.handle(self.now, Input::Decoded { ticket, decoded });
                    run.late.push(Input::Decoded { ticket, decoded: Decoded::Unwanted });
                }
            }
            Op::Poll => self.poll(),
            Op::Flow => {
                let steps = [Op::Serve(0), Op::Deliver, Op::Decode(0), Op::Poll];
                return steps.into_iter().for_each(|op| self.apply(op));
            }
            Op::Wait(tenths) => self.wait(self.now + Duration::from_millis(100) * tenths.into()),
            Op::Stop(gently) => {
                run.is_stopped = true;
                if gently {
                    run.watch.drain();
                } else {
                    run.watch.cancel();
                    run.decoding.clear();
                    assert!(run.watch.is_finished());
                }
            }
        }
        self.check();
    }

    pub(super) fn converge(mut self) -> Vec<Step> {
        let mut has_reported = false;
        for _ in 0..100_000 {
            self.isolated &= !1;
            let (current, status) = (self.store.revision(), self.run.watch.status());
            let is_idle = self.run.request.as_ref().is_some_and(|request| {
                let is_synced = matches!(request.stage, Stage::Synced(_, next) if next > current);
                is_synced && request.replies.is_empty() && status.buffered_events == 0
            });
            if is_idle && has_reported {
                assert_eq!(status.cursor, Some(current));
                assert_eq!(
                    self.run.consumer.bookmark,
                    self.run.settings.bookmarks.then_some(current)
                );
                assert_eq!((status.failure, self.run.watch.deadline()), (None, None));
                return self.trace;
            } else if is_idle {
                has_reported = true;
                self.apply(Op::Progress(0));
            }
            self.apply(Op::Flow);
            let is_unanswered = self.run.request.as_ref().is_none_or(|it| self.is_isolated(it));
            if is_unanswered && self.run.decoding.is_empty() {
                self.apply(Op::Wait(100));
            }
            has_reported &= self.run.watch.status().received.is_some() && !is_unanswered;
        }
        panic!("it never caught up: {:?}", self.run.watch.status());
    }

    fn is_isolated(&self, request: &Request) -> bool {
        self.isolated >> request.member & 1 == 1
    }

    fn serve(&mut self, splits: u8) {
        let Some(mut request) = self.run.request.take() else { return };
        if !self.is_isolated(&request) {
            request.serve(&mut self.store, self.run.settings.max_page, splits);
        } else if matches!(request.stage, Stage::CatchingUp(..) | Stage::Synced(..)) {
            request.replies.push_back(failed(FailureKind::Connection));
            request.stage = Stage::Over;
        }
        self.run.request = Some(request);
    }

    fn deliver(&mut self) {
        let run = &mut self.run;
        let Some(request) = run.request.as_mut().filter(|_| run.watch.has_room()) else { return };
        let (ticket, Some(reply)) = (request.ticket, request.replies.pop_front()) else { return };
        run.overshoot = match &reply {
            Reply::Page { entries, .. } => entries.len(),
            Reply::Changes { changes, .. } => changes.len(),
            _ => 0,
        };
        if let Reply::Page { revision, .. } = reply {
            run.consumer.learn(&self.store, revision);
            run.late.push(Input::Reply { ticket, reply: reply.clone() });
            run.request = None;
        }
        run.watch.handle(self.now, Input::Reply { ticket, reply });
    }

    fn poll(&mut self) {
        let run = &mut self.run;
        let Some(event) = run.watch.poll_event(self.now) else { return };
        run.consumer.take(&self.store, &event);
        if let Err(failure) = &event {
            assert!(run.watch.is_finished());
            run.decoding.clear();
            if failure.kind() == FailureKind::Expired {
                run.consumer.check_expiry(&self.store, &run.watch.status());
            }
        }
        self.trace.push(Step::Event(event));
    }

    fn wait(&mut self, end: Instant) {
        while self.now < end {
            let run = &mut self.run;
            self.now = run.watch.deadline().map_or(end, |at| at.clamp(self.now, end));
            for (ticket, entry, _) in run.decoding.extract_if(.., |job| job.2 <= self.now) {
                run.consumer.overdue.push(identify(&entry));
                let decoded = decode(&entry, run.settings.filtered);
                run.late.push(Input::Decoded { ticket, decoded });
            }
            run.watch.handle_timeout(self.now);
            assert!(run.watch.deadline().is_none_or(|at| at > self.now), "a deadline stays due");
            self.check();
        }
    }

    fn check(&mut self) {
        while let Some(output) = self.run.watch.poll_output() {
            self.perform(output.clone());
            self.trace.push(Step::Output(output));
        }
        let Run { settings, watch, consumer, decoding, overshoot, .. } = &mut self.run;
        let status = watch.status();
        watch.check_invariants().unwrap();
        consumer.check_cursor(&self.store, status.cursor);

        // The last reply can also release a revision that was held, and add a bookmark or error.
        let overshoot = *overshoot + KEYS.len() + 1;
        assert!(status.buffered_events < settings.buffer_events + overshoot);
        assert!(status.buffered_bytes < settings.buffer_bytes + overshoot * MAX_WEIGHT);
        assert!(status.decoding == decoding.len() && decoding.len() <= settings.concurrency);

        if watch.is_finished() {
            assert!(consumer.has_failed || self.run.is_stopped, "it ended in silence");
            assert!(self.run.request.is_none(), "a request outlives the watch");
            self.run = Run::start(&mut self.dice, &self.store, self.now);
            self.check();
        }
    }

    fn perform(&mut self, output: Output) {
        let run = &mut self.run;
        let (ticket, member, stage) = match output {
            Output::Read { ticket, member, read, .. } => (ticket, member, Stage::Reading(read)),
            Output::Watch { ticket, member, range, revision, .. } => {
                (ticket, member, Stage::Opening(range, revision))
            }
            Output::Decode { ticket, entry, .. } => {
                let Object { key, written, version } = identify(&entry);
                let is_needed = written == version || self.store.get(key, version).is_none();
                assert!(is_needed || run.settings.filtered, "{entry:?} is decoded for nothing");
                return run.decoding.push((ticket, entry, self.now + TIMEOUT));
            }
            Output::Cancel(ticket) => {
                let Some(request) = run.request.take_if(|it| it.ticket == ticket) else { return };
                let replies = request.replies.into_iter().take(3);
                let replies = replies.chain([failed(FailureKind::Expired)]);
                return run.late.extend(replies.map(|reply| Input::Reply { ticket, reply }));
            }
            _ => return,
        };
        assert!(run.request.is_none(), "two requests are outstanding");
        assert!(member < run.settings.members && run.watch.has_room() && !run.is_stopped);
        run.request = Some(Request { ticket, member, stage, replies: VecDeque::new() });
    }
}

fn write(store: &mut Store, keys: u8, dice: &mut Dice) {
    let kinds = [Some(Kind::Labelled), Some(Kind::Labelled), Some(Kind::Plain), None];
    let keys = (0..KEYS.len()).filter(|key| keys >> key & 1 == 1);
    store.commit(keys.map(|key| (key, dice.among(kinds))));
}
