use keelwatch_core::FailureKind;
use keelwatch_core::informer::Notice;
use tracing::{debug, info, warn};

use super::Cell;
use crate::internal::unhandled;

#[deny(clippy::wildcard_enum_match_arm)]
pub(super) fn log(cell: &Cell, notice: &Notice) {
    let informer = tracing::field::display(&cell.identity);
    match notice {
        Notice::Listed { objects, first: true, .. } => info!(informer, "synced, holding {objects}"),
        Notice::Listed { objects, .. } => info!(informer, "listed again, holding {objects}"),
        Notice::Failed { failure, retry_in, repeated, .. } => {
            let retry_in = retry_in.as_secs_f32();
            if *repeated {
                debug!(informer, "{failure}; next attempt in {retry_in:.1}s");
            } else if failure.kind() == FailureKind::Expired {
                // Routine for a quiet resource, and healed without help.
                info!(informer, "{failure}");
            } else {
                warn!(informer, "{failure}");
            }
        }
        Notice::Recovered { after, .. } => {
            info!(informer, "recovered after {:.1}s", after.as_secs_f32());
        }
        Notice::VerifyFailed { failure, repeated: false, .. } => {
            warn!(informer, "cannot check yet that no change was missed: {failure}");
        }
        Notice::SwitchedToJson(why) => info!(informer, "using JSON from now on: {}", why.message()),
        Notice::Unreadable(unreadable) => warn!(informer, "{unreadable}"),
        Notice::Unindexed { index, object: unreadable, .. } => {
            let index = cell.read().indexers.get(index).map(|indexer| indexer.label.clone());
            warn!(informer, index = index.as_deref(), "{unreadable}");
        }
        Notice::VerifyFailed { .. }
        | Notice::StreamingUnsupported
        | Notice::NoLongerUnreadable(_)
        | Notice::IndexReady(_) => debug!(informer, "{notice:?}"),
        other => unhandled(other),
    }
}
