//! Waiting on a condition rather than on the clock.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::{Result, anyhow};

/// How long anything may take before it counts as stuck. Long, since only a failing test spends it.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Repeats `check` until it returns `Ok`. After [`PATIENCE`], fails with `what` and the last error.
pub async fn eventually<T, F: Future<Output = Result<T>>>(what: &str, check: impl FnMut() -> F) -> Result<T> {
    eventually_within(PATIENCE, what, check).await
}

/// [`eventually`], with a limit of one's own.
pub async fn eventually_within<T, F: Future<Output = Result<T>>>(
    limit: Duration,
    what: &str,
    mut check: impl FnMut() -> F,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(5);
    let mut last = anyhow!("the check never returned");
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(200));
    }
    Err(last.context(format!("gave up after {limit:?} waiting until {what}")))
}
