//! When to reconcile again.

use std::time::Duration;

use jiff::Timestamp;

/// The delay after which to reconcile again, unless a change comes first.
pub type Requeue = Option<Duration>;

pub fn earliest(requests: impl IntoIterator<Item = Requeue>) -> Requeue {
    requests.into_iter().flatten().min()
}

/// What is left of `period`, counted from `since`. `None` once it has passed.
pub fn remaining(period: Duration, since: Timestamp, now: Timestamp) -> Requeue {
    let passed = Duration::try_from(now.duration_since(since)).unwrap_or_default();
    period.checked_sub(passed).filter(|left| !left.is_zero())
}
