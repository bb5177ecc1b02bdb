//! The wall clock. Code that reads it here, and every other time from tokio, repeats exactly under the simulation.

use jiff::Timestamp;

pub fn now() -> Timestamp {
    #[cfg(feature = "testing")]
    if let Some(now) = super::simulated::now() {
        return now;
    }
    Timestamp::now()
}
