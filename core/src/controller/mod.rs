//! Decides when a reconciler runs, and for which object.
//!
//! A [`Controller`] owns a [queue](crate::queue), and adds what surrounds it:
//!
//! - It starts once its caches have synced, and then reconciles every object.
//! - With an election it works only during a term, and only once its caches are as new as the term.
//! - With [shards](crate::shards) the same goes for each bucket of objects.
//! - An object does not run again until the caches show what its last run wrote.
//! - A deletion is reported before any successor of that name runs.
//!
//! It reads no store and calls no function of the user's. `keelwatch_kube::Controller` does that.
//!
//! ```
//! use keelwatch_core::controller::{CacheState, Controller, Input, Output, Role};
//! use keelwatch_core::informer::Change;
//! use keelwatch_core::queue::{Config, Outcome};
//! use keelwatch_core::{Instant, Key, Machine};
//! # #[derive(Clone, Debug, PartialEq)] struct Pod(Key);
//! # impl keelwatch_core::Object for Pod {
//! #     fn key(&self) -> &Key { &self.0 }
//! #     fn uid(&self) -> &str { "1" }
//! #     fn version(&self) -> &str { "1" }
//! # }
//!
//! let (now, cart) = (Instant::ORIGIN, Key::namespaced("shop", "cart"));
//! let mut controller = Controller::new(Config::default(), 1);
//! let pods = controller.add_cache(Role::Primary, false);
//! controller.handle(now, Input::Primary(Change::Added(Pod(cart.clone()))));
//! controller.handle(now, Input::Primary(Change::Synced));
//! controller.handle(now, Input::Cache(pods, CacheState::Ready));
//!
//! assert_eq!(controller.poll_output(), Some(Output::Working));
//! assert_eq!(controller.poll_output(), Some(Output::ListKeys));
//! controller.handle(now, Input::Keys(vec![cart]));
//! let Some(Output::Run(run)) = controller.poll_output() else { unreachable!() };
//!
//! let unseen = vec!["a new ConfigMap".into()];
//! controller.handle(now, Input::finished(run.ticket, Outcome::Again(Default::default()), unseen));
//! controller.handle_timeout(now);
//! assert_eq!(controller.poll_output(), None, "the cache lacks its write");
//! controller.handle(now, Input::Shown(run.ticket, 0));
//! assert!(matches!(controller.poll_output(), Some(Output::Run(_))));
//! ```
//!
//! # How it works
//!
//! A controller runs its queue only while it is working:
//!
//! ```text
//!             caches synced           a term begins                 caches as new as the term
//!   Starting ---------------> Resting -------------> Catching up ---------------------------> Working
//!                                ^                                                              |
//!                                +-------------- the term ends, and runs are aborted -----------+
//! ```
//!
//! Without an election it goes straight to Working. In `keelwatch-kube`, the client notes a run's writes in a task-local list,
//! and each informer says when it has them. If no event comes for one, the informer lists the objects that
//! it may have changed. It then waits for the newest of those, and for the deletion of any that the list
//! lacks. The list's own version would not do: it counts the writes of all kinds, so a quiet watch may never
//! reach it.

mod buckets;
mod caches;
mod deletions;
mod machine;
mod protocol;
mod runs;

pub use caches::{CacheId, CacheState, Role};
pub use machine::Controller;
pub use protocol::{Abortion, CatchUp, Ending, Input, Output, Run, Subject, Trigger};
