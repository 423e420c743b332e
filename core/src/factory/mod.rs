//! Shares informers between their users, and decides when each starts and stops.
//!
//! Users [acquire](Factory::acquire) an [`Identity`]. Equal identities share one informer, which
//! starts with its [`Phase`] and stops when its last user leaves. The factory holds no informers
//! itself: it tells the caller which to create, start and stop.
//!
//! ```
//! use keelwatch_core::factory::{Config, Factory, Identity, Output, Phase};
//! use keelwatch_core::{Machine, ResourceType};
//!
//! let mut factory = Factory::new(Config::new("api-server"), 1);
//! let pods = Identity::new(ResourceType::new("", "v1", "Pod", "pods"));
//!
//! let first = factory.acquire(pods.clone(), Phase::Ordinary)?;
//! let second = factory.acquire(pods, Phase::Ordinary)?;
//! assert_eq!(first.informer(), second.informer());
//! assert!(matches!(factory.poll_output(), Some(Output::Create { source: "api-server", .. })));
//!
//! factory.start(Phase::Ordinary);
//! assert_eq!(factory.poll_output(), Some(Output::Start(first.informer())));
//!
//! factory.release(first);
//! assert_eq!(factory.poll_output(), None);
//! factory.release(second);
//! assert_eq!(factory.poll_output(), Some(Output::Stop(first.informer())));
//! # Ok::<(), keelwatch_core::Stopped>(())
//! ```
//!
//! # How it works
//!
//! A factory counts the users of each informer:
//!
//! ```text
//!   first request            its phase is started,              last user leaves,
//!   -------------> Held ---- and the gate is open ----> Running --- or all stop ---> Stopped
//! ```

mod config;
mod identity;
mod machine;

pub use config::Config;
pub use identity::Identity;
pub use machine::{Claim, Factory, Hold, InformerId, Input, Output, Phase, Status};
