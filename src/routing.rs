//! Allocating across clusters: policies become a plan, and the plan is walked until one cluster serves.

// Deciding, with no I/O.
mod call;
mod discretion;
mod health;
mod journal;
mod outcome;
mod plan;
mod policy;

// Waiting and calling.
mod admission;
mod dial;
mod directory;
mod dispatch;
mod forward;
mod link;
mod metrics;
mod overview;
mod recorder;
mod remote;
mod resolver;
mod retry;
mod revocation;
mod router;
mod walk;
mod witness;

pub use self::{
    admission::{Caller, Pass},
    call::Call,
    dial::{Connection, Credentials, Dial, Network, SendError, Tls},
    journal::{Entry, Verdict},
    link::greet,
    outcome::{Error, Reason, Routed},
    overview::{Overview, Region, State},
    policy::Endpoint,
    router::{Router, Settings},
    witness::Witness,
};

/// The label by which a forward names its attempt. usher takes it off; stock Agones leaves it on the server.
pub const ATTEMPT_LABEL: &str = "usher.dev/attempt";
/// The reason of the Event that records an attempt which may have allocated, and cannot be revoked.
pub const SUSPECTED_STRAY: &str = "SuspectedStray";
