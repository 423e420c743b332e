//! When a replica joins and leaves, going by the controllers that use it.

use keelwatch_core::shards;

use super::Shards;

#[derive(Default)]
pub(super) struct Users {
    /// Controllers whose caches have yet to sync. A bucket that moved here now would stand still.
    starting: usize,
    working: usize,
    has_other_work: bool,
    controller_has_left: bool,
}

/// One controller's use of the shards.
pub(crate) struct Member {
    shards: Shards,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Starting,
    Working,
    Gone,
}

impl Shards {
    pub(crate) fn enrol(&self) -> Member {
        self.0.users.lock().starting += 1;
        Member { shards: self.clone(), stage: Stage::Starting }
    }

    pub(super) fn note_other_work(&self) {
        if !self.0.users.lock().has_other_work {
            self.change_users(|users| users.has_other_work = true);
        }
    }

    fn change_users(&self, change: impl FnOnce(&mut Users)) {
        let mut users = self.0.users.lock();
        change(&mut users);
        match *users {
            Users { starting: 0, working: 0, controller_has_left: true, .. } => {
                self.0.machine.update(shards::Shards::leave);
            }
            Users { starting: 0, .. } => self.0.machine.update(shards::Shards::join),
            _ => {}
        }
    }
}

impl Member {
    pub(crate) fn shards(&self) -> &Shards {
        &self.shards
    }

    pub(crate) fn is_ready(&mut self) {
        self.advance(Stage::Working);
    }

    pub(crate) fn is_stopping(&mut self) {
        self.advance(Stage::Gone);
    }

    /// If it was the last, waits for the handover.
    pub(crate) async fn leave(mut self) {
        self.is_stopping();
        if self.shards.is_released() {
            self.shards.release().await;
        }
    }

    fn advance(&mut self, stage: Stage) {
        if self.stage == Stage::Gone {
            return;
        }
        let before = std::mem::replace(&mut self.stage, stage);
        self.shards.change_users(|users| {
            *(if before == Stage::Starting { &mut users.starting } else { &mut users.working }) -=
                1;
            users.working += usize::from(stage == Stage::Working);
            users.controller_has_left |= stage == Stage::Gone;
        });
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.is_stopping();
    }
}
