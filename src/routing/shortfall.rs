//! How a try at a plan came to nothing, in enough detail to decide whether and where to try again.

use std::time::Duration;

use super::{Error, outcome::Failure};

/// Why one cluster did not serve, sorted by whether to ask it again.
pub enum Ending {
    Full,
    Failed(String),
    /// For a reason to do with this request.
    Declined(String),
    /// Asking again would do harm.
    Closed(String),
}

impl Ending {
    pub fn failed(failure: &Failure) -> Self {
        (if failure.declines_request() { Self::Declined } else { Self::Failed })(failure.reason.clone())
    }
}

/// A walk that found no server.
pub struct Shortfall {
    pub error: Error,
    /// Whether walking again is safe, and when it is worth it if a cluster has said.
    pub may_repeat: bool,
    pub retry_after: Option<Duration>,
    /// One for each cluster of the plan, unless the error is final.
    pub endings: Vec<Ending>,
}

impl From<Error> for Shortfall {
    fn from(error: Error) -> Self {
        Self { error, may_repeat: false, retry_after: None, endings: Vec::new() }
    }
}
