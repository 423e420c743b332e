//! The types that a backend is given and answers with.

use keelwatch_core::endpoints::{Endpoint, Group, Health, Listing, Opening, Zone, parse_address};
use keelwatch_core::syncer::Claim;
use keelwatch_models::endpoints::objects::address;

use super::*;

fn group() -> Group {
    Group::new("east", Claim::new(key("a"), 80, "web".parse().unwrap()))
}

#[test]
fn a_group_and_an_endpoint_show_their_parts() {
    let (group, endpoint) = (group(), Endpoint::new(address(1), Some(8080), "node\n"));
    assert_eq!((group.cluster(), group.service(), group.port()), ("east", &key("a"), 80));
    assert_eq!(group.to_string(), "web of n/a:80");
    assert_eq!((endpoint.port(), endpoint.node()), (Some(8080), "node\n"));
    assert_eq!(endpoint.to_string(), r"10.0.0.1:8080 on node\n");
}

#[test]
fn a_zone_is_one_harmless_word() {
    for good in ["1", "us-east_1.A", &"z".repeat(63)] {
        assert_eq!(good.parse::<Zone>().unwrap().as_str(), good);
    }
    for bad in ["", "-a", ".", "a/b", "a\n", &"z".repeat(64)] {
        assert!(bad.parse::<Zone>().is_err(), "{bad:?}");
    }
}

#[test]
fn an_address_may_be_padded_but_not_signed_or_cut() {
    assert_eq!(parse_address("010.0.0.001"), Some(address(1)));
    for bad in ["+10.0.0.1", "10.0.1", "10.0.0.0.1", "10.0.0.256", ""] {
        assert_eq!(parse_address(bad), None, "{bad}");
    }
}

#[test]
fn limits_change_one_at_a_time_and_are_never_zero() {
    let parts = |it: Limits| (it.batch(), it.calls(), it.has_draining());
    assert_eq!(parts(Limits::default()), (500, 32, false));
    assert_eq!(parts(draining().with_batch(7).with_calls(3)), (7, 3, true));
    assert_eq!(parts(Limits::default().with_calls(0).with_batch(0)), (1, 1, false));
}

#[test]
fn a_listing_is_empty_only_without_a_zone() {
    let mut listing = Listing::new();
    assert!(listing.is_empty() && !listing.has_zone(&Zone::default()));
    listing.add_zone(Zone::default());
    assert!(!listing.is_empty() && listing.has_zone(&Zone::default()));
    let (endpoint, healthy) =
        (Endpoint::new(address(1), None, "n"), Membership::Attached(Health::Healthy));
    listing.add(Zone::default(), endpoint.clone(), healthy);
    assert!(listing.members().eq([(&Zone::default(), &endpoint, healthy)]));
}

#[test]
fn an_open_gate_says_why() {
    assert_eq!(
        texts(&[Opening::Healthy(group()), Opening::Unchecked(group()), Opening::Ungrouped]),
        [
            "It has passed the health check of group web",
            "It is in group web, which has no health check",
            "No Service that selects it asks for a group",
        ]
    );
}
