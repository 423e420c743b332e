//! Spreads keys over the replicas of a controller, with nothing but Leases between them.
//!
//! Keys hash into a fixed number of buckets. Each replica runs one [`Shards`], which contends for
//! three sorts of [Lease](crate::lease):
//!
//! | Lease | Held by | Means |
//! |---|---|---|
//! | The set's own | All replicas together, under a name that spells their settings | No single leader is at work, and no replica with other settings |
//! | A member's | One replica | It wants its share of the buckets |
//! | A bucket's | One replica | It may work on that bucket's keys |
//!
//! All replicas watch the Leases and work out the same assignment from them. That is only advice:
//! what keeps two replicas off one key is the bucket's Lease.
//!
//! ```
//! use keelwatch_core::lease::{self, Record};
//! use keelwatch_core::shards::{Config, Input, Output, Shards};
//! use keelwatch_core::{Instant, Machine};
//!
//! let (now, config) = (Instant::ORIGIN, Config::default());
//! let mut shards = Shards::new("pod-1", config.clone(), 1);
//! shards.handle(now, Input::Synced);
//! shards.join(now);
//! // A server on which no Lease exists yet.
//! while let Some(output) = shards.poll_output() {
//!     let reply = match output {
//!         Output::Read(ticket, _) => lease::Input::Absent(ticket),
//!         Output::Write(ticket, _, write) => {
//!             lease::Input::Stored(ticket, Record::new("1", write.holder(), write.duration(), 0))
//!         }
//!         _ => continue,
//!     };
//!     shards.handle(now, Input::Reply(reply));
//! }
//!
//! let bucket = config.bucket_of("shop/cart");
//! let term = shards.term(now, bucket).expect("the only member has every bucket");
//! let permit = shards.begin_work(now, bucket, term).expect("it is still open");
//! assert!(shards.permits(now, &permit));
//! shards.end_work(now, permit);
//! ```
//!
//! # How it works
//!
//! A replica holds a permit for each piece of work in a bucket, and releases the bucket's Lease only when it has
//! none. While it holds that Lease and the set's own, the bucket is in one of these states:
//!
//! ```text
//!          assigned elsewhere               work outlasts the patience
//!   Open ----------------------> Closing ------------------------------> Lingering (open again)
//!    ^                            |    ^                                     |
//!    |                    no work |    +-------- that work has ended --------+
//!    |        assigned here       v
//!    +-------------------------- Shut --- no work, and not assigned here ---> released
//! ```

mod assignment;
mod buckets;
mod config;
mod door;
mod machine;
mod protocol;
mod requests;
mod view;

pub use config::Config;
pub use machine::Shards;
pub use protocol::{BucketStatus, Input, Name, Output, Permit, Status};
