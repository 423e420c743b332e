/// How much memory one informer may spend on a single object, and on decoded values.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    pub(crate) max_object_bytes: usize,
    pub(crate) decoded_cache_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_object_bytes: 16 << 20, decoded_cache_bytes: 4 << 20 }
    }
}

impl Config {
    /// An object with more JSON than this is skipped and reported as unreadable. The default is
    /// 16 MiB, ten times what etcd stores by default.
    ///
    /// Skipping is bounded too: an object that has not ended after eight times this, or 128 MiB
    /// if that is more, fails its whole response.
    pub fn max_object_bytes(mut self, bytes: usize) -> Self {
        self.max_object_bytes = bytes;
        self
    }

    /// How many bytes of JSON may have their decoded values cached. The default is 4 MiB. A
    /// decoded value takes several times the size of its JSON.
    pub fn decoded_cache_bytes(mut self, bytes: usize) -> Self {
        self.decoded_cache_bytes = bytes;
        self
    }

    pub(crate) fn max_skipped_bytes(&self) -> usize {
        self.max_object_bytes.saturating_mul(8).max(128 << 20)
    }
}
