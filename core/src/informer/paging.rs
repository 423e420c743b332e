//! Following a list's `continue` tokens, at a pace that no server can force up.

use alloc::format;
use alloc::string::String;
use core::mem;
use core::time::Duration;

use super::{Config, ListRequest};
use crate::{Failure, FailureKind};

/// Pages with fewer new objects than were asked for are followed at once only this many times.
const FREE_SHORT_PAGES: u32 = 10;
/// The pause after any other. It grows by as much for each page in a row with nothing new.
const SHORT_PAGE_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How far one list has come.
#[derive(Debug, Default)]
pub(super) struct Paging {
    limit: u32,
    max_pages: usize,
    version: Option<String>,
    token: Option<String>,
    /// An earlier token, renewed ever less often, so that a circle of any length comes back to it.
    landmark: Option<String>,
    pages: usize,
    objects: usize,
    short_pages: u32,
    empty_pages_in_a_row: u32,
}

/// What follows a page.
pub(super) enum Turn {
    /// Another, after this pause.
    Next(Duration),
    /// Nothing. The list is whole, and has this version.
    End(String),
}

impl Paging {
    /// A list in pages, or else in one response.
    pub(super) fn new(config: &Config, in_one_piece: bool) -> Self {
        let limit = if in_one_piece { u32::MAX } else { config.page_size };
        Self { limit, max_pages: config.max_pages(), ..Self::default() }
    }

    pub(super) fn request(&self, protobuf: bool) -> ListRequest {
        let (limit, token) = (self.limit, self.token.clone());
        ListRequest { limit, token, versions_only: false, scope: Default::default(), protobuf }
    }

    pub(super) fn is_past_first_page(&self) -> bool {
        self.token.is_some()
    }

    /// Whether to ask for the next list in one piece, now that this one has failed. Pages that
    /// outlasted their snapshot or led nowhere would most likely do so again.
    pub(super) fn blames_pages(&self, failure: FailureKind) -> bool {
        use FailureKind::{Expired, Malformed, OverLimit};
        self.is_past_first_page() && matches!(failure, Expired | Malformed | OverLimit)
    }

    /// Takes in the end of a page, by which the list has brought `objects` different objects.
    pub(super) fn turn(
        &mut self,
        version: String,
        next: Option<String>,
        objects: usize,
    ) -> Result<Turn, Failure> {
        let version = self.version.get_or_insert(version);
        if next.as_ref().is_none_or(String::is_empty) {
            return Ok(Turn::End(mem::take(version)));
        }
        self.pages += 1;
        if next == self.token || next == self.landmark {
            return Err(Failure::new(FailureKind::Malformed, "the pages go in a circle"));
        }
        if self.pages >= self.max_pages {
            let message = format!("no end after {} pages", self.pages);
            return Err(Failure::new(FailureKind::OverLimit, message));
        }
        if self.pages.is_power_of_two() {
            self.landmark.clone_from(&next);
        }
        self.token = next;
        let new_objects = objects.saturating_sub(mem::replace(&mut self.objects, objects));
        Ok(Turn::Next(self.pause_after(new_objects)))
    }

    fn pause_after(&mut self, new_objects: usize) -> Duration {
        self.empty_pages_in_a_row = match new_objects {
            0 => self.empty_pages_in_a_row.saturating_add(1),
            _ => 0,
        };
        if new_objects >= self.limit as usize {
            return Duration::ZERO;
        }
        self.short_pages = self.short_pages.saturating_add(1);
        if self.short_pages <= FREE_SHORT_PAGES {
            return Duration::ZERO;
        }
        SHORT_PAGE_PAUSE.saturating_mul(self.empty_pages_in_a_row.max(1)).min(LONGEST_PAUSE)
    }
}
