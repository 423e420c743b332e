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
        } else if is_collection(uri.path()) {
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

fn is_collection(path: &str) -> bool {
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = segments.as_slice() else {
        return false;
    };
    matches!(rest, [_] | ["namespaces", _, _])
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
