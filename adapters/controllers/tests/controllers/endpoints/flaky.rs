//! What makes a load balancer fail in every way, and the controller die at its calls.

use std::future::pending;
use std::time::Duration;

use keelwatch_tokio::endpoints::{Failure, async_trait};
use tokio::sync::Notify;

use super::*;
use crate::fakes::{Dice, Hazards, injected};

pub(super) struct Mishaps {
    pub(super) dice: Arc<Dice>,
    /// Asked before and after each call. If it says yes, `death` is notified and the call hangs.
    pub(super) dies: Box<dyn Fn() -> bool + Send + Sync>,
    pub(super) death: Arc<Notify>,
}

#[async_trait]
impl Hazards for Mishaps {
    async fn before(&self) -> Result<(), Failure> {
        tokio::time::sleep(Duration::from_millis(20)).await;
        if (self.dies)() {
            self.death.notify_one();
            pending().await
        }
        match [self.dice.fail(), self.dice.fail()] {
            [true, true] => pending().await,
            [true, false] => Err(injected()),
            _ => Ok(()),
        }
    }

    async fn after(&self) -> Result<(), Failure> {
        self.before().await
    }

    fn spoil_one(&self) -> bool {
        self.dice.fail()
    }
}
