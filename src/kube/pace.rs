//! How soon a client tries again, which depends on how many of its kind a cluster has.

use std::time::Duration;

use crate::Backoff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// For gateways, controllers and commands. There are a few, and callers wait for them.
    Eager,
    /// For sidecars. There can be ten thousand, which an API server that is starting could not bear all at once.
    Sparing,
}

impl Pace {
    /// Between tries to reach an API server that is failing.
    pub const fn backoff(self) -> Backoff {
        match self {
            Self::Eager => Backoff::new(Duration::from_millis(100), Duration::from_secs(3)),
            // With jitter, from 0.8 s up to 30 s, like client-go's reflector.
            Self::Sparing => Backoff::new(Duration::from_millis(1600), Duration::from_secs(30)),
        }
    }
}
