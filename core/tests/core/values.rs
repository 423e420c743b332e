//! The small types that every machine shares.

use std::time::Duration;

use keelwatch_core::factory::{self, Factory};
use keelwatch_core::{
    Errors, Failure, FailureKind, Gvk, Key, Object, Printable, Reference, ResourceType, Unreadable,
};

use crate::support::failure;

#[test]
fn a_seed_always_gives_the_same_numbers() {
    // SplitMix64's reference output. Saved seeds replay only while this holds.
    let mut factory = Factory::new(factory::Config::new(()), 0);
    let expected = [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f];
    assert_eq!(expected.map(|_| factory.draw_seed()), expected);
}

#[test]
fn text_cannot_break_a_line_or_reorder_it() {
    let shown = Printable::new("a\n\u{1b}[0m\u{2028}\u{202e}\u{2066}é \"").to_string();
    assert_eq!(shown, r#"a\n\u{1b}[0m\u{2028}\u{202e}\u{2066}é ""#);
}

#[test]
fn a_long_message_is_cut_between_characters() {
    let message = |text: &str| Failure::new(FailureKind::Server, text).message().to_owned();
    let most = "x".repeat(1024);
    assert_eq!(message(&most), most);
    assert_eq!(message(&format!("{most}x")), format!("{most}..."));
    assert_eq!(message(&format!("{}é", &most[1..])), format!("{}...", &most[1..]));
}

#[test]
fn a_reworded_failure_keeps_its_kind_and_a_delay_of_at_most_an_hour() {
    let throttled = failure(FailureKind::Throttled);
    assert_eq!(throttled.retry_after(), None);
    let reworded = throttled.with_retry_after(Duration::MAX).with_message("later");
    assert_eq!(reworded.to_string(), "throttled: later");
    assert_eq!(reworded.retry_after(), Some(Duration::from_secs(3600)));
}

#[test]
fn errors_name_each_part_that_failed() {
    assert_eq!(Errors::<u8>::each([]), Ok(()));
    let each = Errors::each([1, 2].map(|part| (part, failure(FailureKind::Conflict))));
    assert_eq!(each.unwrap_err().to_string(), "1: conflict: no; 2: conflict: no");
    assert_eq!(Errors::<u8>::from(failure(FailureKind::Timeout)).to_string(), "timed out: no");
}

#[test]
fn kinds_are_spelled_as_kubernetes_spells_them() {
    for (group, api_version, as_kind, as_resource) in
        [("", "v1", "Job.v1", "jobs"), ("batch", "batch/v1", "Job.v1.batch", "jobs.v1.batch")]
    {
        let resource = ResourceType::new(group, "v1", "Job", "jobs");
        let kind = Gvk::from(&resource);
        assert_eq!([kind.api_version(), resource.api_version()], [api_version; 2]);
        assert_eq!([kind.to_string(), format!("{kind:?}")], [as_kind; 2]);
        assert_eq!(resource.to_string(), as_resource);
    }
}

#[test]
fn an_empty_namespace_is_none() {
    assert_eq!(Key::namespaced("", "a"), Key::cluster_scoped("a"));
    let reference = Reference::new(Key::namespaced("n", "a"), "uid");
    assert_eq!((reference.key().to_string(), reference.uid()), ("n/a".into(), "uid"));
}

#[test]
fn an_unreadable_object_is_named_as_far_as_it_can_be() {
    let named = Unreadable::new(Some(Key::namespaced("n", "a")), Some("7"), "cut\n");
    assert_eq!((named.to_string(), named.version()), (r"cannot read n/a: cut\n".into(), Some("7")));
    let nameless = Unreadable::new(None, None, "cut");
    assert_eq!(nameless.to_string(), "cannot read an object without a name: cut");
}

#[test]
fn a_bare_object_is_alive_weightless_and_known_by_its_version() {
    #[derive(Clone)]
    struct Bare(Key);

    impl Object for Bare {
        fn key(&self) -> &Key {
            &self.0
        }

        fn uid(&self) -> &str {
            "uid"
        }

        fn version(&self) -> &str {
            "1"
        }
    }

    let bare = Bare(Key::cluster_scoped("a"));
    assert_eq!((bare.is_terminating(), bare.weight(), bare.same_contents(&bare)), (false, 0, true));
}
