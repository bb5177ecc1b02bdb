//! Client-side limits on the rate and concurrency of calls to the API server.

use std::num::NonZeroU32;

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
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
    full_at: std::time::Instant,
}

impl TokenBucket {
    pub fn new(limit: RateLimit) -> Self {
        Self { bucket: Bucket::whole(limit.per_second, limit.burst), full_at: Instant::now().into_std() }
    }

    /// Takes a token, and says when it may be used.
    pub fn reserve(&mut self, now: Instant) -> Instant {
        now + self.bucket.borrow(&mut self.full_at, now.into_std())
    }

    /// Takes a token only if one is there now.
    pub fn try_take(&mut self, now: Instant) -> bool {
        self.bucket.take(&mut self.full_at, now.into_std()).is_ok()
    }
}

pub(super) struct Limiter {
    calls: Semaphore,
    rate: Option<Mutex<TokenBucket>>,
}

impl Limiter {
    pub fn new(rate: Option<RateLimit>) -> Self {
        Self { calls: Semaphore::new(MAX_CALLS), rate: rate.map(|limit| Mutex::new(TokenBucket::new(limit))) }
    }

    pub async fn admit(&self) -> SemaphorePermit<'_> {
        let permit = self.calls.acquire().await.expect("the semaphore is never closed");
        if let Some(rate) = &self.rate {
            let now = Instant::now();
            let due = rate.lock().reserve(now);
            if due > now {
                sleep_until(due).await;
            }
        }
        permit
    }

    /// Takes a token for a call that does not wait for it. Later calls wait that much longer.
    pub fn count_urgent(&self) {
        if let Some(rate) = &self.rate {
            rate.lock().reserve(Instant::now());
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
