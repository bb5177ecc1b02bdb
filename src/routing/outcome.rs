//! How a call to one cluster ends, and how those ends add up to one verdict.

use std::{fmt, sync::Arc, time::Duration};

use tonic::{Code, Status, metadata::MetadataValue};

use super::ReleaseToken;
use crate::{
    allocation::{self, Allocation, Attempt, Violation, describe_violations},
    wire::headers::{self, Certainty},
};

/// Errors travel in gRPC trailers, which many clients cap at 8 KiB.
const LONGEST_REASON: usize = 300;
const LONGEST_VERDICT: usize = 2000;

/// The end of a call to one cluster.
#[derive(Debug)]
pub enum Outcome {
    /// With the attempt that holds its receipt, if it has one.
    Allocated(Box<Allocation>, Option<Attempt>),
    /// The cluster is healthy and has no server.
    Full,
    /// It has servers only on nodes that look dead, and was asked not to use those yet.
    OnlySuspect,
    /// Nothing was allocated.
    NotWritten(Failure),
    /// Something may have been allocated, and must be revoked.
    Unknown(Failure),
    /// No other cluster may be asked.
    KeyRefused { message: String, may_retry: bool },
}

#[derive(Debug)]
pub struct Failure {
    pub reason: String,
    /// Whether it says something about the cluster, and not just about this request.
    pub is_clusters_fault: bool,
    /// When the cluster has said that it will be ready again.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn of_cluster(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_clusters_fault: true, retry_after: None }
    }

    pub fn of_request(reason: impl Into<String>) -> Self {
        Self { is_clusters_fault: false, ..Self::of_cluster(reason) }
    }

    /// Whether the cluster turned down this request, and would take another. A drain crosses gateways only as
    /// its reason.
    pub fn declines_request(&self) -> bool {
        !self.is_clusters_fault && self.reason != Reason::DRAINED
    }
}

impl Outcome {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Allocated(..) => "allocated",
            Self::Full | Self::OnlySuspect => "full",
            Self::NotWritten(_) => "not_written",
            Self::Unknown(_) => "unknown",
            Self::KeyRefused { .. } => "refused",
        }
    }

    pub fn of_local(result: Result<Allocation, allocation::Error>, attempt: Option<Attempt>) -> Self {
        use allocation::Error::{
            Full, Invalid, KeyContended, KeyEnded, KeyReused, OnlySuspect, Throttled, Unavailable,
            Unconfirmed, Unwritable,
        };
        let error = match result {
            Ok(allocation) => return Self::Allocated(Box::new(allocation), attempt),
            Err(error) => error,
        };
        let message = error.to_string();
        match error {
            Full => Self::Full,
            OnlySuspect => Self::OnlySuspect,
            Unavailable(_) => Self::NotWritten(Failure::of_cluster(message)),
            Throttled(pause) => {
                Self::NotWritten(Failure { retry_after: Some(pause), ..Failure::of_cluster(message) })
            }
            Invalid(_) | Unwritable(_) => Self::NotWritten(Failure::of_request(message)),
            Unconfirmed(_) => Self::Unknown(Failure::of_cluster(message)),
            KeyReused | KeyEnded => Self::KeyRefused { message, may_retry: false },
            KeyContended => Self::KeyRefused { message, may_retry: true },
        }
    }

    /// An error from a remote gateway. Its code alone proves nothing: Agones' code for "full" is a setting,
    /// and proxies send RESOURCE_EXHAUSTED for reasons of their own.
    pub fn of_status(status: &Status) -> Self {
        let message = status.message();
        match status.metadata().get(headers::OUTCOME).and_then(|value| Certainty::parse(value.as_bytes())) {
            Some(Certainty::Full) => Self::Full,
            Some(Certainty::OnlySuspect) => Self::OnlySuspect,
            Some(Certainty::NotWritten) => Self::NotWritten(Failure::of_cluster(message)),
            Some(Certainty::Declined) => Self::NotWritten(Failure::of_request(message)),
            Some(Certainty::KeyRefused) => {
                Self::KeyRefused { message: message.to_owned(), may_retry: status.code() == Code::Aborted }
            }
            None if message.contains(&allocation::Error::Full.to_string()) => Self::Full,
            // Stock Agones validates before it does anything else.
            None if message.starts_with("GameServerAllocation") && message.contains(" is invalid") => {
                Self::NotWritten(Failure::of_request(message))
            }
            None => Self::Unknown(Failure::of_cluster(format!("{:?}: {message}", status.code()))),
        }
    }
}

/// An allocation, and the way that it came.
#[derive(Debug)]
pub struct Routed {
    pub allocation: Allocation,
    /// `local`, or the endpoint that answered.
    pub source: String,
    pub cluster: Arc<str>,
    /// None if the request was not routed by policy.
    pub region: Option<Arc<str>>,
    /// None if the allocation has no receipt.
    pub token: Option<ReleaseToken>,
    /// The server's namespace, which a policy may have changed.
    pub namespace: String,
    /// The clusters that were tried first.
    pub passed_over: Vec<Reason>,
}

/// Why one cluster did not serve.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reason {
    pub cluster: Arc<str>,
    pub reason: String,
}

impl Reason {
    pub const FULL: &str = "no server matches";
    pub const DRAINED: &str = "it is drained";
    pub const UNUSED: &str = "its weight is 0";
    pub const PENDING: &str = "its Secret has not been read yet";

    pub fn new(cluster: &Arc<str>, reason: &str) -> Self {
        Self {
            cluster: cluster.clone(),
            reason: reason[..reason.floor_char_boundary(LONGEST_REASON)].to_owned(),
        }
    }

    /// In one line, and in an order that does not depend on the draw.
    pub fn describe(reasons: &[Self]) -> String {
        let mut sorted: Vec<_> = reasons.iter().map(Self::to_string).collect();
        sorted.sort_unstable();
        let mut text = sorted.join("; ");
        text.truncate(text.floor_char_boundary(LONGEST_VERDICT));
        text
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cluster, self.reason)
    }
}

/// Why a request got no server from any cluster.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", describe_violations("", .0))]
    Invalid(Vec<Violation>),
    #[error("no multi-cluster allocation policy is specified")]
    NoPolicy,
    /// Every cluster is healthy and said so.
    #[error("{}", allocation::Error::Full)]
    Full,
    /// Without a certainty, something may have been allocated, and is being taken back.
    #[error("{message}")]
    Unavailable { message: String, certainty: Option<Certainty> },
    #[error("the deadline passed before a server was allocated: {0}")]
    DeadlineExceeded(String),
    #[error("{message}")]
    KeyRefused { message: String, may_retry: bool },
}

impl Error {
    pub fn not_written(message: impl Into<String>) -> Self {
        Self::Unavailable { message: message.into(), certainty: Some(Certainty::NotWritten) }
    }

    pub fn no_cluster_could(reasons: &[Reason], may_have_written: bool) -> Self {
        let message = format!("no cluster could allocate: {}", Reason::describe(reasons));
        Self::Unavailable { message, certainty: (!may_have_written).then_some(Certainty::NotWritten) }
    }

    pub fn code(&self) -> Code {
        match self {
            Self::Invalid(_) => Code::InvalidArgument,
            Self::NoPolicy | Self::KeyRefused { may_retry: false, .. } => Code::FailedPrecondition,
            Self::Full => Code::ResourceExhausted,
            Self::Unavailable { .. } => Code::Unavailable,
            Self::DeadlineExceeded(_) => Code::DeadlineExceeded,
            Self::KeyRefused { may_retry: true, .. } => Code::Aborted,
        }
    }

    fn certainty(&self) -> Option<Certainty> {
        match self {
            Self::Invalid(_) | Self::NoPolicy => Some(Certainty::Declined),
            Self::Full => Some(Certainty::Full),
            Self::Unavailable { certainty, .. } => *certainty,
            Self::DeadlineExceeded(_) => None,
            Self::KeyRefused { .. } => Some(Certainty::KeyRefused),
        }
    }
}

impl From<Violation> for Error {
    fn from(violation: Violation) -> Self {
        Self::Invalid(vec![violation])
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let mut status = Self::new(error.code(), error.to_string());
        if let Some(certainty) = error.certainty() {
            status.metadata_mut().insert(headers::OUTCOME, MetadataValue::from_static(certainty.as_str()));
        }
        status
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remotes_drain_is_not_held_against_the_request() {
        for (message, expected) in [(Reason::DRAINED, false), ("no game acknowledged", true)] {
            let declined =
                Error::Unavailable { message: message.into(), certainty: Some(Certainty::Declined) };
            let Outcome::NotWritten(failure) = Outcome::of_status(&declined.into()) else {
                panic!("{message}")
            };
            assert_eq!(failure.declines_request(), expected, "{message}");
        }
    }

    #[test]
    fn only_what_a_remote_says_in_so_many_words_is_certain() {
        let full = "there is no available GameServer to allocate";
        let unconfirmed = Error::Unavailable { message: "lost".into(), certainty: None };
        for (status, label) in [
            (Status::resource_exhausted(full), "full"),
            (Status::unavailable(full), "full"),
            (Status::resource_exhausted("rate limited by a proxy"), "unknown"),
            (Status::unavailable("upstream reset"), "unknown"),
            (Status::unknown("could not update the selected GameServer"), "unknown"),
            (
                Status::unknown("GameServerAllocation.allocation.agones.dev \"\" is invalid: spec"),
                "not_written",
            ),
            (Error::Full.into(), "full"),
            (Error::not_written("overloaded").into(), "not_written"),
            (unconfirmed.into(), "unknown"),
            (Error::DeadlineExceeded(String::new()).into(), "unknown"),
            (Error::KeyRefused { message: "reused".into(), may_retry: false }.into(), "refused"),
        ] {
            assert_eq!(Outcome::of_status(&status).label(), label, "{status:?}");
        }
    }
}
