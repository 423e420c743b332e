use super::*;

#[test]
fn decodes_that_finish_in_reverse_are_delivered_in_order_up_to_a_corrupt_one() {
    let mut rig = Rig::following(Config::default());
    rig.send((11..=20).map(|at| create(&at.to_string(), if at == 14 { "bad" } else { "v" }, at)));
    for at in (0..10).rev() {
        assert_eq!(rig.poll(), None);
        rig.decode(at);
    }
    assert_eq!(rig.events(), ["added 11=v@11", "added 12=v@12", "added 13=v@13", "Unreadable"]);
    assert_eq!((rig.cursor(), rig.watch.is_finished()), (Some(13), true));
    assert_eq!(rig.cancelled, [rig.ticket.unwrap()]);
}

#[test]
fn values_of_any_format_reach_the_decoder_intact_with_their_mod_revisions() {
    let entries = vec![entry("a", r#"{"kind":"Pod"}"#, 3), entry("b", "k8s\0\n\x02", 7)];
    let mut rig = Rig::new(Config::default());
    rig.reply(Reply::page(10, entries.clone(), false));
    assert_eq!(Vec::from_iter(rig.decoding.into_iter().map(|(_, entry)| entry)), entries);
}

#[test]
fn without_a_predicate_only_a_delete_has_its_previous_value_decoded() {
    let mut rig = Rig::following(Config::default());
    rig.send([update("x", "bad", "new", 11), delete("x", "new", 12)]);
    assert_eq!(rig.decoding.len(), 2);
    assert_eq!(rig.events(), ["modified x=new@11", "deleted x=new@12"]);
}

#[test]
fn a_corrupt_previous_value_ends_the_watch_with_its_key() {
    for change in [update("x", "bad", "v", 11), delete("x", "bad", 11)] {
        let mut rig = Rig::following(Config::default().filtered(true).concurrency(1));
        rig.send([change]);
        while !rig.decoding.is_empty() {
            rig.decode(0);
        }
        let failure = rig.watch.poll_event(rig.now).unwrap().unwrap_err();
        assert_eq!(failure.message(), "pods/a/x at revision 11: its previous value: corrupt");
    }
}

#[test]
fn bad_values_can_be_survived_as_events() {
    let mut rig = Rig::following(Config::default().filtered(true).survive_bad_values(true));
    rig.send([
        create("x", "bad", 11),
        update("x", "bad", "v", 12),
        update("x", "v", "bad", 13),
        update("x", "bad", "plain", 14),
        update("x", "plain", "bad", 15),
        delete("x", "bad", 16),
    ]);
    let events = [
        "unreadable x@11",
        "modified x=v@12",
        "unreadable x@13",
        "deleted unreadable x@14",
        "unreadable x@15",
        "deleted unreadable x@16",
    ];
    assert_eq!(rig.events(), events);
    assert_eq!((rig.cursor(), rig.watch.is_finished()), (Some(16), false));
}

#[test]
fn a_decoding_that_takes_too_long_ends_even_a_watch_that_survives_bad_values() {
    let timeout = Duration::from_secs(5);
    for survive in [false, true] {
        let config = Config::default().response_timeout(timeout).survive_bad_values(survive);
        let mut rig = Rig::following(config.filtered(true));
        rig.send([create("x", "v", 11), create("y", "plain", 12), delete("y", "plain", 13)]);
        rig.decode(2);
        rig.decode(0);
        assert_eq!(rig.watch.deadline(), Some(rig.now + timeout));
        rig.wait(timeout);
        rig.decode(0);
        assert_eq!(rig.events(), ["added x=v@11", "Unreadable"]);
        assert_eq!((rig.cursor(), rig.watch.is_finished()), (Some(11), true));
    }
}

#[test]
fn debug_output_shows_keys_but_no_values() {
    const SECRET: &str = "hunter2";
    let change = |revision| update("x", SECRET, SECRET, revision);
    let reply = Reply::changes((11..=14).map(change).collect(), true);
    let page = Reply::page(10, vec![entry("x", SECRET, 2)], false);

    // This leaves values decoded, in an output, waiting, and held for the next fragment.
    let mut rig = Rig::following(Config::default().concurrency(1));
    rig.reply(reply.clone());
    let (ticket, decoded) = (rig.decoding[0].0, Decoded::Wanted(SECRET.to_owned()));
    rig.watch.handle(rig.now, Input::Decoded { ticket, decoded });

    let bytes = format!("{:?}", SECRET.as_bytes());
    let watch = format!("{:?}", rig.watch);
    let output = format!("{:?}", rig.watch.poll_output());
    for text in [watch, output, format!("{reply:?}"), format!("{page:?}")] {
        assert!(text.contains("pods/a/x"), "{text}");
        assert!(!text.contains(SECRET) && !text.contains(bytes.trim_matches(['[', ']'])), "{text}");
    }
}

#[test]
fn a_bad_value_is_named_with_its_reason() {
    let mut rig = Rig::following(Config::default().survive_bad_values(true));
    rig.send([create("x\n", "bad", 11)]);
    rig.decode(0);
    let Some(Ok(Event::Unreadable(value))) = rig.watch.poll_event(rig.now) else { panic!() };
    assert_eq!(value.reason(), "corrupt");
    assert_eq!(value.to_string(), r"pods/a/x\n at revision 11: corrupt");
}

#[test]
fn no_more_values_are_decoded_at_once_than_was_chosen() {
    let mut rig = Rig::following(Config::default().concurrency(3));
    rig.send((11..20).map(|revision| create("x", "v", revision)));
    assert_eq!((rig.decoding.len(), rig.watch.status().decoding), (3, 3));
}
