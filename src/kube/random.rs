//! The random source. Code that draws here repeats exactly under the simulation's seed.

use std::{ops::Range, time::Duration};

use rand::{
    RngExt as _,
    distr::{Distribution, StandardUniform},
};

/// A value from a cryptographically secure generator.
pub fn draw<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    #[cfg(feature = "testing")]
    if let Some(value) = super::simulated::draw() {
        return value;
    }
    rand::rng().random()
}

/// `duration` times a factor drawn from `factors`, so that replicas do not act in step.
pub fn jitter(duration: Duration, factors: Range<f64>) -> Duration {
    duration.mul_f64(factors.start + (factors.end - factors.start) * draw::<f64>())
}
