//! etcd as a source for informers.

use std::pin::pin;

use futures_util::FutureExt;
use keelwatch_core::informer::{ListRequest, WatchRequest};
use keelwatch_core::internal::WholeRevisions;
use keelwatch_tokio::{Feed, Source};
use keelwatch_wire::PageEnd;

use crate::driver::Driver;
use crate::frames::push_ready;
use crate::{Config, Etcd, Failure, FailureKind};

#[async_trait::async_trait]
impl Source for Etcd {
    async fn list(&self, request: &ListRequest, feed: &mut Feed<'_>) -> Result<PageEnd, Failure> {
        let selection = self.0.layout.select(feed.identity())?;
        let config = for_informers().page_size(request.limit());
        let mut driver = Driver::page(self, selection, request.token(), config)?;
        let mut revisions = WholeRevisions::default();
        while push_ready(&mut revisions, &mut driver, feed).await? {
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

        let mut revisions = WholeRevisions::default();
        while push_ready(&mut revisions, &mut driver, feed).await? {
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
