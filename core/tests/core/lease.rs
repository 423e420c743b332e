use std::time::Duration;

use keelwatch_core::lease::{Config, Input, Lease, Output, Record, Write};
use keelwatch_core::{Failure, FailureKind, Instant, Machine, Ticket};

use crate::support::{failure, outputs};

/// A candidate called `me`, and a server that answers it at once while it is reachable.
struct Rig {
    lease: Lease,
    now: Instant,
    stored: Option<Record>,
    reachable: bool,
    writes: Vec<Write>,
    /// Each gain and loss of leadership, with its time in seconds.
    events: Vec<(Output, u64)>,
}

fn held_by(holder: &str, version: &str, seconds: u64) -> Option<Record> {
    Some(Record::new(version, Some(holder), Duration::from_secs(seconds), 4))
}

impl Rig {
    fn new(stored: Option<Record>) -> Self {
        let lease = Lease::new("me", Config::default(), 1);
        Self {
            lease,
            now: Instant::ORIGIN,
            stored,
            reachable: true,
            writes: vec![],
            events: vec![],
        }
    }

    fn run_until(&mut self, second: u64) {
        let end = Instant::ORIGIN + Duration::from_secs(second);
        loop {
            for output in outputs(&mut self.lease) {
                self.perform(output);
            }
            match (self.lease.poll_output(), self.lease.deadline()) {
                (Some(output), _) => self.perform(output),
                (None, Some(deadline)) if deadline <= end => {
                    self.now = self.now.max(deadline);
                    self.lease.handle_timeout(self.now);
                }
                (None, _) => return self.now = end,
            }
        }
    }

    fn perform(&mut self, output: Output) {
        let ticket = match output {
            Output::Read(ticket) if self.reachable => ticket,
            Output::Write(ticket, write) if self.reachable => {
                let version = format!("w{}", self.writes.len());
                self.stored = Some(Record::new(
                    &version,
                    write.holder(),
                    write.duration(),
                    write.transitions(),
                ));
                self.writes.push(write);
                ticket
            }
            Output::Acquired | Output::Lost | Output::Finished => {
                return self.events.push((output, self.now.since(Instant::ORIGIN).as_secs()));
            }
            _ => return,
        };
        let answer =
            self.stored.clone().map_or(Input::Absent(ticket), |it| Input::Stored(ticket, it));
        self.lease.handle(self.now, answer);
    }
}

#[test]
fn anothers_lease_is_taken_after_its_own_duration_unchanged() {
    let mut rig = Rig::new(held_by("other", "1", 40));
    rig.run_until(45);
    assert_eq!(rig.events, [(Output::Acquired, 40)]);
    let summary = |write: &Write| {
        (write.replaces().map(str::to_owned), write.transitions(), write.changes_hands())
    };
    assert_eq!(summary(&rig.writes[0]), (Some("1".into()), 5, true));
    assert_eq!(summary(&rig.writes[1]), (Some("w0".into()), 5, false));
}

#[test]
fn a_lease_that_is_renewed_is_never_taken_and_a_released_one_is_at_once() {
    let mut rig = Rig::new(None);
    for second in (10..100).step_by(10) {
        rig.stored = held_by("other", &second.to_string(), 15);
        rig.run_until(second);
    }
    assert_eq!(rig.writes, []);
    rig.stored = held_by("", "released", 1);
    rig.run_until(94);
    assert!(rig.lease.term(rig.now).is_some());
}

#[test]
fn a_deleted_lease_has_to_run_out_too() {
    let mut rig = Rig::new(held_by("other", "1", 15));
    rig.run_until(1);
    rig.stored = None;
    rig.run_until(16);
    assert_eq!(rig.events, []);
    rig.run_until(20);
    assert_eq!(rig.writes[0].replaces(), None);
}

#[test]
fn a_leader_that_is_cut_off_steps_down_in_time_and_can_lead_again() {
    let mut rig = Rig::new(None);
    rig.run_until(5);
    rig.reachable = false;
    assert_eq!(rig.lease.term(Instant::ORIGIN + Duration::from_secs(14)), None);
    rig.run_until(60);
    assert_eq!(rig.events, [(Output::Acquired, 0), (Output::Lost, 14)]);
    rig.reachable = true;
    rig.run_until(70);
    assert_eq!(rig.lease.term(rig.now), Some(2));
}

#[test]
fn releasing_frees_only_our_own_lease_and_does_not_wait_for_ever() {
    for (stored, reachable, freed, finished_at) in [
        (None, true, true, 1),
        (None, false, false, 11),
        (held_by("other", "1", 15), true, false, 1),
    ] {
        let mut rig = Rig::new(stored);
        rig.run_until(1);
        rig.reachable = reachable;
        rig.lease.release(rig.now);
        assert_eq!(rig.lease.term(rig.now), None);
        rig.run_until(100);
        assert_eq!(rig.writes.last().is_some_and(|write| write.holder().is_none()), freed);
        assert_eq!(rig.events.last(), Some(&(Output::Finished, finished_at)));
    }
}

#[test]
fn unsafe_timings_are_refused() {
    for millis in [
        [15_500, 10_000, 2000],
        [10_000, 10_000, 2000],
        [15_000, 10_000, 6000],
        [15_000, 10_000, 0],
    ] {
        let [duration, deadline, period] = millis.map(Duration::from_millis);
        assert!(Config::new(duration, deadline, period).is_err(), "{millis:?}");
    }
}

#[test]
fn timings_at_the_very_limits_are_accepted() {
    let [duration, deadline, period] = [11, 10, 5].map(Duration::from_secs);
    assert!(Config::new(duration, deadline, period).is_ok());
    let too_long = Duration::from_secs(1 << 31);
    assert!(Config::new(too_long, deadline, period).unwrap_err().to_string().contains("31 bits"));
}

#[test]
fn a_candidate_tells_who_holds_the_lease_and_how_far_its_release_is() {
    let mut rig = Rig::new(held_by("other", "1", 15));
    rig.run_until(1);
    assert_eq!((rig.lease.identity(), rig.lease.holder()), ("me", Some("other")));
    rig.run_until(15);
    let stage = |rig: &Rig| (rig.lease.is_releasing(), rig.lease.is_finished());
    assert_eq!((rig.lease.holder(), stage(&rig)), (Some("me"), (false, false)));
    rig.lease.release(rig.now);
    assert_eq!(stage(&rig), (true, false));
    rig.run_until(16);
    assert_eq!((rig.lease.holder(), stage(&rig)), (None, (true, true)));
}

#[test]
fn creating_and_freeing_change_hands_and_renewing_does_not() {
    let mut rig = Rig::new(None);
    rig.run_until(3);
    rig.lease.release(rig.now);
    rig.run_until(4);
    let summary = |it: &Write| (it.changes_hands(), it.duration().as_secs(), it.transitions());
    let writes = Vec::from_iter(rig.writes.iter().map(summary));
    assert_eq!(writes, [(true, 15, 0), (false, 15, 0), (true, 1, 0)]);
}

/// Waits for the next request, and answers it. Gives what the candidate said then.
fn answer_next(rig: &mut Rig, answer: impl FnOnce(Ticket) -> Input) -> Vec<Output> {
    let ticket = loop {
        match rig.lease.poll_output() {
            Some(Output::Read(ticket) | Output::Write(ticket, _)) => break ticket,
            Some(_) => {}
            None => {
                rig.now = rig.lease.deadline().unwrap();
                rig.lease.handle_timeout(rig.now);
            }
        }
    };
    rig.lease.handle(rig.now, answer(ticket));
    outputs(&mut rig.lease)
}

#[test]
fn each_new_cause_of_failure_is_reported_once_and_a_lost_race_never() {
    use FailureKind::{Conflict, Forbidden, Server};
    let mut rig = Rig::new(None);
    for (kind, is_reported) in
        [(Server, true), (Server, false), (Conflict, false), (Forbidden, true)]
    {
        let said = answer_next(&mut rig, |ticket| Input::Failed(ticket, failure(kind)));
        assert_eq!(said, Vec::from_iter(is_reported.then(|| Output::Failing(failure(kind)))));
        assert_eq!(rig.lease.failure(), Some(&failure(kind)));
        let pause = rig.lease.deadline().unwrap().since(rig.now);
        assert!((1000..2000).contains(&pause.as_millis()), "{pause:?}");
    }
    rig.run_until(10);
    assert_eq!(rig.lease.failure(), None);
}

#[test]
fn a_request_gets_a_third_of_the_renew_deadline() {
    let mut lease = Lease::new("me", Config::default(), 1);
    lease.handle_timeout(Instant::ORIGIN);
    let Some(Output::Read(ticket)) = lease.poll_output() else { panic!() };
    let limit = Instant::ORIGIN + Duration::from_secs(10) / 3;
    lease.handle_timeout(Instant::ORIGIN + Duration::from_secs(3));
    assert_eq!((lease.poll_output(), lease.deadline()), (None, Some(limit)));
    lease.handle_timeout(limit);
    assert_eq!(lease.poll_output(), Some(Output::Cancel(ticket)));
    assert_eq!(lease.failure().unwrap().to_string(), "timed out: no answer within 3.3s");
}

#[test]
fn a_leader_whose_lease_was_deleted_makes_it_again() {
    let mut rig = Rig::new(None);
    rig.run_until(1);
    let said = answer_next(&mut rig, Input::Absent);
    let gone = Failure::new(FailureKind::NotFound, "the Lease is gone");
    assert_eq!(said, [Output::Failing(gone)]);
    rig.stored = None;
    rig.run_until(5);
    assert_eq!((rig.writes[1].replaces(), rig.writes[1].changes_hands()), (None, true));
    assert_eq!(rig.events, [(Output::Acquired, 0)]);
}

#[test]
fn a_write_that_is_answered_at_the_renew_deadline_makes_no_leader() {
    let mut rig = Rig::new(None);
    let [Output::Write(ticket, _)] = answer_next(&mut rig, Input::Absent)[..] else { panic!() };
    let stored = Input::Stored(ticket, held_by("me", "1", 15).unwrap());
    rig.lease.handle(rig.now + Duration::from_secs(10), stored);
    assert_eq!(rig.lease.poll_output(), None);
}

#[test]
fn a_lease_that_is_restored_after_its_deletion_is_waited_out_anew() {
    let mut rig = Rig::new(held_by("other", "1", 15));
    rig.run_until(1);
    rig.stored = None;
    rig.run_until(10);
    rig.stored = held_by("other", "1", 15);
    rig.run_until(24);
    assert_eq!(rig.writes, []);
    rig.run_until(30);
    assert_eq!(rig.writes[0].replaces(), Some("1"));
}

#[test]
fn a_lease_that_is_won_during_the_release_is_freed_too() {
    let mut rig = Rig::new(None);
    rig.lease.handle_timeout(rig.now);
    let read = rig.lease.poll_output().unwrap();
    rig.perform(read);
    let claim = rig.lease.poll_output().unwrap();
    rig.lease.release(rig.now);
    rig.perform(claim);
    rig.run_until(1);
    assert_eq!(Vec::from_iter(rig.writes.iter().map(Write::holder)), [Some("me"), None]);
    assert_eq!(rig.events, [(Output::Finished, 0)]);
}
