//! Decides when the worker of each Service port starts and stops, and when its group is cleaned up.
//!
//! A Service wants a [`PortMap`]. Each port fills a *group*, which is anything with a name that a
//! *worker* keeps up outside the cluster. A [`Record`] is stored before the worker starts and
//! deleted after the group, so that a crash leaks nothing:
//!
//! ```text
//! EnsureRecord -> Start -> (running) -> Stop -> Collect -> ReleaseRecord
//! ```
//!
//! Every step is repeated until it succeeds, and ports fail on their own. A group has at most one
//! worker, so a successor waits for the stop. Whoever has the record keeps the name.
//!
//! This machine never sees an endpoint, so it fits any worker. The one in
//! [`endpoints`](crate::endpoints) keeps a load balancer's groups.
//!
//! ```
//! use keelwatch_core::syncer::{Config, Input, Manager, Output, Port, PortMap};
//! use keelwatch_core::{Instant, Key, Machine};
//!
//! /// Does all that `manager` asks. Yours would store records, and spawn and join tasks.
//! fn obey(manager: &mut Manager, now: Instant) -> Vec<String> {
//!     let mut done = Vec::new();
//!     while let Some(output) = manager.poll_output() {
//!         let (ticket, deed) = match output {
//!             Output::EnsureRecord(ticket, it) => (ticket, format!("record {}", it.claim().group())),
//!             Output::Start(ticket, it) => (ticket, format!("start {}", it.port().target())),
//!             Output::Stop(ticket, it) => (ticket, format!("stop {}", it.port().target())),
//!             Output::Collect(ticket, it) => (ticket, format!("delete {}", it.group())),
//!             Output::ReleaseRecord(ticket, it) => (ticket, format!("forget {}", it.group())),
//!             _ => continue,
//!         };
//!         done.push(deed);
//!         manager.handle(now, Input::Done(ticket, Ok(())));
//!     }
//!     done
//! }
//!
//! let (now, mut manager) = (Instant::ORIGIN, Manager::new(Config::default(), 1));
//! let (cart, web) = (Key::namespaced("shop", "cart"), Port::new("web".parse()?));
//! let to = |target| PortMap::from_iter([(80, web.clone().with_target(target))]);
//!
//! // At start-up, tell it of every Service and every stored record. Then it may collect.
//! manager.ensure(now, &cart, "uid-1", to("8080"));
//! manager.set_complete(now, true);
//! assert_eq!(obey(&mut manager, now), ["record web", "start 8080"]);
//! assert_eq!(manager.status(&cart).successes, 1);
//!
//! // A new target replaces the worker, and keeps the group.
//! manager.ensure(now, &cart, "uid-1", to("9090"));
//! assert_eq!(obey(&mut manager, now), ["stop 8080", "record web", "start 9090"]);
//!
//! manager.stop(now, &cart);
//! assert_eq!(obey(&mut manager, now), ["stop 9090", "delete web", "forget web"]);
//! # Ok::<(), keelwatch_core::syncer::InvalidName>(())
//! ```
//!
//! # How it works
//!
//! Each worker goes through these states:
//!
//! ```text
//!             record ensured               confirmed
//!   Stopped -----------------> Starting -------------> Running
//!    |   ^                      |   |                     |
//!    |   +---- start failed ----+   | unwanted, changed   | unwanted or changed
//!    |   |                          v or no answer        |
//!    |   +---- stop confirmed --- Stopping <--------------+
//!    v
//!   unwanted, on a complete view: delete the group, then the record
//! ```
//!
//! # What to tell it
//!
//! | You call | When |
//! |---|---|
//! | `ensure(service, uid, ports)` | A Service has changed. `PortMap::diff` shows what that means for each port |
//! | `stop(service)` | It is gone, or wants nothing |
//! | `doubt(service)` | Its request cannot be understood, so all that it has must stay |
//! | `see_record`, `forget_record` | For each stored record at the start, and for changes if you watch them |
//! | `set_complete(true)` | All Services and records have been given. Nothing is collected before |
//! | `status(service)` | For the counts of successes, errors and pending ports, and every error |
//!
//! A port's identity is its number, name, target, group and mode. When that changes, its worker is
//! replaced, and a group that keeps its name keeps its record. A change of only the gate disturbs nothing.

mod claim;
mod config;
mod entry;
mod machine;
mod parent;
mod plan;
mod ports;
mod protocol;
mod requests;
mod service;
mod status;

pub use claim::{Claim, GroupName, InvalidName};
pub use config::Config;
pub use machine::Manager;
pub use ports::{Diff, Mode, Port, PortMap, Reach};
pub use protocol::{Input, Output, Record, Worker};
pub use status::{State, Status, Step, Trouble};
