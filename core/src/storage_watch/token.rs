//! The `continue` token of a page: its revision, and its last key in hexadecimal.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

pub(super) fn write(revision: u64, last_key: &[u8]) -> String {
    last_key.iter().fold(format!("{revision}/"), |token, byte| token + &format!("{byte:02x}"))
}

pub(super) fn read(token: &str) -> Option<(u64, Vec<u8>)> {
    let (revision, key) = token.split_once('/')?;
    let byte = |at: usize| u8::from_str_radix(key.get(at..at + 2)?, 16).ok();
    let key = (0..key.len()).step_by(2).map(byte).collect::<Option<_>>()?;
    Some((revision.parse().ok().filter(|&revision| revision > 0)?, key))
}
