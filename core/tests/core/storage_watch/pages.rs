use super::*;

fn in_pairs() -> Config {
    Config::default().page_size(2).initial_events(true).bookmarks(true)
}

fn one_page(token: Option<&str>) -> Rig {
    Rig::of(StorageWatch::page(pods(), token, in_pairs(), 1).unwrap())
}

#[test]
fn a_key_written_between_pages_arrives_after_the_initial_events() {
    let mut rig = Rig::new(in_pairs());
    rig.page(10, &["a", "b"], true);
    assert_eq!(rig.events(), ["added a=v@2", "added b=v@2"]);
    assert_eq!(rig.cursor(), None);
    rig.page(11, &["c"], false);
    rig.send([create("d", "v", 11)]);
    assert_eq!(rig.asked(), ["read 2 from ''", "read 2 from 'b\0' at 10", "watch from 10"]);
    assert_eq!(rig.events(), ["added c=v@2", "InitialEventsEnd(10)", "added d=v@11"]);
}

#[test]
fn compaction_between_pages_expires_without_ending_the_initial_events() {
    let mut rig = Rig::new(in_pairs());
    rig.page(10, &["a", "b"], true);
    rig.reply(failed(FailureKind::Expired));
    assert_eq!(rig.events(), ["added a=v@2", "added b=v@2", "Expired"]);
    assert_eq!(rig.cursor(), None);
}

#[test]
fn a_page_that_fails_is_read_from_the_next_member_at_the_same_revision() {
    let mut rig = Rig::new(in_pairs().members(2, 0));
    rig.page(10, &["a", "b"], true);
    rig.disconnect();
    assert_eq!(rig.asked()[1..], ["read 2 from 'b\0' at 10"; 2]);
    assert_eq!(rig.member, 1);
}

#[test]
fn an_empty_page_that_claims_more_is_malformed() {
    let mut rig = Rig::new(in_pairs());
    rig.page(10, &[], true);
    assert_eq!(rig.events(), ["Malformed"]);
}

#[test]
fn a_page_that_goes_back_or_has_no_revision_is_malformed() {
    for (revision, names) in [(10, ["d", "c"]), (10, ["c", "c"]), (10, ["b", "c"]), (0, ["c", "d"])]
    {
        let mut rig = Rig::new(in_pairs());
        rig.page(10, &["b"], true);
        rig.page(revision, &names, false);
        assert_eq!(rig.events(), ["added b=v@2", "Malformed"], "{names:?}");
    }
}

#[test]
fn a_page_that_is_too_large_is_halved_until_one_key_is() {
    let mut rig = Rig::new(Config::default().page_size(5));
    rig.reply(failed(FailureKind::OverLimit));
    rig.page(10, &["a", "b"], true);
    rig.reply(failed(FailureKind::OverLimit));
    rig.reply(failed(FailureKind::OverLimit));
    assert_eq!(
        rig.asked(),
        ["read 5 from ''", "read 2 from ''", "read 2 from 'b\0' at 10", "read 1 from 'b\0' at 10"]
    );
    assert_eq!(rig.events(), ["added a=v@2", "added b=v@2", "OverLimit"]);
    assert_eq!(rig.retries, []);
}

#[test]
fn a_page_has_from_one_to_ten_thousand_keys() {
    assert_eq!(Rig::new(Config::default().page_size(0)).asked(), ["read 1 from ''"]);
    assert_eq!(Rig::new(Config::default().page_size(u32::MAX)).asked(), ["read 10000 from ''"]);
}

#[test]
fn a_token_leads_to_the_next_page_at_the_same_revision() {
    let mut first = one_page(None);
    first.page(10, &["a", "é"], true);
    assert_eq!(first.events(), ["added a=v@2", "added é=v@2"]);
    assert_eq!(first.asked(), ["read 2 from ''"]);
    assert!(first.watch.is_finished());

    let mut last = one_page(first.watch.next_page());
    last.page(15, &["ü"], false);
    assert_eq!(last.events(), ["added ü=v@2"]);
    assert_eq!(last.asked(), ["read 2 from 'é\0' at 10"]);
    assert_eq!((last.watch.next_page(), last.watch.status().received), (None, Some(10)));
    assert!(last.watch.is_finished());
}

#[test]
fn a_token_that_is_damaged_or_of_another_range_is_rejected() {
    let mut first = one_page(None);
    first.page(10, &["a"], true);
    let token = first.watch.next_page().unwrap();
    let refusal = |range, token: &str| {
        StorageWatch::<String>::page(range, Some(token), in_pairs(), 1).unwrap_err().kind()
    };
    assert_eq!(refusal(Range::prefix("pods/b/").unwrap(), token), FailureKind::Rejected);
    let (cut, at_zero) = (&token[..token.len() - 1], token.replacen("10", "0", 1));
    for damaged in ["", "10", "10/", "10/aé0", cut, &at_zero, &format!("-{token}")] {
        assert_eq!(refusal(pods(), damaged), FailureKind::Rejected, "{damaged}");
    }
}
