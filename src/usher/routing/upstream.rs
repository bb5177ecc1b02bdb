//! Where a route leads: this cluster, or the endpoints of another.

mod breaker;
mod capabilities;
mod connection;
mod dial;
mod endpoint;
mod forward;
mod local;

use std::sync::Arc;

use tokio::time::Instant;
use usher_allocation::{Allocation, Attempt, Failure, FailureKind};

pub use self::{
    connection::{Connection, health_check},
    dial::{Credentials, Dial, DialError, Network, SendError, Tls, Transport},
    endpoint::Endpoint,
    forward::{Deferral, Forward, needs_usher},
    local::{LONG_POLL, Local},
};
use super::request::Request;

pub enum Upstream {
    Local(Arc<Local>),
    /// Never empty.
    Remote(Vec<Arc<Endpoint>>),
    /// Its Secret has yet to be read.
    Pending,
    Broken(String),
}

impl Upstream {
    /// Why it takes no new match in `namespace`, by its best endpoint. Nothing is called to find out, so a remote's
    /// drain is known from its last health check.
    pub fn failure(&self, namespace: &str) -> Option<Failure> {
        match self {
            Self::Local(local) => local.failure(namespace),
            Self::Remote(endpoints) => {
                let mut answering =
                    endpoints.iter().filter(|endpoint| endpoint.last_error().is_none()).peekable();
                match answering.peek() {
                    Some(_) => {
                        answering.all(|e| e.is_drained(namespace)).then(|| FailureKind::Drained.into())
                    }
                    None => endpoints.iter().filter_map(|e| e.last_error()).min().map(Failure::unavailable),
                }
            }
            Self::Pending => Some(Failure::unavailable("its Secret has not been read yet")),
            Self::Broken(reason) => Some(Failure::unavailable(reason.as_str())),
        }
    }
}

/// One request's call to one upstream.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Where to allocate there.
    pub namespace: &'a str,
    pub request: &'a Request<'a>,
    pub deadline: Instant,
    /// The request has other clusters to try before a node that looks dead.
    pub live_nodes_only: bool,
}

pub struct Allocated {
    pub allocation: Allocation,
    /// The one that holds its receipt, if it has one.
    pub attempt: Option<Attempt>,
}

/// What a call fails with when its upstream has no permit left.
fn too_busy() -> Failure {
    Failure::unavailable("too many calls to it are in flight")
}
