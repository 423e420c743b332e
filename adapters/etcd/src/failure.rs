//! What etcd's errors mean.

use std::error::Error;

use etcd_client::proto::PbWatchResponse;
use tonic::Code;

use crate::{Failure, FailureKind};

pub(crate) fn of_error(error: etcd_client::Error) -> Failure {
    match error {
        etcd_client::Error::GRpcStatus(status) => match status.source() {
            Some(cause) => Failure::new(FailureKind::Connection, root_cause(cause)),
            None => of_status(status.code(), status.message()),
        },
        etcd_client::Error::TransportError(error) => {
            Failure::new(FailureKind::Connection, root_cause(&error))
        }
        error => Failure::new(FailureKind::Connection, error.to_string()),
    }
}

/// TLS 1.3 refuses a client's certificate after the handshake, and often all that the client sees
/// of that is its first request breaking.
pub(crate) fn of_first_request_over_tls(error: etcd_client::Error) -> Failure {
    let broke = matches!(&error, etcd_client::Error::GRpcStatus(it) if it.source().is_some());
    let failure = of_error(error);
    let advice = if broke { "; check that etcd accepts the client certificate" } else { "" };
    failure.with_message(format!("{}{advice}", failure.message()))
}

pub(crate) fn of_cancellation(response: &PbWatchResponse) -> Failure {
    match (response.compact_revision, response.cancel_reason.as_str()) {
        (0, "") => Failure::new(FailureKind::Connection, "etcd cancelled the watch"),
        (0, reason) => of_status(Code::Unknown, reason),
        (revision, _) => Failure::new(
            FailureKind::Expired,
            format!("etcd has compacted up to revision {revision}"),
        ),
    }
}

/// One code stands for several causes, and a cancelled watch has none, so words come first.
fn of_status(code: Code, message: &str) -> Failure {
    use FailureKind::*;
    let by_words = [
        ("has been compacted", Expired, ""),
        ("is a future revision", Rewound, ""),
        ("message length too large", OverLimit, ""),
        ("message larger than max", OverLimit, ""),
        ("permission denied", Forbidden, "; grant the user read access to the whole prefix"),
        ("authentication failed", Unauthorized, ""),
        ("user name is empty", Unauthorized, "; log in with a user and password"),
        // Logging in again cures these two.
        ("invalid auth token", Server, ""),
        ("auth store is old", Server, ""),
    ];
    if let Some((_, kind, advice)) = by_words.iter().find(|(words, ..)| message.contains(words)) {
        return Failure::new(*kind, format!("{message}{advice}"));
    }
    let kind = match code {
        Code::Cancelled | Code::Unavailable => Connection,
        Code::DeadlineExceeded => Timeout,
        Code::ResourceExhausted => Throttled,
        Code::Unauthenticated => Unauthorized,
        Code::PermissionDenied => Forbidden,
        Code::InvalidArgument => Rejected,
        _ => Server,
    };
    Failure::new(kind, message)
}

/// The outer layers say only "transport error".
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    keelwatch_tokio::internal::causes(error).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_code_is_told_apart_by_its_message() {
        for (message, kind) in [
            ("etcdserver: mvcc: required revision has been compacted", FailureKind::Expired),
            ("etcdserver: mvcc: required revision is a future revision", FailureKind::Rewound),
            ("something new", FailureKind::Server),
        ] {
            assert_eq!(of_status(Code::OutOfRange, message).kind(), kind);
        }
    }
}
