//! Exponential back-off, for every loop that retries.

use std::time::Duration;

use crate::random;

/// A delay that doubles with each retry, up to a cap. The caller counts the retries.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    base: Duration,
    cap: Duration,
}

impl Backoff {
    pub const fn new(base: Duration, cap: Duration) -> Self {
        Self { base, cap }
    }

    /// The delay after `retries` earlier ones, so 0 gives the base.
    pub fn delay(self, retries: u32) -> Duration {
        self.base.saturating_mul(2u32.saturating_pow(retries)).min(self.cap)
    }

    pub fn is_capped(self, retries: u32) -> bool {
        self.delay(retries) == self.cap
    }

    /// From half of [`Self::delay`] to all of it, so that replicas do not retry in step.
    pub fn jittered(self, retries: u32) -> Duration {
        random::jitter(self.delay(retries), 0.5..1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_the_cap_and_never_overflows() {
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));
        assert_eq!([0, 1, 2, 3, u32::MAX].map(|retries| backoff.delay(retries).as_secs()), [1, 2, 4, 5, 5]);
    }
}
