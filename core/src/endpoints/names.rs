//! The generated names of groups.

use alloc::format;
use alloc::string::{String, ToString};

use sha2::{Digest, Sha256};

use crate::Key;
use crate::syncer::{GroupName, InvalidName};

pub(super) const PREFIX: &str = "k8s1-";
/// What the prefix, the cluster, the hash and the dashes leave of 63 characters.
const ROOM: usize = 38;

/// `k8s1-{cluster}-{namespace}-{service}-{port}-{hash}`. Stored groups have these names, so the
/// result for given arguments must never change.
pub(super) fn generated(cluster: &str, service: &Key, port: u16) -> Result<GroupName, InvalidName> {
    let (cluster, port) = (cut(cluster, 8), port.to_string());
    let fields = [service.namespace().unwrap_or_default(), service.name(), &port];
    let digest = Sha256::digest(format!("{cluster};{}", fields.join(";")));
    let hash = String::from_iter(digest[..4].iter().map(|byte| format!("{byte:02x}")));
    format!("{PREFIX}{cluster}-{}-{hash}", shrink(fields).join("-")).parse()
}

/// Each field loses in proportion to its length. What rounding leaves over goes to the first ones.
fn shrink(fields: [&str; 3]) -> [&str; 3] {
    let total: usize = fields.iter().map(|field| field.len()).sum();
    if total <= ROOM {
        return fields;
    }
    let shares = fields.map(|it| (it.len() - it.len() * (total - ROOM) / total).saturating_sub(1));
    let spare = ROOM - shares.iter().sum::<usize>();
    core::array::from_fn(|at| cut(fields[at], shares[at] + usize::from(at < spare)))
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
