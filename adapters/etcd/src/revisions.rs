//! Giving an informer each revision whole.
//!
//! An informer resumes after the version of the last event that it took. One revision can hold
//! several, and if a watch ended amid them, the rest would be lost.

use std::collections::VecDeque;

use futures_util::FutureExt;
use keelwatch_tokio::Feed;
use keelwatch_wire::{Frame, Raw};

use crate::driver::Driver;
use crate::{Event, Failure, Object, Selection};

#[derive(Default)]
pub(crate) struct Revisions {
    held: VecDeque<Event<Object>>,
    /// The last revision that the informer has been told is complete.
    told: Option<u64>,
}

impl Revisions {
    /// Pushes all that is ready. Returns whether more may follow.
    pub(crate) async fn push_ready(
        &mut self,
        driver: &mut Driver,
        feed: &mut Feed<'_>,
    ) -> Result<bool, Failure> {
        loop {
            let event = driver.poll_event().transpose()?;
            let is_drained = event.is_none();
            self.held.extend(event);

            // There is no cursor amid a list, which the informer takes whole by itself.
            let cursor = driver.machine.status().cursor;
            let is_whole = |event: &mut _| cursor.is_none_or(|it| revision_of(event) <= it);
            while let Some(event) = self.held.pop_front_if(is_whole) {
                let is_last = !self.held.front_mut().is_some_and(is_whole);
                let pushing = push(&event, &driver.selection, feed);
                // Wherever this waits, the informer can cancel it.
                match is_last {
                    true => pushing.await,
                    false => _ = pushing.now_or_never(),
                }
            }
            if is_drained {
                // Changes that the selector leaves out move the cursor too.
                if let Some(cursor) = cursor.filter(|&it| self.told.replace(it) != Some(it)) {
                    feed.push(Frame::Bookmark(cursor.to_string())).await;
                }
                return Ok(!driver.machine.is_finished());
            }
        }
    }
}

fn revision_of(event: &Event<Object>) -> u64 {
    match event {
        Event::Added(object) | Event::Modified(object) | Event::Deleted(object) => {
            object.metadata().version().parse().unwrap_or_default()
        }
        Event::Unreadable(value) | Event::DeletedUnreadable(value) => value.revision(),
        _ => 0,
    }
}

async fn push(event: &Event<Object>, selection: &Selection, feed: &mut Feed<'_>) {
    let json;
    let unreadable = |value| Raw::unreadable(selection.unreadable(value));
    let frame = match event {
        Event::Added(object) | Event::Modified(object) | Event::Deleted(object) => {
            json = object.json();
            let raw = Raw::json(json.as_bytes()).with_protobuf(object.protobuf());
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
        _ => return,
    };
    feed.push(frame).await;
}
