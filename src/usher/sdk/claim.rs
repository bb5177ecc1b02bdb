//! The claim window, as the sidecar enforces it: from the calls that it receives and by its own clock, so
//! that neither an outage of the API server nor a skewed clock can end a match.

use std::time::Instant;

use usher_api::claim_window::{Signal, Timeouts};

pub struct Claim {
    timeouts: Option<Timeouts>,
    /// Whether players may have come since the game last returned to the pool. The signal counts even before
    /// the allocation is seen, because the watch can be slower than a player.
    claimed: bool,
    deadline: Option<Instant>,
}

impl Claim {
    /// A sidecar that starts under a match cannot know what the game told the one before it.
    pub fn new(timeouts: Option<Timeouts>, in_match: bool) -> Self {
        Self { timeouts, claimed: in_match, deadline: None }
    }

    /// Follows the annotations. A new signal may already have been given unnoticed, so it waits for the next match.
    pub fn set_timeouts(&mut self, timeouts: Option<Timeouts>) {
        if timeouts != self.timeouts {
            self.timeouts = timeouts;
            self.mark_claimed();
        }
    }

    /// Each allocation of a shared server that is still unclaimed gets the whole window.
    pub fn allocated(&mut self, now: Instant) {
        self.deadline =
            self.timeouts.as_ref().filter(|_| !self.claimed).and_then(|it| Some(now + it.claim_window?));
    }

    pub fn is_signal(&self, signal: &Signal) -> bool {
        self.timeouts.as_ref().is_some_and(|timeouts| timeouts.signal == *signal)
    }

    /// Leaves the server alone until the game returns it to the pool.
    pub fn mark_claimed(&mut self) {
        (self.claimed, self.deadline) = (true, None);
    }

    pub fn is_claimed(&self) -> bool {
        self.claimed
    }

    /// Whether the game has a signal to give, and certainly has not given it.
    pub fn is_open(&self) -> bool {
        self.timeouts.is_some() && !self.claimed
    }

    pub fn returned_to_pool(&mut self) {
        (self.claimed, self.deadline) = (false, None);
    }

    pub fn stop_clock(&mut self) {
        self.deadline = None;
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// True once, when the window has closed.
    pub fn has_expired(&mut self, now: Instant) -> bool {
        self.deadline.take_if(|deadline| *deadline <= now).is_some()
    }
}
