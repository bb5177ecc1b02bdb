//! What a caller is told: its allocation, or each cluster's reason for not serving it.

use std::sync::Arc;

use usher_allocation::{Allocation, Failure, FailureKind, Message};

use super::{ReleaseToken, table::Route};

/// Errors travel in gRPC trailers, which many clients cap at 8 KiB.
const LONGEST_REASON: usize = 300;
const LONGEST_SUMMARY: usize = 2000;

/// An allocation, and the way that it came.
#[derive(Debug)]
pub struct Routed {
    pub allocation: Allocation,
    /// `local`, or the endpoint that answered.
    pub source: String,
    pub cluster: Arc<str>,
    /// That of the policy which led there.
    pub destination: u64,
    /// None if the request was not routed by policy.
    pub region: Option<Arc<str>>,
    /// None if the allocation has no receipt.
    pub token: Option<ReleaseToken>,
    /// The server's namespace, which a policy may have changed.
    pub namespace: String,
    /// The clusters that were tried first.
    pub passed_over: Vec<Reason>,
}

impl Routed {
    pub(super) fn came_by(&self, route: &Route) -> bool {
        self.destination == route.policy.destination
    }
}

/// Why one cluster did not serve.
#[derive(Clone, Debug)]
pub struct Reason {
    pub cluster: Arc<str>,
    pub message: Message,
}

impl Reason {
    pub fn new(cluster: &Arc<str>, message: impl Into<Message>) -> Self {
        Self { cluster: cluster.clone(), message: message.into().truncated(LONGEST_REASON) }
    }

    pub fn of(cluster: &Arc<str>, failure: &Failure) -> Self {
        match failure.kind {
            FailureKind::Full => Self::new(cluster, "no server matches"),
            _ => Self::new(cluster, failure.message.clone()),
        }
    }

    /// In one line, and in an order that does not depend on the draw.
    pub fn summary(reasons: &[Self]) -> Message {
        let line =
            |reason: &Self| Message::from(format!("{}: ", reason.cluster)).then(reason.message.clone());
        let mut lines: Vec<_> = reasons.iter().map(line).collect();
        lines.sort_unstable_by(|a, b| a.as_str().cmp(b.as_str()));
        Message::join(lines, "; ").truncated(LONGEST_SUMMARY)
    }

    pub fn no_cluster_could(reasons: &[Self]) -> Failure {
        Failure::unavailable(Message::from("no cluster could allocate: ").then(Self::summary(reasons)))
    }
}
