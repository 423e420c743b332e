//! The samples that a body is packed against if it has no like one.

use std::sync::Arc;

use zstd_safe::CDict;

use super::{Body, LEVEL, compress};

const DICTIONARY_BYTES: usize = 32 << 10;
const MAX_SAMPLE_BYTES: usize = 16 << 10;
/// A new dictionary competes with the old one for so many bodies, and must save a tenth.
const TRIAL: usize = 8;
/// So many bodies are packed before the next dictionary is gathered.
const REST: usize = 256;

/// Renews itself when the objects have become different.
#[derive(Default)]
pub(super) struct Dictionary {
    current: Option<Prepared>,
    next: Next,
}

struct Prepared {
    /// It goes with the last body that was packed against it.
    samples: Arc<Body>,
    tables: CDict<'static>,
}

enum Next {
    Resting { bodies: usize },
    Gathering(String),
    OnTrial { rival: Prepared, bodies: usize, old_bytes: usize, new_bytes: usize },
}

impl Default for Next {
    fn default() -> Self {
        Self::Gathering(String::new())
    }
}

impl Dictionary {
    pub(super) fn pack(&mut self, json: &str) -> Option<Body> {
        let body = match &self.current {
            Some(current) => current.pack(json),
            None => super::pack_against(None, json),
        };
        self.learn(json, body.as_ref().map_or(json.len(), Body::stored_len));
        body
    }

    fn learn(&mut self, json: &str, packed_len: usize) {
        match &mut self.next {
            Next::Resting { bodies } if *bodies < REST => *bodies += 1,
            Next::Resting { .. } => self.next = Next::default(),
            Next::Gathering(samples) => {
                samples.push_str(&json[..json.floor_char_boundary(MAX_SAMPLE_BYTES)]);
                if samples.len() >= DICTIONARY_BYTES || self.current.is_none() {
                    let rival = Prepared::new(samples);
                    match self.current {
                        None => self.current = Some(rival),
                        _ => {
                            self.next =
                                Next::OnTrial { rival, bodies: 0, old_bytes: 0, new_bytes: 0 }
                        }
                    }
                }
            }
            Next::OnTrial { rival, bodies, old_bytes, new_bytes } => {
                *bodies += 1;
                *old_bytes += packed_len;
                *new_bytes += rival.pack(json).map_or(json.len(), |body| body.stored_len());
                let has_won = *new_bytes <= *old_bytes / 10 * 9;
                if *bodies == TRIAL
                    && let Next::OnTrial { rival, .. } =
                        std::mem::replace(&mut self.next, Next::Resting { bodies: 0 })
                    && has_won
                {
                    self.current = Some(rival);
                }
            }
        }
    }
}

impl Prepared {
    fn new(samples: &str) -> Self {
        let tables = CDict::create(samples.as_bytes(), LEVEL);
        Self { samples: Arc::new(Body::Json(samples.into())), tables }
    }

    fn pack(&self, json: &str) -> Option<Body> {
        compress(json, Some(&self.samples), |context, packed| {
            context.compress_using_cdict(packed, json.as_bytes(), &self.tables)
        })
    }
}
