//! The wall clock and chance.
//!
//! Code that reads them here, and every other time from tokio, repeats exactly under the simulation's seed.

use std::{ops::Range, time::Duration};

use jiff::Timestamp;
use rand::{
    RngExt as _,
    distr::{Distribution, StandardUniform},
};

/// The time of day.
pub fn now() -> Timestamp {
    #[cfg(test)]
    if let Some(now) = simulated::now() {
        return now;
    }
    Timestamp::now()
}

/// A value from a cryptographically secure generator.
pub fn random<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    #[cfg(test)]
    if let Some(value) = simulated::random() {
        return value;
    }
    rand::rng().random()
}

/// `duration` times a factor drawn from `factors`, so that replicas do not act in step.
pub fn jitter(duration: Duration, factors: Range<f64>) -> Duration {
    duration.mul_f64(factors.start + (factors.end - factors.start) * random::<f64>())
}

#[cfg(test)]
pub mod simulated {
    use std::cell::RefCell;

    use rand::{SeedableRng as _, rngs::SmallRng};
    use tokio::time::Instant;

    use super::*;

    thread_local! {
        static WORLD: RefCell<Option<(Instant, SmallRng)>> = const { RefCell::new(None) };
    }

    /// From now on, this thread's clock follows tokio's and its chance follows `seed`.
    pub fn begin(seed: u64) {
        WORLD.set(Some((Instant::now(), SmallRng::seed_from_u64(seed))));
    }

    pub(super) fn now() -> Option<Timestamp> {
        let epoch = Timestamp::constant(1_800_000_000, 0);
        WORLD.with_borrow(|world| world.as_ref().map(|(began, _)| epoch + began.elapsed()))
    }

    pub(super) fn random<T>() -> Option<T>
    where
        StandardUniform: Distribution<T>,
    {
        WORLD.with_borrow_mut(|world| world.as_mut().map(|(_, rng)| rng.random()))
    }
}
