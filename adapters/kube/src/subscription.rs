use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::{Stream, StreamExt};

use crate::cached::Reader;
use crate::{Cached, Change, Informer, Stopped};

/// A stream of an informer's changes, which keeps the informer running.
///
/// Polling slowly delays nobody else and takes bounded memory, as changes to the same object are
/// merged. The stream ends after [`Informers::stop`](crate::Informers::stop).
#[must_use = "streams do nothing unless polled"]
pub struct Subscription<K> {
    pub(crate) shared: keelwatch_tokio::Subscription,
    pub(crate) reader: Reader<K>,
}

impl<K> Subscription<K> {
    /// Carries on at another informer, as when a kind is now served at another version.
    ///
    /// The stream finishes what was pending here. Then it gives the changes that turn these
    /// contents into the other's, as after a relist, followed by [`Change::Synced`].
    /// If the other has stopped, the stream ends after what was pending.
    pub fn move_to(&mut self, other: &Informer<K>) -> Result<(), Stopped> {
        self.reader = other.reader;
        self.shared.move_to(&other.shared)
    }
}

impl<K> Stream for Subscription<K> {
    type Item = Change<Cached<K>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let change = ready!(self.shared.poll_next_unpin(cx));
        Poll::Ready(change.map(|change| change.map(|object| self.reader.cached(object))))
    }
}

impl<K> fmt::Debug for Subscription<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.reader).finish()
    }
}
