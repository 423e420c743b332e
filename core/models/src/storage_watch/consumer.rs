//! Judges what one watch delivers against the history.

use std::collections::VecDeque;

use keelwatch_core::storage_watch::{Event, Status};
use keelwatch_core::{Failure, FailureKind};

use super::settings::Settings;
use super::store::{Edit, KEYS, Kind, Object, Store, Value, key_number};

/// An event, without its wording. The numbers of a bad value are its key and revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Told {
    Added(Object),
    Modified(Object),
    Deleted(Object),
    Unreadable(usize, u64),
    DeletedUnreadable(usize, u64),
    InitialEventsEnd(u64),
    UnreadableError,
}

/// What a value is to the consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Held {
    Nothing,
    Written(u64),
    Unreadable,
}

pub(super) struct Consumer {
    settings: Settings,
    /// The revision that changes follow.
    start: Option<u64>,
    is_ahead_of_etcd: bool,
    /// What is still to come, up to `foreseen`. `None` is the end of the initial events.
    due: VecDeque<Option<Edit>>,
    foreseen: u64,
    /// Values whose decoding took too long.
    pub(super) overdue: Vec<Object>,
    /// The revision, key and effect of each event beyond the cursor.
    unfolded: VecDeque<(u64, usize, Held)>,
    folded: [Held; KEYS.len()],
    cursor: Option<u64>,
    newest_event: u64,
    pub(super) bookmark: Option<u64>,
    pub(super) has_failed: bool,
}

impl Consumer {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings,
            start: None,
            is_ahead_of_etcd: false,
            due: VecDeque::new(),
            foreseen: 0,
            overdue: Vec::new(),
            unfolded: VecDeque::new(),
            folded: [Held::Nothing; KEYS.len()],
            cursor: None,
            newest_event: 0,
            bookmark: None,
            has_failed: false,
        }
    }

    /// A read was answered at `current`. The first such answer settles where the watch starts.
    pub(super) fn learn(&mut self, store: &Store, current: u64) {
        let settings = self.settings;
        if self.start.is_some() {
            return;
        }
        if settings.revision > current {
            return self.is_ahead_of_etcd = true;
        }
        let (has_contents, start) = match (settings.revision, settings.initial_events) {
            (0, None) | (_, Some(true)) => (true, current),
            (0, Some(false)) => (false, current),
            (revision, None | Some(false)) => (false, revision),
        };
        (self.start, self.foreseen) = (Some(start), start);
        for key in (0..KEYS.len()).filter(|&key| settings.covers(key)) {
            match store.get(key, start) {
                after @ Some(Value { written: revision, .. }) if has_contents => {
                    self.due.push_back(Some(Edit { key, revision, before: None, after }));
                }
                known => self.folded[key] = self.held(known),
            }
        }
        if settings.bookmarks && settings.initial_events == Some(true) {
            self.due.push_back(None);
        }
    }

    pub(super) fn take(&mut self, store: &Store, event: &Result<Event<Object>, Failure>) {
        assert!(!self.has_failed, "{event:?} follows an error");
        self.has_failed = event.is_err();
        let told = match event {
            Ok(Event::Added(object)) => Told::Added(*object),
            Ok(Event::Modified(object)) => Told::Modified(*object),
            Ok(Event::Deleted(object)) => Told::Deleted(*object),
            Ok(Event::Unreadable(bad)) => Told::Unreadable(key_number(bad.key()), bad.revision()),
            Ok(Event::DeletedUnreadable(bad)) => {
                Told::DeletedUnreadable(key_number(bad.key()), bad.revision())
            }
            Ok(Event::InitialEventsEnd(revision)) => Told::InitialEventsEnd(*revision),
            Ok(Event::Bookmark(revision)) => return self.take_bookmark(store, *revision),
            Err(failure) if failure.kind() == FailureKind::Unreadable => Told::UnreadableError,
            Err(failure) if failure.kind() == FailureKind::Rewound => {
                return assert!(self.is_ahead_of_etcd, "{failure}");
            }
            // Whether compaction justifies it depends on where the cursor comes to rest.
            Err(failure) if failure.kind() == FailureKind::Expired => return,
            other => panic!("nothing calls for {other:?}"),
        };
        assert_eq!(Some(told), self.next_due(store, store.revision()), "{:?}", self.settings);
        let effect = match told {
            Told::Added(it) | Told::Modified(it) => (it.version, it.key, Held::Written(it.written)),
            Told::Deleted(it) => (it.version, it.key, Held::Nothing),
            Told::Unreadable(key, revision) => (revision, key, Held::Unreadable),
            Told::DeletedUnreadable(key, revision) => (revision, key, Held::Nothing),
            Told::InitialEventsEnd(_) | Told::UnreadableError => return,
        };
        self.newest_event = self.newest_event.max(effect.0);
        self.unfolded.push_back(effect);
    }

    pub(super) fn check_expiry(&self, store: &Store, status: &Status) {
        let reached = status.cursor.or(self.start).expect("it expired before it started");
        assert!(store.compacted > reached, "{reached} is not compacted");
        assert_eq!(status.received, Some(reached), "the error overtook events");
    }

    pub(super) fn check_cursor(&mut self, store: &Store, cursor: Option<u64>) {
        assert!(cursor >= self.cursor, "the cursor went from {:?} to {cursor:?}", self.cursor);
        let Some(cursor) = cursor.filter(|_| cursor != self.cursor) else { return };
        self.cursor = Some(cursor);
        assert!(self.start.is_some_and(|start| start <= cursor));
        assert_eq!(self.next_due(store, cursor), None, "the cursor passed it, at {cursor}");

        while let Some((_, key, held)) = self.unfolded.pop_front_if(|event| event.0 <= cursor) {
            self.folded[key] = held;
        }
        for key in (0..KEYS.len()).filter(|&key| self.settings.covers(key)) {
            assert_eq!(self.folded[key], self.held(store.get(key, cursor)), "{key} at {cursor}");
        }
    }

    fn take_bookmark(&mut self, store: &Store, revision: u64) {
        assert!(self.settings.bookmarks, "nobody asked for bookmarks");
        assert!(revision >= self.newest_event && Some(revision) >= self.cursor.max(self.bookmark));
        assert_eq!(self.next_due(store, revision), None, "a bookmark at {revision} overtook it");
        self.bookmark = Some(revision);
    }

    /// Takes the next event that the history calls for, up to `limit`.
    fn next_due(&mut self, store: &Store, limit: u64) -> Option<Told> {
        let (start, settings) = (self.start?, self.settings);
        loop {
            match self.due.pop_front_if(|due| due.is_none_or(|edit| edit.revision <= limit)) {
                Some(None) => return Some(Told::InitialEventsEnd(start)),
                Some(Some(edit)) => {
                    if let Some(told) = self.event_for(edit) {
                        return Some(told);
                    }
                }
                None if self.foreseen >= limit => return None,
                None => {
                    self.foreseen += 1;
                    let edits = store.edits(self.foreseen);
                    self.due.extend(edits.filter(|edit| settings.covers(edit.key)).map(Some));
                }
            }
        }
    }

    fn event_for(&self, Edit { key, revision, before, after }: Edit) -> Option<Told> {
        use Held::{Nothing, Unreadable, Written};
        let object = |written| Object { key, written, version: revision };
        if before.iter().chain(&after).any(|it| self.overdue.contains(&object(it.written))) {
            return Some(Told::UnreadableError);
        }
        let is_plain_update = !self.settings.filtered && before.is_some() && after.is_some();
        Some(match (self.held(before), self.held(after)) {
            (_, Written(new)) if is_plain_update => Told::Modified(object(new)),
            (Unreadable, _) | (_, Unreadable) if !self.settings.survives => Told::UnreadableError,
            (_, Unreadable) => Told::Unreadable(key, revision),
            (Nothing, Written(new)) => Told::Added(object(new)),
            (Written(_) | Unreadable, Written(new)) => Told::Modified(object(new)),
            (Written(old), Nothing) => Told::Deleted(object(old)),
            (Unreadable, Nothing) => Told::DeletedUnreadable(key, revision),
            (Nothing, Nothing) => return None,
        })
    }

    fn held(&self, value: Option<Value>) -> Held {
        value.map_or(Held::Nothing, |value| match value.kind {
            Kind::Garbled => Held::Unreadable,
            Kind::Plain if self.settings.filtered => Held::Nothing,
            _ => Held::Written(value.written),
        })
    }
}
