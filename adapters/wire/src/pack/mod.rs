//! Compressing each body against a like one.
//!
//! Objects of one owner differ in a few names, addresses and times. So the first becomes a *base*,
//! packed against a dictionary, and its siblings and later versions keep only how they differ.
//!
//! A base goes with the last of them, and a body that differs too much becomes the next base. Objects
//! without an owner are grouped by their labels and the start of their names, or else tried against their
//! neighbour in the list. The dictionary is replaced whenever fresh samples save a tenth more.
//!
//! A store's first 256 KiB are not packed, nor are bodies that would shrink by less than a third.

mod body;
mod dictionary;

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use foldhash::quality::FixedState;
use zstd_safe::{CCtx, SafeResult};

pub(crate) use self::body::Body;
use self::dictionary::Dictionary;
use crate::Metadata;

const LEVEL: i32 = 1;
/// A smaller store would spend more on a dictionary than it saved.
const MIN_STORE_BYTES: usize = 256 << 10;
/// A body that the dictionary makes smaller than this has too little left to share.
const MIN_BASE_BYTES: usize = 256;

thread_local! {
    // A context takes 150 KiB and more, which is too much to have one per informer.
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

#[derive(Default)]
pub(crate) struct Packer {
    /// Samples and bases outlive their objects, so Secrets become neither.
    is_for_secrets: bool,
    dictionary: Dictionary,
    /// By the [`kin`] of the object that each was made of.
    bases: HashMap<u64, Weak<Body>, foldhash::fast::RandomState>,
    sweep_at: usize,
    /// The base that was used last, and its JSON. In a list, the next object is likely to be like it.
    latest: (Weak<Body>, Vec<u8>),
    against_kin: Patience,
    against_latest: Patience,
    alone: Patience,
}

impl Packer {
    pub(crate) fn new(is_for_secrets: bool) -> Self {
        Self { is_for_secrets, ..Self::default() }
    }

    pub(crate) fn pack(
        &mut self,
        json: &str,
        metadata: &Metadata,
        earlier_version: Option<&Body>,
        store_bytes: usize,
    ) -> Body {
        let packed = match self.is_for_secrets {
            _ if store_bytes < MIN_STORE_BYTES => None,
            true => self.alone.attempt(|| pack_against(None, json)),
            false => {
                let kin = kin(metadata);
                (self.pack_against_like(json, kin, earlier_version))
                    .or_else(|| self.pack_as_first(json, kin))
            }
        };
        packed.unwrap_or_else(|| Body::Json(json.into()))
    }

    fn pack_against_like(&mut self, json: &str, kin: u64, earlier: Option<&Body>) -> Option<Body> {
        let of_kin = self.bases.get(&kin).and_then(Weak::upgrade);
        if let Some(base) = of_kin.or_else(|| earlier?.base().cloned()) {
            return self.against_kin.attempt(|| difference(json, &base, &mut self.latest));
        }
        let is_as_long = |base: &Arc<Body>| base.json_len().abs_diff(json.len()) <= json.len() / 16;
        let base = self.latest.0.upgrade().filter(is_as_long)?;
        self.against_latest.attempt(|| difference(json, &base, &mut self.latest))
    }

    fn pack_as_first(&mut self, json: &str, kin: u64) -> Option<Body> {
        let body = self.alone.attempt(|| self.dictionary.pack(json))?;
        if body.stored_len() < MIN_BASE_BYTES {
            self.bases.remove(&kin);
            return Some(body);
        }
        let base = Arc::new(body);
        self.sweep();
        self.bases.insert(kin, Arc::downgrade(&base));
        self.latest = (Arc::downgrade(&base), json.into());
        Some(Body::Base(base))
    }

    /// Sweeping at each doubling keeps the table in proportion to the live bases.
    fn sweep(&mut self) {
        if self.bases.len() >= self.sweep_at {
            self.bases.retain(|_, base| base.strong_count() > 0);
            self.sweep_at = self.bases.len() * 2 + 32;
            self.bases.shrink_to(self.sweep_at);
        }
    }
}

/// Equal for objects that are probably alike. A wrong guess only costs an attempt.
fn kin(metadata: &Metadata) -> u64 {
    let hasher = FixedState::default();
    if let Some(owner) = metadata.owners().iter().find(|owner| owner.is_controller()) {
        return hasher.hash_one(owner.uid());
    }
    let stem = metadata.name().rsplit_once(['-', '.']).map(|(stem, _)| stem);
    hasher.hash_one((metadata.namespace(), stem, Vec::from_iter(metadata.labels())))
}

/// `None` if it is so unlike `base` that it had better become one itself.
fn difference(json: &str, base: &Arc<Body>, latest: &mut (Weak<Body>, Vec<u8>)) -> Option<Body> {
    if latest.0.as_ptr() != Arc::as_ptr(base) {
        *latest = (Arc::downgrade(base), base.bytes().into());
    }
    let body = pack_against(Some((base, &latest.1)), json)?;
    (body.stored_len() <= (base.stored_len() / 2).max(json.len() / 16)).then_some(body)
}

fn pack_against(base: Option<(&Arc<Body>, &[u8])>, json: &str) -> Option<Body> {
    let (base, its_json) = base.unzip();
    compress(json, base, |context, packed| {
        context.compress_using_dict(packed, json.as_bytes(), its_json.unwrap_or_default(), LEVEL)
    })
}

/// `None` unless it saves a third, as less is not worth unpacking on every read.
fn compress(
    json: &str,
    base: Option<&Arc<Body>>,
    compress: impl FnOnce(&mut CCtx<'static>, &mut Vec<u8>) -> SafeResult,
) -> Option<Body> {
    let json_len = u32::try_from(json.len()).ok()?;
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(json.len()));
    let result = COMPRESSOR.with_borrow_mut(|context| compress(context, &mut packed));
    result.ok().filter(|&packed_len| packed_len <= json.len() / 3 * 2)?;
    // A fresh allocation, as shrinking the large one in place would fragment the heap.
    Some(Body::Packed { bytes: packed.as_slice().into(), json_len, base: base.cloned() })
}

/// After so many failures in a row, only one attempt in as many is made.
#[derive(Default)]
struct Patience {
    failures: usize,
}

impl Patience {
    const FAILURES: usize = 16;

    fn attempt(&mut self, attempt: impl FnOnce() -> Option<Body>) -> Option<Body> {
        self.failures = self.failures.wrapping_add(1);
        let is_due =
            self.failures <= Self::FAILURES || self.failures.is_multiple_of(Self::FAILURES);
        is_due.then(attempt)?.inspect(|_| self.failures = 0)
    }
}
