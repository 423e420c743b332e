use alloc::format;
use alloc::string::String;
use core::time::Duration;

use crate::lease;

const MAX_BUCKETS: u32 = 1024;

/// How keys are divided. All replicas must agree on the buckets, the key and the Leases' duration.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    pub(super) buckets: u32,
    key: String,
    pub(super) lease: lease::Config,
}

impl Default for Config {
    fn default() -> Self {
        Self { buckets: 16, key: "namespace/name".into(), lease: lease::Config::default() }
    }
}

impl Config {
    /// The number of buckets, from 1 to 1,024. The default is 16.
    pub fn buckets(mut self, count: u32) -> Self {
        self.buckets = count.clamp(1, MAX_BUCKETS);
        self
    }

    /// Names the text that is hashed, so that replicas which hash another can be told apart.
    pub fn key(mut self, name: impl Into<String>) -> Self {
        self.key = name.into();
        self
    }

    /// The timings of the Leases.
    pub fn lease(mut self, timings: lease::Config) -> Self {
        self.lease = timings;
        self
    }

    /// How long a member's watch of the Leases can be silent, since it brings that member's own renewals.
    pub fn longest_silence(&self) -> Duration {
        self.lease.retry_period * 2
    }

    /// The bucket of a key. This never changes for a given [`layout`](Self::layout).
    pub fn bucket_of(&self, key: &str) -> u32 {
        (hash(key) % u64::from(self.buckets)) as u32
    }

    /// The format's version and all that replicas must agree on. It holds the set's own Lease.
    pub fn layout(&self) -> String {
        let seconds = self.lease.duration.as_secs();
        format!("shards v1: {} buckets by {}, for {seconds}s", self.buckets, self.key)
    }
}

/// FNV-1a, whose bits alone are too alike for similar names.
pub(super) fn hash(text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    mix(text.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}

/// The finalizer of SplitMix64.
pub(super) fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
