use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use keelwatch_etcd::Codec;

use super::*;

pub(crate) const SEALED: &[u8] = b"k8s:enc:test:v1:";

/// Holds up decoding, through the hook for decryption. Each opens on drop, or a failing test would
/// hang.
#[derive(Default)]
pub(crate) struct Latches(pub(crate) Arc<[OnceLock<()>; 11]>);

impl Latches {
    pub(crate) fn client(
        &self,
        server: &Server,
        hold: impl Fn(&[OnceLock<()>], &[u8]) + Send + Sync + 'static,
    ) -> Etcd {
        let latches = self.0.clone();
        let codec = Codec::default().decrypt(move |key, value| {
            hold(&latches[..], key);
            Ok::<_, Infallible>(value[SEALED.len()..].to_vec())
        });
        Etcd::builder([server.url()]).codec(codec).build().unwrap()
    }
}

impl Drop for Latches {
    fn drop(&mut self) {
        self.0.iter().for_each(|latch| _ = latch.set(()));
    }
}
