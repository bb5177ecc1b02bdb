//! Client-side limits on the rate and concurrency of calls to the API server.

use std::{num::NonZeroU32, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep},
};

use crate::rate::Bucket;

/// Calls share one HTTP/2 connection, on which kube-apiserver allows 100 streams by default.
const MAX_CALLS: usize = 64;

/// A steady rate of calls, and how many may be made at once after a lull.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub per_second: NonZeroU32,
    pub burst: NonZeroU32,
}

/// What is left of a [`RateLimit`].
pub(super) struct TokenBucket {
    bucket: Bucket,
    full_at: Mutex<std::time::Instant>,
}

impl TokenBucket {
    pub fn new(limit: RateLimit) -> Self {
        let full_at = Mutex::new(Instant::now().into_std());
        Self { bucket: Bucket::whole(limit.per_second, limit.burst), full_at }
    }

    /// Takes a token, and says how long it is until it may be used.
    fn reserve(&self) -> Duration {
        self.bucket.borrow(&mut self.full_at.lock(), Instant::now().into_std())
    }

    /// Takes a token only if one is there now.
    pub fn try_take(&self) -> bool {
        self.bucket.take(&mut self.full_at.lock(), Instant::now().into_std()).is_ok()
    }
}

pub(super) struct Limiter {
    calls: Semaphore,
    rate: Option<TokenBucket>,
}

impl Limiter {
    pub fn new(rate: Option<RateLimit>) -> Self {
        Self { calls: Semaphore::new(MAX_CALLS), rate: rate.map(TokenBucket::new) }
    }

    pub async fn admit(&self) -> SemaphorePermit<'_> {
        let permit = self.calls.acquire().await.expect("the semaphore is never closed");
        if let Some(wait) = self.rate.as_ref().map(TokenBucket::reserve).filter(|wait| !wait.is_zero()) {
            sleep(wait).await;
        }
        permit
    }

    /// Takes a token for a call that does not wait for it. Later calls wait that much longer.
    pub fn count_urgent(&self) {
        if let Some(rate) = &self.rate {
            rate.reserve();
        }
    }

    pub fn calls_in_flight(&self) -> usize {
        MAX_CALLS - self.calls.available_permits()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_and_the_rest_at_the_rate() {
        let limit = RateLimit { per_second: 10.try_into().unwrap(), burst: 3.try_into().unwrap() };
        let (limiter, began) = (Limiter::new(Some(limit)), Instant::now());
        let mut admitted = Vec::new();
        for _ in 0..5 {
            drop(limiter.admit().await);
            admitted.push(began.elapsed().as_millis());
        }
        assert_eq!(admitted, [0, 0, 0, 100, 200]);
    }
}
