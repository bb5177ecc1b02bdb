//! Whether a request goes round its plan again, and when.

use std::time::Duration;

use usher_allocation::{Failure, FailureKind};

/// How long a request waits out an API server's `Retry-After`.
const LONGEST_THROTTLE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    No,
    After(Duration),
    /// If this cluster's API server is in a brief stall, once that is over.
    WhenRecovered,
    /// In the wait queue.
    WhenCapacity,
}

/// What the decision knows of a request.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Whether the caller asked to wait for a server.
    pub may_queue: bool,
    pub is_routed: bool,
    /// The gateway that forwarded it has other clusters to try.
    pub is_forwarded: bool,
    pub has_left: bool,
    pub spent: Duration,
    pub left: Duration,
}

/// Whether the cluster turned the request down, rather than that time ran out.
pub fn is_declined(failure: &Failure) -> bool {
    failure.kind == FailureKind::Declined && !failure.maybe_written
}

pub fn decide(failure: &Failure, budget: Budget) -> Retry {
    use FailureKind::{Declined, Drained, Full, OnlySuspect, Unavailable};
    let is_short =
        |pause| pause <= LONGEST_THROTTLE && pause < budget.left && budget.spent < LONGEST_THROTTLE;
    match (&failure.kind, failure.retry_after) {
        (Full | OnlySuspect | Drained | Declined | Unavailable, _) if budget.may_queue => Retry::WhenCapacity,
        _ if budget.is_forwarded || budget.has_left => Retry::No,
        (Unavailable, Some(pause)) if is_short(pause) && !failure.maybe_written => Retry::After(pause),
        (Unavailable, None) if !budget.is_routed => Retry::WhenRecovered,
        _ => Retry::No,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_goes_round_again_only_when_that_is_safe_and_may_help() {
        let seconds = Duration::from_secs;
        let direct = Budget {
            may_queue: false,
            is_routed: false,
            is_forwarded: false,
            has_left: false,
            spent: Duration::ZERO,
            left: seconds(30),
        };
        let (routed, queueing) = (Budget { is_routed: true, ..direct }, Budget { may_queue: true, ..direct });
        let (down, throttled) = (Failure::unconfirmed("down"), Failure::throttled(seconds(1)));
        let of = Failure::from;
        for (failure, budget, expected) in [
            (of(FailureKind::Full), direct, Retry::No),
            (of(FailureKind::Full), queueing, Retry::WhenCapacity),
            (of(FailureKind::Drained), queueing, Retry::WhenCapacity),
            (of(FailureKind::KeyReused), queueing, Retry::No),
            (of(FailureKind::DeadlineExceeded), queueing, Retry::No),
            (of(FailureKind::Declined), direct, Retry::No),
            (down.clone(), direct, Retry::WhenRecovered),
            (down.clone(), routed, Retry::No),
            (down.clone(), Budget { is_forwarded: true, ..direct }, Retry::No),
            (down, Budget { has_left: true, ..direct }, Retry::No),
            (throttled.clone(), routed, Retry::After(seconds(1))),
            (throttled.clone().maybe_written(true), routed, Retry::No),
            (throttled.clone(), Budget { left: seconds(1), ..direct }, Retry::No),
            (throttled, Budget { spent: seconds(3), ..direct }, Retry::No),
            (Failure::throttled(seconds(4)), direct, Retry::No),
        ] {
            assert_eq!(decide(&failure, budget), expected, "{failure:?} {budget:?}");
        }
    }
}
