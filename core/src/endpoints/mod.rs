//! Decides how to keep a load balancer's groups equal to the endpoints of Services.
//!
//! A [`Controller`] is told of Services, Ingresses, EndpointSlices, Pods, Nodes and its own records.
//! Its [manager](crate::syncer) runs one *syncer* for each port that asks for a group. A syncer
//! calculates the wanted endpoints, and works from the gap between those and what the load balancer
//! has confirmed:
//!
//! - An endpoint has one operation at a time. After one fails, the group is listed before the next.
//! - Endpoints fail on their own, and a batch that is rejected whole is split.
//! - Ready endpoints get traffic, and terminating ones that still serve until a ready one does.
//! - A real change goes ahead of the checks for drift.
//! - A member that is no longer wanted drains before it is detached, if the load balancer can do that.
//! - Each group is listed periodically, and repaired.
//! - A Pod's readiness gate opens when a listing shows it healthy, and never on the absence of news.
//!
//! `keelwatch_controllers::endpoints` runs this against a cluster. By hand:
//!
//! ```
//! use keelwatch_core::endpoints::*;
//! use keelwatch_core::{Instant, Key, Machine, Reference};
//!
//! let mut service = Service::new(Reference::new(Key::namespaced("shop", "cart"), "uid-1"));
//! let (mut port, mut ask) = (ServicePort::default(), Ask::default());
//! port.number = 80;
//! ask.ports.insert(80, PortAsk::new(Some("web".into())));
//! ask.zones.push("a".into());
//! (service.ports, service.ask) = (vec![port], Some(Ok(ask)));
//!
//! let now = Instant::ORIGIN;
//! let mut controller = Controller::new("cluster1", Config::default(), Limits::default(), 1);
//! controller.handle(now, Input::Saw(Observation::Service(service)));
//! for &view in View::ALL {
//!     controller.handle(now, Input::Saw(Observation::Synced(view)));
//! }
//!
//! let mut done = Vec::new();
//! while let Some(Output::Request(ticket, request)) = controller.poll_output() {
//!     done.push(request.to_string());
//!     let reply = match request {
//!         Request::Inspect(_) => Reply::Listing(Listing::new()),
//!         _ => Reply::Done,
//!     };
//!     controller.handle(now, Input::Answered(ticket, Ok(reply)));
//! }
//! assert_eq!(
//!     done,
//!     ["ensure record shop/web", "inspect group web", "create group web, zone a", "annotate Service shop/cart"],
//! );
//! ```
//!
//! # How it works
//!
//! Each worker keeps two facts per endpoint: whether it is wanted, and what the load
//! balancer last confirmed, which is absent, attached, draining or unknown. A change of members needs no
//! listing first. A listing is not believed about an endpoint whose operation overlapped it. Slices are
//! indexed by address and members by what is due, so a Pod's change touches only its own address.
//!
//! A change of members goes ahead of the routine listings that follow a restart or look for drift. At most
//! eight of those are under way at once, or two while changes are being made, so a slow load balancer has
//! few of them queued. They still get every eighth turn, and one that takes over five seconds holds up no
//! other. One Service gets at most a quarter of the calls that the load balancer allows at once.

mod calculate;
mod cluster;
mod config;
mod controller;
mod group;
mod listing;
mod names;
mod nodes;
mod objects;
mod protocol;
mod slices;
mod status;
mod subset;
mod syncer;
mod wish;

use crate::Reference;
pub use config::Config;
pub use controller::Controller;
pub use group::{Endpoint, Group, Health, Limits, Membership, NodeCheck, Outcome, Zone};
pub use listing::Listing;
pub use objects::{
    Advert, Ask, Family, Ingress, IngressBackend, Node, Pod, PortAsk, PortName, Reservation,
    Service, ServicePort, Services, Slice, SliceEndpoint, SlicePort, parse_address,
};
pub use protocol::{Action, Input, Observation, Opening, Output, Reply, Request, View};
pub use status::{
    Awaited, Counts, GroupStatus, Problem, Reason, ServiceStatus, Standing, Status, Warning,
};
