//! Allocating across clusters: policies become a plan, and the plan is walked until one cluster serves.

// Deciding, with no I/O.
mod call;
mod discretion;
mod drain;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod health;
mod journal;
mod outcome;
mod plan;
mod policy;
mod regions;
mod shortfall;
mod token;

// Waiting and calling.
mod admission;
mod capabilities;
mod dial;
mod directory;
mod dispatch;
mod errand;
mod explain;
mod forward;
mod link;
mod local;
mod metrics;
mod overview;
mod recorder;
mod release;
mod remote;
mod resolver;
mod retry;
mod revocation;
mod router;
mod survey;
mod waiting;
mod walk;
mod witness;

pub use self::{
    admission::{Caller, Pass},
    call::Call,
    dial::{Connection, Credentials, Dial, Network, SendError, Tls},
    drain::{MARK_LABEL, MARK_NAME, WHOLE_CLUSTER, mark},
    journal::{Entry, Verdict},
    link::greet,
    outcome::{Error, Reason, Routed},
    overview::{Overview, Region, State},
    policy::Endpoint,
    router::{Router, Settings},
    token::ReleaseToken,
    witness::Witness,
};

/// The label by which a forward names its attempt. usher takes it off; stock Agones leaves it on the server.
pub const ATTEMPT_LABEL: &str = "usher.dev/attempt";
/// The reason of the Event that records an attempt which may have allocated, and cannot be revoked.
pub const SUSPECTED_STRAY: &str = "SuspectedStray";
