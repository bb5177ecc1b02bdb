//! Durations, counted in buckets that are narrow enough to read a percentile to within a tenth.

use std::time::Duration;

const SHORTEST_MS: f64 = 0.25;
const PER_DOUBLING: f64 = 4.0;
/// They reach past a minute, and the last takes whatever is longer.
const BUCKETS: usize = 72;

pub struct Latencies([u32; BUCKETS]);

impl Default for Latencies {
    fn default() -> Self {
        Self([0; BUCKETS])
    }
}

impl Latencies {
    pub fn count(&mut self, duration: Duration) {
        let bucket = (duration.as_secs_f64() * 1000.0 / SHORTEST_MS).log2() * PER_DOUBLING;
        self.0[(bucket as usize).min(BUCKETS - 1)] += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }

    /// The middle of the bucket that holds the quantile.
    pub fn quantile_ms(&self, quantile: f64) -> Option<f64> {
        let rank = (f64::from(self.0.iter().sum::<u32>()) * quantile).max(1.0);
        let mut below = 0;
        let bucket = self.0.iter().position(|count| {
            below += count;
            f64::from(below) >= rank
        })?;
        let middle = SHORTEST_MS * ((bucket as f64 + 0.5) / PER_DOUBLING).exp2();
        Some((middle * 100.0).round() / 100.0)
    }
}
