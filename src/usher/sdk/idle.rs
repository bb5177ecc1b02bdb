//! The idle limit, as the sidecar enforces it: by the calls that it receives and by its own clock.

use std::time::{Duration, Instant};

use usher_api::{
    Counter,
    claim_window::{Signal, Timeouts},
};

#[derive(Default)]
pub struct IdleClock {
    limit: Option<(Duration, Signal)>,
    claim_window: Option<Duration>,
    /// Whether the signal's count can be believed for this match.
    is_trusted: bool,
    /// Whether a call of the game's has left the signal empty in this match, and nothing has filled it since.
    is_reported_empty: bool,
    /// The signal's count and capacity, as last seen.
    tally: Counter,
    is_running: bool,
    /// None until the first tick after it began to run.
    since: Option<Instant>,
    /// Until then, the players of the latest allocation may still be on their way.
    claim_window_ends: Option<Instant>,
}

fn limit_of(timeouts: Option<&Timeouts>) -> Option<(Duration, Signal)> {
    timeouts.and_then(|timeouts| Some((timeouts.idle_limit?, timeouts.signal.clone())))
}

impl IdleClock {
    /// A sidecar that starts under a match may lack arrivals that the one before it never stored.
    pub fn new(timeouts: Option<&Timeouts>, in_match: bool) -> Self {
        let claim_window = timeouts.and_then(|timeouts| timeouts.claim_window);
        Self { limit: limit_of(timeouts), claim_window, is_trusted: !in_match, ..Self::default() }
    }

    /// Follows the annotations. Like a new claim window, a new limit waits for the next match.
    pub fn set_limit(&mut self, timeouts: Option<&Timeouts>) {
        self.claim_window = timeouts.and_then(|timeouts| timeouts.claim_window);
        let limit = limit_of(timeouts);
        if limit != self.limit {
            (self.limit, self.is_trusted, self.is_running) = (limit, false, false);
        }
    }

    /// None without a limit.
    pub fn signal(&self) -> Option<&Signal> {
        self.limit.as_ref().map(|(_, signal)| signal)
    }

    pub fn game_reported(&mut self, is_empty: bool) {
        self.is_reported_empty = is_empty;
    }

    /// The game may have let in a player whom the count lacks.
    pub fn distrust(&mut self) {
        self.is_trusted = false;
    }

    /// Starts or stops the clock. `may_end` is false if something other than the signal keeps the server.
    pub fn observe(&mut self, tally: Counter, is_allocated: bool, may_end: bool) {
        // A lower capacity cuts the count, though no one has left.
        self.is_trusted &= tally.capacity >= self.tally.count.min(self.tally.capacity);
        self.tally = tally;
        self.is_reported_empty &= is_allocated && tally.count == 0;
        self.is_running = may_end && self.is_trusted && self.is_reported_empty;
        self.since = self.since.filter(|_| self.is_running);
    }

    pub fn allocated(&mut self, now: Instant) {
        (self.since, self.claim_window_ends) =
            (None, self.claim_window.and_then(|window| now.checked_add(window)));
    }

    pub fn returned_to_pool(&mut self) {
        (self.is_trusted, self.is_reported_empty, self.is_running, self.since) = (true, false, false, None);
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    pub fn next_tick(&self, now: Instant) -> Option<Instant> {
        let (limit, _) = self.limit.as_ref().filter(|_| self.is_running)?;
        Some(self.since.map_or(now, |since| (since + *limit).max(self.claim_window_ends.unwrap_or(since))))
    }

    /// Returns whether the limit has passed.
    pub fn tick(&mut self, now: Instant) -> bool {
        self.since = self.is_running.then(|| self.since.unwrap_or(now));
        self.next_tick(now).is_some_and(|deadline| deadline <= now)
    }
}
