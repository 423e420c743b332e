//! etcd as a source for informers.

use std::pin::pin;

use futures_util::FutureExt;
use keelwatch_core::informer::{ListRequest, WatchRequest};
use keelwatch_tokio::{Feed, Source};
use keelwatch_wire::{Frame, PageEnd, Raw};

use crate::driver::Driver;
use crate::{Config, Etcd, Event, Failure, FailureKind};

#[async_trait::async_trait]
impl Source for Etcd {
    async fn list(&self, request: &ListRequest, feed: &mut Feed<'_>) -> Result<PageEnd, Failure> {
        let selection = self.0.layout.select(feed.identity())?;
        let config = for_informers().page_size(request.limit());
        let mut driver = Driver::page(self, selection, request.token(), config)?;
        while push_ready(&mut driver, feed).await? {
            driver.step().await;
        }
        let revision = driver.machine.status().received.unwrap_or_default();
        Ok(PageEnd::new(revision.to_string(), driver.machine.next_page().map(Into::into)))
    }

    async fn watch(&self, request: &WatchRequest, feed: &mut Feed<'_>) -> Result<(), Failure> {
        let config = match request.after().map(str::parse) {
            None => for_informers().initial_events(true),
            Some(Ok(revision @ 1..)) => for_informers().revision(revision),
            Some(_) => return Err(Failure::new(FailureKind::Expired, "the version is not etcd's")),
        };
        let mut timeout = pin!(tokio::time::sleep(request.timeout()).fuse());
        let selection = self.0.layout.select(feed.identity())?;
        let mut driver = Driver::watch(self, selection, config.bookmarks(true));
        if driver.await_start().await {
            feed.opened();
        }

        let mut told = None;
        while push_ready(&mut driver, feed).await? {
            // Changes that the selector leaves out move the cursor too.
            if let Some(cursor) = driver.machine.status().cursor
                && told.replace(cursor) != Some(cursor)
            {
                feed.push(Frame::Bookmark(cursor.to_string())).await;
            }
            tokio::select! {
                biased;
                () = &mut timeout => driver.machine.drain(),
                () = driver.step() => {}
            }
        }
        Ok(())
    }
}

/// An informer does its own backing off, and shows the failure meanwhile.
fn for_informers() -> Config {
    Config::default().survive_bad_values(true).backoff(None)
}

/// Pushes the events that are ready. Returns whether more may follow.
async fn push_ready(driver: &mut Driver, feed: &mut Feed<'_>) -> Result<bool, Failure> {
    while let Some(event) = driver.poll_event().transpose()? {
        let json;
        let unreadable = |value| Raw::unreadable(driver.selection.unreadable(value));
        let frame = match &event {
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
            _ => continue,
        };
        feed.push(frame).await;
    }
    Ok(!driver.machine.is_finished())
}
