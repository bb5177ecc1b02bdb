//! Where a route leads: this cluster, or the endpoints of another.

mod breaker;
mod capabilities;
mod channel;
mod connection;
mod dial;
mod endpoint;
mod error_rate;
mod exchange;
mod forward;
mod health;
mod local;
mod pool;
mod race;

use std::sync::Arc;

use tokio::time::Instant;
use usher_allocation::{Allocation, Attempt, Failure};

pub use self::{
    channel::Channel,
    connection::Connection,
    dial::{Credentials, Dial, DialError, Network, SendError, Tls, Transport},
    endpoint::{Endpoint, Limits},
    exchange::needs_usher,
    forward::{Aftermath, Deferral, Forward},
    health::{Responder, first_check},
    local::{LONG_POLL, Local},
};
use super::{report::Report, request::Request};

pub enum Upstream {
    Local(Arc<Local>),
    /// There is at least one endpoint.
    Remote(Vec<Arc<Endpoint>>, Arc<Report>),
    /// Its Secret has yet to be read.
    Pending,
    Broken(String),
}

/// One request's call to one upstream.
#[derive(Clone, Copy)]
pub struct UpstreamRequest<'a> {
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
