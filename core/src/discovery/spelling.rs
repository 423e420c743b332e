//! Guessing what a mistyped name was meant to be.

use alloc::string::String;
use alloc::vec::Vec;

/// The first of the candidates that are closest to `typed`, if any is close enough for a typo.
pub(super) fn nearest(typed: &str, candidates: impl Iterator<Item = String>) -> Option<String> {
    let tolerance = if typed.len() < 8 { 1 } else { 2 };
    let typed = typed.to_ascii_lowercase();
    candidates
        .filter(|candidate| candidate.len().abs_diff(typed.len()) <= tolerance)
        .map(|candidate| (edits(typed.as_bytes(), candidate.as_bytes()), candidate))
        .filter(|(edits, _)| (1..=tolerance).contains(edits))
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}

/// Counts insertions, deletions, substitutions and swaps of neighbours. The crates that do this
/// need `std`.
fn edits(a: &[u8], b: &[u8]) -> usize {
    let mut two_back = Vec::new();
    let mut one_back: Vec<usize> = (0..=b.len()).collect();
    for i in 0..a.len() {
        let mut row = Vec::from([i + 1]);
        for j in 0..b.len() {
            let substituted = one_back[j] + usize::from(a[i] != b[j]);
            let mut cost = substituted.min(one_back[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                cost = cost.min(two_back[j - 1] + 1);
            }
            row.push(cost);
        }
        two_back = core::mem::replace(&mut one_back, row);
    }
    one_back[b.len()]
}
