//! Timeouts, rechecks and backoff.

use keelwatch_core::Backoff;

use super::*;
use crate::support::SECOND;

impl Rig {
    fn seconds_to_deadline(&self) -> Option<u64> {
        self.manager.deadline().map(|at| at.since(self.now).as_secs())
    }
}

#[test]
fn records_and_workers_have_their_own_timeouts() {
    for worker_timeout in [Some(7), None] {
        let config = Config::default().timeout(SECOND * 5);
        let mut rig = Rig::with(config.worker_timeout(worker_timeout.map(Duration::from_secs)));
        rig.want("a", &[(80, "web")]);
        rig.manager.see_record(rig.now, Record::new(claim("a", 80, "web"), "uid"));
        rig.asks();
        assert_eq!(rig.seconds_to_deadline(), Some(5));
        rig.answer("record a web", Ok(()));
        assert_eq!(rig.seconds_to_deadline(), worker_timeout);
    }
}

#[test]
fn a_record_that_is_never_seen_is_ensured_once_a_period() {
    let mut rig = Rig::with(Config::default().recheck(SECOND * 500));
    rig.want("a", &[(80, "web")]);
    rig.obey();
    assert!((500..1000).contains(&rig.seconds_to_deadline().unwrap()));
    assert_eq!(rig.wait(), ["record a web"]);
}

#[test]
fn a_minute_of_running_resets_the_backoff() {
    for (ran, least) in [(59, 1600), (60, 800)] {
        let mut rig = Rig::running(&[("a", &[(80, "web")])]);
        let mut pause = Duration::ZERO;
        for seconds in [0, ran] {
            let (worker, ended) = (rig.workers.pop().unwrap(), rig.now + SECOND * seconds);
            rig.manager.handle(ended, Input::Ended(worker, failure(FailureKind::Internal)));
            rig.wait();
            pause = rig.now.since(ended);
            rig.obey();
        }
        assert!((least..2 * least).contains(&pause.as_millis()), "{pause:?}");
    }
}

#[test]
fn the_end_of_an_earlier_worker_is_ignored_and_that_of_a_stopping_one_is_its_stop() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    let moved = PortMap::from_iter([(80, port("web").with_target("9090"))]);
    rig.manager.ensure(rig.now, &service("a"), "uid", moved);
    rig.asks();
    rig.answer("record a web", Ok(()));
    for asked in [&["cancel stop a web", "start a web"][..], &[]] {
        let ended = Input::Ended(rig.workers[0].clone(), failure(FailureKind::Internal));
        rig.manager.handle(rig.now, ended);
        assert_eq!((rig.asks(), rig.troubles("a")), (texts(asked), vec![]));
    }
}

#[test]
fn a_failure_waits_for_the_backoff_that_was_chosen() {
    let mut rig = Rig::with(Config::default().backoff(Backoff::new(SECOND * 500, SECOND * 500)));
    rig.want("a", &[(80, "web")]);
    rig.asks();
    rig.fail("record a web");
    assert!((500..1000).contains(&rig.seconds_to_deadline().unwrap()));
}

#[test]
fn a_record_that_someone_else_deletes_is_not_collected_again() {
    let mut rig = Rig::running(&[("a", &[(80, "web")])]);
    rig.want("a", &[]);
    rig.asks();
    rig.answer("stop a web", Ok(()));
    rig.fail("collect a web");
    rig.manager.forget_record(rig.now, &claim("a", 80, "web").record_key());
    assert_eq!((rig.asks(), rig.manager.deadline()), (vec![], None));
}
