//! Giving an informer the events of a storage watch.

use futures_util::FutureExt;
use keelwatch_tokio::Feed;
use keelwatch_tokio::internal::unhandled;
use keelwatch_wire::{Frame, Raw};

use crate::driver::Driver;
use crate::whole_revisions::WholeRevisions;
use crate::{Event, Failure, Object, Selection};

/// Pushes all that is ready. Returns whether more may follow.
pub(crate) async fn push_ready(
    revisions: &mut WholeRevisions<Object>,
    driver: &mut Driver,
    feed: &mut Feed<'_>,
) -> Result<bool, Failure> {
    while let [first @ .., last] =
        &revisions.poll_batch(driver.clock.now(), &mut driver.machine)?[..]
    {
        // Wherever a push waits, the informer can cancel it, so only the last may.
        first.iter().for_each(|event| _ = push(event, &driver.selection, feed).now_or_never());
        push(last, &driver.selection, feed).await;
    }
    Ok(!driver.machine.is_finished())
}

#[deny(clippy::wildcard_enum_match_arm)]
async fn push(event: &Event<Object>, selection: &Selection, feed: &mut Feed<'_>) {
    let json;
    let unreadable = |value| Raw::unreadable(selection.unreadable(value));
    let frame = match event {
        Event::Added(object) | Event::Modified(object) | Event::Deleted(object) => {
            json = object.json();
            let raw = Raw::json(json.as_bytes()).with_protobuf(object.protobuf());
            let raw = raw.incomplete(object.metadata().is_incomplete());
            if matches!(event, Event::Deleted(_)) {
                Frame::Deleted(raw)
            } else {
                Frame::Object(raw)
            }
        }
        Event::Unreadable(value) => Frame::Object(unreadable(value)),
        Event::DeletedUnreadable(value) => Frame::Deleted(unreadable(value)),
        Event::Bookmark(revision) => Frame::Bookmark(revision.to_string()),
        Event::InitialEventsEnd(revision) => Frame::InitialEventsEnd(revision.to_string()),
        other => return unhandled(other),
    };
    feed.push(frame).await;
}
