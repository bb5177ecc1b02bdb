//! Whether a game is keeping up its health pings.

use std::time::{Duration, Instant};

use usher_api::State;

pub struct Health {
    period: Duration,
    threshold: u32,
    initial_delay: Duration,
    phase: Phase,
    last_ping: Instant,
    failures: u32,
    /// The sidecar has restarted and has had no ping since. Most SDKs never reopen their health stream, so
    /// this silence says nothing about the game.
    may_be_cut_off: bool,
}

#[derive(Clone, Copy)]
enum Phase {
    Disabled,
    /// The game has yet to be seen running. Pulling its image can take any time.
    Waiting,
    /// Players may be on a server whose pings may be cut off. Checks resume with the next ping.
    Suspended,
    Checking {
        next: Instant,
    },
}

impl Health {
    /// `state` is the server's as the sidecar starts.
    pub fn new(spec: usher_api::Health, state: State, now: Instant) -> Self {
        let positive = |value: i32, default| u32::try_from(value).ok().filter(|&n| n > 0).unwrap_or(default);
        Self {
            period: Duration::from_secs(positive(spec.period_seconds, 5).into()),
            threshold: positive(spec.failure_threshold, 3),
            initial_delay: Duration::from_secs(positive(spec.initial_delay_seconds, 5).into()),
            phase: if spec.disabled { Phase::Disabled } else { Phase::Waiting },
            last_ping: now,
            failures: 0,
            may_be_cut_off: !spec.disabled && state >= State::RequestReady,
        }
    }

    pub fn ping(&mut self, now: Instant) {
        (self.last_ping, self.failures, self.may_be_cut_off) = (now, 0, false);
        if let Phase::Suspended = self.phase {
            self.phase = Phase::Waiting;
        }
        self.game_is_running(now);
    }

    /// For a server in use: stops the checks if its pings may be cut off, and returns whether they may.
    pub fn suspend(&mut self) -> bool {
        if self.may_be_cut_off {
            (self.phase, self.failures) = (Phase::Suspended, 0);
        }
        self.may_be_cut_off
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
