//! Whether a game is keeping up its health pings.

use std::time::{Duration, Instant};

use crate::resources;

pub struct Health {
    period: Duration,
    threshold: u32,
    initial_delay: Duration,
    phase: Phase,
    last_ping: Instant,
    failures: u32,
}

#[derive(Clone, Copy)]
enum Phase {
    Disabled,
    /// The game has yet to be seen running. Pulling its image can take any time.
    Waiting,
    /// The sidecar has restarted under a match. Most SDKs never reopen their health stream, so silence says
    /// nothing about the game until a ping shows that this one does.
    Rejoined,
    Checking {
        next: Instant,
    },
}

impl Health {
    pub fn new(spec: resources::Health, in_match: bool, now: Instant) -> Self {
        let positive = |value: i32, default| u32::try_from(value).ok().filter(|&n| n > 0).unwrap_or(default);
        let phase = match (spec.disabled, in_match) {
            (true, _) => Phase::Disabled,
            (false, true) => Phase::Rejoined,
            (false, false) => Phase::Waiting,
        };
        Self {
            period: Duration::from_secs(positive(spec.period_seconds, 5).into()),
            threshold: positive(spec.failure_threshold, 3),
            initial_delay: Duration::from_secs(positive(spec.initial_delay_seconds, 5).into()),
            phase,
            last_ping: now,
            failures: 0,
        }
    }

    pub fn ping(&mut self, now: Instant) {
        (self.last_ping, self.failures) = (now, 0);
        if let Phase::Rejoined = self.phase {
            self.phase = Phase::Waiting;
        }
        self.game_is_running(now);
    }

    /// Starts the checks, after the initial delay, for a game whose own liveness probe replaces ours.
    pub fn game_is_running(&mut self, now: Instant) {
        if let Phase::Waiting = self.phase {
            self.phase = Phase::Checking { next: now + self.initial_delay };
        }
    }

    /// The kubelet's first probe starts the checks at once: it has waited out the initial delay itself.
    pub fn probed(&mut self, now: Instant) {
        if let Phase::Waiting = self.phase {
            self.phase = Phase::Checking { next: now };
        }
    }

    pub fn next_check(&self) -> Option<Instant> {
        if let Phase::Checking { next } = self.phase { Some(next) } else { None }
    }

    /// Runs the check if one is due, and returns whether it found the game unhealthy.
    ///
    /// Missed checks are not made up for: if this process was stalled, the game's pings are waiting unread.
    pub fn check(&mut self, now: Instant) -> bool {
        if self.next_check().is_none_or(|next| now < next) {
            return false;
        }
        self.phase = Phase::Checking { next: now + self.period };
        if now.duration_since(self.last_ping) > self.period {
            self.failures = self.failures.saturating_add(1);
        }
        !self.is_healthy()
    }

    pub fn is_healthy(&self) -> bool {
        self.failures < self.threshold
    }
}
