//! The `continue` tokens of lists that are read from etcd.

use keelwatch_core::storage_watch::{
    Config, Entry, Input, Output, Range, Read, Reply, StorageWatch,
};
use keelwatch_core::{Instant, Machine, Ticket};

const PREFIX: &[u8] = b"/a/";

pub(crate) fn check(input: &[u8]) {
    if let Some((_, _, read)) = str::from_utf8(input).ok().and_then(|it| open(Some(it))) {
        assert!(read.range().start().starts_with(PREFIX), "a token leads out of its range");
        assert_eq!(read.range().end(), range().end());
        assert!(read.revision() > Some(0), "a later page reads the latest revision");
    }

    let Some((&revision, name)) = input.split_first_chunk() else { return };
    let (revision, key) = (u64::from_le_bytes(revision).max(1), [PREFIX, name].concat());
    let (mut first, ticket, _) = open(None).unwrap();
    let reply = Reply::page(revision, vec![Entry::new(&*key, "", 1)], true);
    first.handle(Instant::ORIGIN, Input::Reply { ticket, reply });
    let token = first.next_page().expect("there is more");
    let (_, _, read) = open(Some(token)).expect("it takes its own token");
    assert_eq!(read.revision(), Some(revision));
    assert_eq!(read.range().start(), [&key[..], &[0]].concat());
}

fn range() -> Range {
    Range::prefix(PREFIX).unwrap()
}

fn open(token: Option<&str>) -> Option<(StorageWatch<()>, Ticket, Read)> {
    let mut page = StorageWatch::page(range(), token, Config::default(), 0).ok()?;
    page.start(Instant::ORIGIN);
    match page.poll_output() {
        Some(Output::Read { ticket, read, .. }) => Some((page, ticket, read)),
        other => panic!("a page begins with {other:?}"),
    }
}
