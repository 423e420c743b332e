//! What start-up waits for, and what it has let go.

use alloc::vec::Vec;
use core::fmt;

use super::{Kinds, Remark, Subject};
use crate::Gvk;

const MAX_WAIVERS: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Readiness {
    /// Set once the sources of start-up are in. Kinds that are wanted later do not count.
    pub(super) closed: bool,
    pub(super) awaited: Kinds,
    pub(super) waived: Vec<Remark>,
}

impl Readiness {
    pub(super) fn is_ready(&self) -> bool {
        self.closed && self.awaited.is_empty()
    }

    pub(super) fn expect(&mut self, kind: &Gvk) {
        if !self.closed {
            self.awaited.insert(kind.clone());
        }
    }

    pub(super) fn waive_kind(&mut self, kind: &Gvk, reason: impl fmt::Display) {
        if self.awaited.remove(kind) {
            self.record(Remark::new(Subject::Kind(kind.clone()), reason));
        }
    }

    pub(super) fn record(&mut self, waiver: Remark) {
        if self.waived.len() < MAX_WAIVERS {
            self.waived.push(waiver);
        }
    }
}
