//! One replica, whose server and peers are played by hand.

use keelwatch_core::lease::{self, Record};
use keelwatch_core::shards::{Input, Shards};
use keelwatch_core::{FailureKind, Instant, Machine, Ticket};

use super::*;
use crate::support::{failure, outputs};

const BUCKET: Name = Name::Bucket(0);
const PEER: Name = Name::Member(7);

struct Rig {
    shards: Shards,
    now: Instant,
    leases: BTreeMap<Name, Record>,
    versions: u32,
    /// The requests for this Lease are kept in `held`.
    stalled: Option<Name>,
    held: Vec<(Ticket, Output)>,
    news: Vec<Output>,
}

impl Rig {
    fn new() -> Self {
        let (now, leases, versions, stalled, held, news) = Default::default();
        let shards = Shards::new("own", Config::default().buckets(1), 1);
        Self { shards, now, leases, versions, stalled, held, news }
    }

    fn join(mut self) -> Self {
        self.shards.join(self.now);
        self.tell(Input::Synced);
        self
    }

    fn tell(&mut self, input: Input) {
        self.shards.handle(self.now, input);
        self.serve();
    }

    fn store(&mut self, name: Name, holder: Option<&str>) -> Record {
        self.versions += 1;
        let record = Record::new(&self.versions.to_string(), holder, 15 * SECOND, 0);
        self.leases.insert(name, record.clone());
        record
    }

    fn plant(&mut self, name: Name, holder: Option<&str>) {
        let record = self.store(name, holder);
        self.tell(Input::Seen(name, record));
    }

    fn serve(&mut self) {
        use Output::{Delete, Read, Write};
        while let Some(output) = self.shards.poll_output() {
            let (Read(ticket, name) | Write(ticket, name, _) | Delete(ticket, name, _)) = output
            else {
                self.news.push(output);
                continue;
            };
            match output {
                _ if self.stalled == Some(name) => {
                    self.held.push((ticket, output));
                    continue;
                }
                Write(_, _, write) => _ = self.store(name, write.holder()),
                Delete(..) => _ = self.leases.remove(&name),
                _ => {}
            }
            let (reply, event) = match self.leases.get(&name).cloned() {
                Some(record) => {
                    (lease::Input::Stored(ticket, record.clone()), Input::Seen(name, record))
                }
                None => (lease::Input::Absent(ticket), Input::Gone(name)),
            };
            self.shards.handle(self.now, Input::Reply(reply));
            self.shards.handle(self.now, event);
        }
        self.shards.check_invariants().unwrap();
    }

    fn wait(&mut self, seconds: u32) {
        let end = self.now + seconds * SECOND;
        while self.now < end {
            self.now = self.shards.deadline().map_or(end, |at| at.clamp(self.now, end));
            self.shards.handle_timeout(self.now);
            self.serve();
        }
    }

    /// Answers the latest of the held requests, and forgets them all.
    fn answer(&mut self, reply: impl FnOnce(Ticket) -> lease::Input) {
        let (ticket, _) = std::mem::take(&mut self.held).pop().expect("a request is held");
        self.tell(Input::Reply(reply(ticket)));
    }

    fn fail(&mut self, kind: FailureKind) {
        self.answer(|ticket| lease::Input::Failed(ticket, failure(kind)));
    }

    fn term(&self) -> Option<u64> {
        self.shards.term(self.now, 0)
    }

    fn failures(&self) -> Vec<FailureKind> {
        let kinds = self.news.iter().filter_map(|output| match output {
            Output::Failing(failure) => Some(failure.kind()),
            _ => None,
        });
        kinds.collect()
    }

    fn own_member(&self) -> Name {
        *self.leases.keys().find(|name| matches!(name, Name::Member(_))).unwrap()
    }
}

#[test]
fn it_reports_its_members_its_buckets_and_its_work() {
    let mut rig = Rig::new();
    rig.plant(PEER, Some("peer"));
    rig.plant(BUCKET, Some("peer"));
    let standing = |rig: &Rig| {
        let mut status = rig.shards.status(rig.now);
        let bucket = status.buckets.remove(0);
        let [holder, assignee] = [bucket.holder, bucket.assignee].map(Option::unwrap_or_default);
        format!("{:?}: {holder} to {assignee}, {} running", status.members, bucket.running)
    };
    assert_eq!(standing(&rig), r#"["peer"]: peer to peer, 0 running"#);
    let mut rig = rig.join();
    rig.tell(Input::Gone(PEER));
    assert_eq!(standing(&rig), r#"["own"]: peer to own, 0 running"#);
    assert_eq!(rig.shards.changes(), 0);

    rig.plant(BUCKET, None);
    let permit = rig.shards.begin_work(rig.now, 0, rig.term().unwrap()).unwrap();
    assert_eq!(standing(&rig), r#"["own"]: own to own, 1 running"#);
    assert_eq!((rig.shards.identity(), rig.shards.changes()), ("own", 1));
    assert!(!rig.shards.end_work(rig.now, permit), "nothing waits for it");

    rig.shards.leave(rig.now);
    rig.serve();
    assert_eq!(rig.shards.changes(), 2);
    rig.news.retain(|output| !matches!(output, Output::Cancel(_)));
    let counts = [1, 2, 1].map(Output::Members);
    let rest = [Output::Acquired(0), Output::Members(0), Output::Lost(0), Output::Finished];
    assert_eq!(rig.news, [&counts[..], &rest].concat());
}

#[test]
fn it_asks_for_no_share_before_its_watch_has_synced_and_joins_only_once() {
    let mut rig = Rig::new();
    rig.shards.join(rig.now);
    rig.wait(10);
    assert!(rig.leases.keys().eq([&Name::Set]));
    rig.tell(Input::Synced);
    let term = rig.term().unwrap();
    rig.shards.join(rig.now);
    assert_eq!((outputs(&mut rig.shards), rig.term()), (vec![], Some(term)));
}

#[test]
fn a_term_that_has_lapsed_gives_no_permit_and_its_permits_do_not_come_back() {
    let mut rig = Rig::new().join();
    let term = rig.term().unwrap();
    let permit = rig.shards.begin_work(rig.now, 0, term).unwrap();
    assert!(rig.shards.permits(rig.now, &permit));
    rig.now = rig.now + 11 * SECOND;
    assert_eq!(rig.shards.begin_work(rig.now, 0, term), None);
    rig.serve();
    assert!(rig.news.contains(&Output::Lost(0)));

    rig.wait(30);
    assert!(rig.term() > Some(term) && !rig.shards.permits(rig.now, &permit));
    assert_eq!(rig.shards.begin_work(rig.now, 0, term), None);
}

#[test]
fn a_bucket_whose_lease_is_deleted_under_its_holder_must_still_run_out() {
    let mut rig = Rig::new();
    rig.plant(BUCKET, Some("peer"));
    let mut rig = rig.join();
    rig.wait(10);
    rig.leases.remove(&BUCKET);
    rig.tell(Input::Gone(BUCKET));
    rig.wait(14);
    assert_eq!(rig.term(), None);
    rig.wait(1);
    assert!(rig.term().is_some());
}

#[test]
fn an_abandoned_lease_is_deleted_at_the_version_that_ran_out() {
    let abandoned = || {
        let mut rig = Rig::new().join();
        rig.stalled = Some(PEER);
        rig.plant(PEER, Some("peer"));
        let version = rig.versions.to_string();
        rig.wait(15);
        assert_eq!(rig.held, []);
        rig.wait(1);
        assert!(matches!(&rig.held[..], [(_, Output::Delete(_, _, Some(at)))] if *at == version));
        rig
    };
    let requests_within = |mut rig: Rig, seconds| {
        rig.wait(seconds);
        rig.held.len()
    };

    let mut rig = abandoned();
    rig.answer(lease::Input::Absent);
    assert_eq!(requests_within(rig, 60), 0);

    let mut rig = abandoned();
    rig.fail(FailureKind::Server);
    assert_eq!(rig.failures(), [FailureKind::Server]);
    rig.wait(4);
    rig.fail(FailureKind::Server);
    assert_eq!(rig.failures().len(), 1);
    rig.tell(Input::Gone(PEER));
    assert_eq!(rig.shards.status(rig.now).failure, None);

    // The watch is behind.
    for (kind, seconds, requests) in
        [(FailureKind::Conflict, 14, 0), (FailureKind::NotFound, 15, 1)]
    {
        let mut rig = abandoned();
        rig.fail(kind);
        assert_eq!((rig.failures(), requests_within(rig, seconds)), (vec![], requests));
    }

    // The watch is ahead, so the reply is old news.
    let mut rig = abandoned();
    rig.plant(PEER, None);
    rig.answer(lease::Input::Absent);
    assert_eq!(requests_within(rig, 1), 1);

    let mut rig = abandoned();
    rig.plant(PEER, Some("peer"));
    assert!(rig.news.contains(&Output::Cancel(rig.held[0].0)));
}

#[test]
fn the_reply_that_frees_a_bucket_is_enough_to_take_it_up() {
    let mut rig = Rig::new();
    rig.plant(BUCKET, Some("peer"));
    rig.stalled = Some(BUCKET);
    let mut rig = rig.join();
    rig.wait(16);
    assert!(matches!(&rig.held[..], [(_, Output::Write(_, _, write))] if write.holder().is_none()));
    let free = rig.store(BUCKET, None);
    rig.stalled = None;
    rig.answer(|ticket| lease::Input::Stored(ticket, free));
    assert!(rig.term().is_some());
}

#[test]
fn it_tries_to_delete_its_own_lease_for_ten_seconds_and_then_says_no_more() {
    let mut rig = Rig::new().join();
    rig.stalled = Some(rig.own_member());
    rig.shards.leave(rig.now);
    rig.serve();
    rig.fail(FailureKind::Server);
    assert_eq!(rig.failures(), [FailureKind::Server]);
    rig.wait(9);
    assert_eq!(
        (rig.held.len(), rig.shards.is_leaving(), rig.shards.is_finished()),
        (2, true, false)
    );
    // The last attempt gets its time.
    rig.wait(5);
    assert_eq!((rig.news.pop(), rig.shards.deadline()), (Some(Output::Finished), None));

    rig.news.clear();
    rig.plant(PEER, Some("peer"));
    rig.shards.leave(rig.now);
    rig.wait(60);
    assert_eq!((rig.news, rig.shards.is_finished()), (vec![], true));
}

#[test]
fn the_timings_are_part_of_the_layout() {
    let timings = lease::Config::new(60 * SECOND, 30 * SECOND, 5 * SECOND).unwrap();
    let config = Config::default().buckets(5000).key("tenant").lease(timings);
    assert_eq!(config.layout(), "shards v1: 1024 buckets by tenant, for 60s");
    assert_eq!(config.longest_silence(), 10 * SECOND);
    assert_eq!(Name::Set.within("shop"), "shop");
}

#[test]
fn work_ends_five_seconds_before_the_sets_own_lease_could_go_to_another() {
    let mut rig = Rig::new().join();
    rig.stalled = Some(Name::Set);
    rig.wait(24);
    assert!(rig.term().is_some());
    rig.wait(1);
    assert_eq!(rig.term(), None);
}
