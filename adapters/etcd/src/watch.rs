use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::driver::Driver;
use crate::{Event, Failure, Object};

/// An event, and the cursor once it has been taken.
type Delivery = (Result<Event<Object>, Failure>, Option<u64>);

/// The events of [`Etcd::watch`](crate::Etcd::watch), in order. Dropping it ends the watch.
///
/// It outlasts disconnections and changes of leader, and loses or repeats nothing. It ends only
/// after an error:
///
/// | Kind | Cause |
/// |---|---|
/// | `Expired` | The history that it needs is compacted. Start over with the contents |
/// | `Rewound` | etcd has not reached the revision |
/// | `Unreadable` | A value is corrupt or encrypted. The message names its key |
/// | `Unauthorized`, `Forbidden` | etcd refuses the user |
/// | `OverLimit`, `Malformed`, `Rejected` | A response or request is out of bounds |
#[derive(Debug)]
#[must_use = "a watch ends when it is dropped"]
pub struct Watch {
    deliveries: mpsc::Receiver<Delivery>,
    cursor: Option<u64>,
    /// Aborts the driver on drop.
    _task: JoinSet<()>,
}

impl Watch {
    pub(crate) fn spawn(driver: Driver) -> Self {
        let (cursor, (sender, deliveries)) = (driver.machine.status().cursor, mpsc::channel(1));
        let mut task = JoinSet::new();
        task.spawn(deliver(driver, sender));
        Self { deliveries, cursor, _task: task }
    }

    /// The last revision of which every event has been taken. A new watch from
    /// [there](crate::Config::revision) misses nothing. `None` amid the initial events.
    pub fn cursor(&self) -> Option<u64> {
        self.cursor
    }
}

/// The driver runs on while the consumer is busy, until its buffer is full.
async fn deliver(mut driver: Driver, deliveries: mpsc::Sender<Delivery>) {
    loop {
        let Some(event) = driver.poll_event() else {
            if driver.machine.is_finished() {
                return;
            }
            driver.step().await;
            continue;
        };
        let cursor = driver.machine.status().cursor;
        let keep_going = async {
            loop {
                driver.step().await;
            }
        };
        tokio::select! {
            biased;
            _ = deliveries.send((event, cursor)) => {}
            () = keep_going => {}
        }
    }
}

impl Stream for Watch {
    type Item = Result<Event<Object>, Failure>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Poll::Ready(ready!(self.deliveries.poll_recv(cx)).map(|(event, cursor)| {
            self.cursor = cursor;
            event
        }))
    }
}
