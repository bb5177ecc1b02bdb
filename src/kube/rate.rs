//! A token bucket whose whole state is one instant: when it will be full again.

use std::{
    num::NonZeroU32,
    time::{Duration, Instant},
};

#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    /// The time that one token takes to come back.
    one: Duration,
    /// The time that all of them take.
    all: Duration,
}

impl Bucket {
    /// `None` if it could never give a token.
    pub fn new(per_second: f64, burst: u32) -> Option<Self> {
        let one = Duration::try_from_secs_f64(per_second.recip()).ok().filter(|_| burst > 0)?;
        Some(Self { one, all: one.saturating_mul(burst) })
    }

    pub fn whole(per_second: NonZeroU32, burst: NonZeroU32) -> Self {
        let one = Duration::from_secs(1) / per_second.get();
        Self { one, all: one * burst.get() }
    }

    /// Takes a token that may not be there yet, and says how long it is until it is.
    pub fn borrow(self, full_at: &mut Instant, now: Instant) -> Duration {
        let owed = full_at.saturating_duration_since(now) + self.one;
        *full_at = now + owed;
        owed.saturating_sub(self.all)
    }

    /// Takes a token, or says how long it is until there is one.
    pub fn take(self, full_at: &mut Instant, now: Instant) -> Result<(), Duration> {
        let owed = full_at.saturating_duration_since(now) + self.one;
        if owed > self.all {
            return Err(owed - self.all);
        }
        *full_at = now + owed;
        Ok(())
    }
}
