//! Keeps a load balancer's groups equal to the endpoints of Services.

mod group;

pub use group::{Endpoint, Group, Health, Limits, Listing, Membership, Outcome, Zone};
