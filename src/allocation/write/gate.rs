//! Holding back writes while the API server has asked for a pause, or does not answer them.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use usher_kube::Throttle;

use crate::Failure;

#[derive(Default)]
pub struct WriteGate {
    paused_until: Mutex<Option<Instant>>,
    /// A write went unanswered, and no probe has been answered since.
    is_hung: AtomicBool,
    log: Throttle,
}

impl WriteGate {
    pub fn check(&self) -> Result<(), Failure> {
        match self.paused_until.lock().map(|until| until.saturating_duration_since(Instant::now())) {
            Some(pause) if !pause.is_zero() => Err(Failure::throttled(pause)),
            _ if self.is_hung() => Err(Failure::unavailable("the API server is not answering writes")),
            _ => Ok(()),
        }
    }

    pub fn pause(&self, pause: Duration) {
        *self.paused_until.lock() = Some(Instant::now() + pause);
    }

    /// Whether a refused write may be logged now. Any caller can cause one.
    pub fn may_log(&self) -> bool {
        self.log.allows()
    }

    pub fn is_hung(&self) -> bool {
        self.is_hung.load(Relaxed)
    }

    pub fn set_hung(&self, is_hung: bool) {
        self.is_hung.store(is_hung, Relaxed);
    }
}
