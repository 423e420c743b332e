/// How much memory one informer may spend on a single object, and on decoded values.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    pub(crate) max_object_bytes: usize,
    pub(crate) decoded_cache_bytes: Option<usize>,
    pub(crate) protobuf_table: Option<&'static str>,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_object_bytes: 16 << 20, decoded_cache_bytes: None, protobuf_table: None }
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

    /// Fixes how many bytes of JSON may have their decoded values cached, for each watch. A decoded
    /// value takes several times the size of its JSON.
    ///
    /// By default, an informer's cache grows and shrinks with its use, within one budget for the
    /// process. An [`Ingester`](crate::Ingester) on its own caches 4 MiB.
    pub fn decoded_cache_bytes(mut self, bytes: usize) -> Self {
        self.decoded_cache_bytes = Some(bytes);
        self
    }

    /// Replaces the [table](crate::protobuf::TABLE), so that a test can make any server a newer one.
    #[doc(hidden)]
    pub fn protobuf_table(mut self, table: &'static str) -> Self {
        self.protobuf_table = Some(table);
        self
    }

    pub(crate) fn max_skipped_bytes(&self) -> usize {
        self.max_object_bytes.saturating_mul(8).max(128 << 20)
    }
}
