use core::time::Duration;

/// SplitMix64. A seed must give the same schedule on every platform and in every release, which
/// general-purpose generators do not promise.
#[derive(Debug)]
pub(crate) struct Random(u64);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// A generator for one decision, made where this one cannot be borrowed.
    pub(crate) fn fork(&mut self) -> Self {
        Self(self.next())
    }

    /// `base`, plus up to as much again.
    pub(crate) fn jitter(&mut self, base: Duration) -> Duration {
        const STEPS: u32 = 1 << 16;
        base.saturating_add(base / STEPS * (self.next() as u32 % STEPS))
    }
}
