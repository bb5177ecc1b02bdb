//! The error of the public interface.

use std::time::Duration;

use usher_api::Violation;

use super::{Failure, FailureKind, request::describe_violations};

/// Why there is no allocation, sorted by what the caller can do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request breaks these rules.
    #[error("{}", describe_violations(.0))]
    Invalid(Vec<Violation>),
    /// The cluster is healthy, and no server matches.
    #[error("{}", Failure::FULL)]
    Full,
    /// The cluster cannot be used just now. Nothing was written.
    #[error("{0}")]
    Unavailable(String),
    /// The API server has asked for a pause of this length. Nothing was written.
    #[error("{}", Failure::throttled(*.0))]
    Throttled(Duration),
    /// Servers match, but this request cannot be stored on any of them. Nothing was written.
    #[error("{0}")]
    Unwritable(String),
    /// A write may have been stored. If it shows, it is taken back.
    #[error("{0}")]
    Unconfirmed(String),
    /// The key belongs to a different request.
    #[error("{}", Failure::from(FailureKind::KeyReused))]
    KeyReused,
    /// The key's match is over.
    #[error("{}", Failure::from(FailureKind::KeyEnded))]
    KeyEnded,
    /// The key was sent twice at once, and which came first is not known. Send it again.
    #[error("{}", Failure::from(FailureKind::KeyContended))]
    KeyContended,
}

impl Error {
    pub(super) fn of(failure: Failure) -> Self {
        let (message, maybe_written) = (failure.to_string(), failure.maybe_written);
        match failure.kind {
            FailureKind::Invalid(violations) => Self::Invalid(violations),
            FailureKind::Full => Self::Full,
            FailureKind::KeyReused => Self::KeyReused,
            FailureKind::KeyEnded => Self::KeyEnded,
            FailureKind::KeyContended => Self::KeyContended,
            _ if maybe_written => Self::Unconfirmed(message),
            FailureKind::Declined => Self::Unwritable(message),
            _ => failure.retry_after.map_or(Self::Unavailable(message), Self::Throttled),
        }
    }
}
