//! One policy with the upstream that it leads to, and what is known of that cluster without calling it.

use std::sync::Arc;

use smol_str::SmolStr;
use usher_allocation::{Failure, FailureKind, Key};
use usher_kube::ObjectKey;

use super::Policy;
use crate::routing::{
    report::{Fleets, Hint},
    upstream::{Endpoint, Upstream},
};

/// Names where a route leads, and stays the same when the table changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Location {
    /// A namespace of this cluster.
    Local(SmolStr),
    /// Wherever this policy leads.
    Remote(ObjectKey),
}

pub struct Route {
    pub policy: Policy,
    pub upstream: Upstream,
}

impl Route {
    /// Where it allocates, in the cluster that it leads to.
    pub fn namespace(&self) -> &str {
        &self.policy.connection.namespace
    }

    pub fn location(&self) -> Location {
        match self.upstream {
            Upstream::Local(_) => Location::Local(self.namespace().into()),
            _ => Location::Remote(self.policy.key.clone()),
        }
    }

    /// Whether both lead to the same namespace of the same cluster.
    pub fn is_like(&self, other: &Self) -> bool {
        self.policy.destination == other.policy.destination
    }

    pub fn endpoints(&self) -> &[Arc<Endpoint>] {
        if let Upstream::Remote(endpoints, _) = &self.upstream { endpoints } else { &[] }
    }

    pub fn healthy_endpoint(&self) -> Option<&Arc<Endpoint>> {
        self.endpoints().iter().find(|endpoint| endpoint.last_error().is_none())
    }

    /// Why it takes no new match, by its best endpoint. Nothing is called to find out, so a remote's drain is known
    /// from its last health check.
    pub fn failure(&self) -> Option<Failure> {
        match &self.upstream {
            Upstream::Local(local) => local.failure(self.namespace()),
            Upstream::Remote(endpoints, _) => {
                let mut answering = endpoints.iter().filter(|e| e.last_error().is_none()).peekable();
                if answering.peek().is_none() {
                    return endpoints.iter().filter_map(|e| e.last_error()).min().map(Failure::unavailable);
                }
                answering.all(|e| e.is_drained(self.namespace())).then(|| FailureKind::Drained.into())
            }
            Upstream::Pending => Some(Failure::unavailable("its Secret has not been read yet")),
            Upstream::Broken(reason) => Some(Failure::unavailable(reason.as_str())),
        }
    }

    /// None if the cluster has not said.
    pub fn fleets(&self) -> Option<Fleets> {
        match &self.upstream {
            Upstream::Local(local) => local.fleets(self.namespace()),
            Upstream::Remote(_, report) => report.fleets(),
            Upstream::Pending | Upstream::Broken(_) => None,
        }
    }

    /// A cluster that cannot be reached is never worth asking, so it is not [unknown](Hint::Unknown).
    pub fn hint(&self, key: &Key) -> Hint {
        match &self.upstream {
            Upstream::Local(local) if local.allocator().may_have_receipt(self.namespace(), key) => {
                Hint::Present
            }
            Upstream::Remote(_, report) => match report.hint(key.digest(self.namespace())) {
                Hint::Unknown if self.healthy_endpoint().is_none() => Hint::Absent,
                hint => hint,
            },
            _ => Hint::Absent,
        }
    }

    /// Whether its autoscalers can be told of demand now.
    pub fn takes_announcements(&self) -> bool {
        self.failure().is_none()
            && !matches!(&self.upstream, Upstream::Remote(_, report) if report.is_refused())
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(self.upstream, Upstream::Pending)
    }
}
