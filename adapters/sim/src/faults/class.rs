//! Sorts requests by their shape, which is all that a fault may know about them.

use std::fmt;

use http::{Method, Uri};

/// The requests that a fault counts, for [`Fault::on`](crate::Fault::on).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequestClass {
    /// Every request.
    Any,
    /// A read of one object, or of discovery.
    Get,
    /// The first page of a list.
    List,
    /// Any page of a list but the first.
    NextPage,
    /// The opening of a watch, a streaming list included.
    Watch,
    /// A create, replace, patch or delete.
    Write,
}

impl RequestClass {
    pub(super) fn of(method: &Method, uri: &Uri) -> Self {
        if method != Method::GET {
            Self::Write
        } else if flag(uri, "watch") {
            Self::Watch
        } else if parameter(uri, "continue").is_some_and(|token| !token.is_empty()) {
            Self::NextPage
        } else if target(uri.path()).len() == 1 {
            Self::List
        } else {
            Self::Get
        }
    }

    pub(super) fn includes(self, request: Self) -> bool {
        self == Self::Any || self == request
    }
}

impl fmt::Display for RequestClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "request",
            Self::Get => "get",
            Self::List => "list",
            Self::NextPage => "next page",
            Self::Watch => "watch",
            Self::Write => "write",
        })
    }
}

/// Whether it is for a Lease or an Event, which controllers write whatever else they do.
pub(crate) fn is_routine(uri: &Uri) -> bool {
    matches!(tail(uri.path())[..], ["namespaces", _, "leases" | "events", ..])
}

pub(crate) fn is_for_lease(uri: &Uri) -> bool {
    uri.path().starts_with("/apis/coordination.k8s.io/")
}

/// The path of the one object that it names, without any subresource.
pub(crate) fn object_path(uri: &Uri) -> Option<&str> {
    match target(uri.path())[..] {
        [_, _] => Some(uri.path()),
        [_, _, _] => Some(uri.path().rsplit_once('/')?.0),
        _ => None,
    }
}

/// The resource that a path is for, and then any name and subresource.
pub(crate) fn target(path: &str) -> Vec<&str> {
    let mut segments = tail(path);
    match segments[..] {
        ["namespaces", _, "status" | "finalize"] => {}
        ["namespaces", _, _, ..] => drop(segments.drain(..2)),
        _ => {}
    }
    segments
}

/// The segments after the group and the version.
fn tail(path: &str) -> Vec<&str> {
    let versioned = if path.starts_with("/apis/") { 3 } else { 2 };
    let segments = path.split('/').filter(|segment| !segment.is_empty());
    segments.skip(versioned).filter(|_| path.starts_with("/api")).collect()
}

/// Whether it goes on from where an earlier watch or list ended.
pub(super) fn resumes(uri: &Uri) -> bool {
    let has_version = parameter(uri, "resourceVersion").is_some_and(|at| !["", "0"].contains(&at));
    has_version && !flag(uri, "sendInitialEvents")
}

fn parameter<'a>(uri: &'a Uri, name: &str) -> Option<&'a str> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

pub(super) fn flag(uri: &Uri, name: &str) -> bool {
    matches!(parameter(uri, name), Some("true" | "1"))
}

/// Lowers `limit`. A list that sets none is owed every object at once, and is left alone.
pub(super) fn with_limit(uri: &Uri, most: u32) -> Option<Uri> {
    parameter(uri, "limit")?.parse::<u64>().ok().filter(|&asked| asked > u64::from(most))?;
    let limit = format!("limit={most}");
    let pairs: Vec<_> = uri
        .query()?
        .split('&')
        .map(|pair| if pair.starts_with("limit=") { &limit } else { pair })
        .collect();
    format!("{}?{}", uri.path(), pairs.join("&")).parse().ok()
}
