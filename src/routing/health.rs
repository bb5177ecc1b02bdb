//! What is remembered about one endpoint, and where that puts it in a plan.

use std::time::{Duration, Instant};

const FIRST_PENALTY: Duration = Duration::from_secs(1);
/// With the pause between probes, this brings traffic back within 30 s however long an outage was.
const LONGEST_PENALTY: Duration = Duration::from_secs(25);
const SHORTEST_PROBE_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// Probing a healthy endpoint finds an outage before a caller does, and keeps the path through NAT open.
const HEALTHY_PROBE_INTERVAL: Duration = Duration::from_secs(5);

/// Where an endpoint stands in one request's plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Usual,
    /// Its usual place, for the one request that finds out whether it has recovered.
    Trial,
    /// Behind all that are healthy.
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trial {
    NotEarned,
    Earned,
    Running,
}

#[derive(Debug)]
struct Penalty {
    reason: String,
    since: Instant,
    /// Since when no probe has passed.
    failing_since: Instant,
    /// How often in a row real calls have failed. With none, only probes have, and a probe can clear it.
    strikes: u32,
    trial: Trial,
}

#[derive(Debug)]
pub struct Health {
    penalty: Option<Penalty>,
    next_probe: Instant,
}

impl Health {
    pub fn new(now: Instant) -> Self {
        Self { penalty: None, next_probe: now }
    }

    /// What is wrong with it, unless a probe has passed since. A standby can wait long for its trial.
    pub fn trouble(&self) -> Option<&str> {
        let failing = self.penalty.as_ref().filter(|penalty| penalty.trial == Trial::NotEarned);
        failing.map(|penalty| penalty.reason.as_str())
    }

    pub fn failing_since(&self) -> Option<Instant> {
        self.trouble().and(self.penalty.as_ref()).map(|penalty| penalty.failing_since)
    }

    /// A trial, once given out, must end in `served`, `failed` or `inconclusive`.
    pub fn take_place(&mut self) -> Place {
        match &mut self.penalty {
            None => Place::Usual,
            Some(Penalty { trial: trial @ Trial::Earned, .. }) => {
                *trial = Trial::Running;
                Place::Trial
            }
            Some(_) => Place::Last,
        }
    }

    /// A real call got a real verdict.
    pub fn served(&mut self) {
        self.penalty = None;
    }

    /// `jitter` is a factor near one.
    pub fn failed(&mut self, place: Place, reason: &str, jitter: f64, now: Instant) {
        let penalty = self.penalise(reason, now);
        // The calls that were in flight when it failed, and those for which it was the last hope, add nothing.
        if place == Place::Trial || penalty.strikes == 0 {
            let doubled = FIRST_PENALTY.saturating_mul(2_u32.saturating_pow(penalty.strikes));
            (penalty.strikes, penalty.trial) = (penalty.strikes.saturating_add(1), Trial::NotEarned);
            self.next_probe = now + doubled.min(LONGEST_PENALTY).mul_f64(jitter);
        }
    }

    pub fn inconclusive(&mut self, place: Place) {
        if let Some(penalty) =
            self.penalty.as_mut().filter(|p| place == Place::Trial && p.trial == Trial::Running)
        {
            penalty.trial = Trial::Earned;
        }
    }

    pub fn is_due_a_probe(&self, now: Instant) -> bool {
        now >= self.next_probe
    }

    pub fn probe_passed(&mut self, now: Instant) {
        // A call failed while the probe was on its way, and that penalty must run its course.
        if self.penalty.as_ref().is_some_and(|penalty| penalty.strikes > 0) && !self.is_due_a_probe(now) {
            return;
        }
        self.penalty.take_if(|penalty| penalty.strikes == 0);
        if let Some(penalty) = self.penalty.as_mut().filter(|penalty| penalty.trial == Trial::NotEarned) {
            penalty.trial = Trial::Earned;
        }
        self.next_probe = now + HEALTHY_PROBE_INTERVAL;
    }

    pub fn probe_failed(&mut self, reason: &str, now: Instant) {
        let is_serving_time =
            self.penalty.as_ref().is_some_and(|p| p.strikes > 0 && p.trial == Trial::NotEarned);
        let penalty = self.penalise(reason, now);
        if penalty.trial == Trial::Earned {
            penalty.trial = Trial::NotEarned;
        }
        let soon = now + ((now - penalty.since) / 4).clamp(SHORTEST_PROBE_INTERVAL, LONGEST_PROBE_INTERVAL);
        self.next_probe = if is_serving_time { self.next_probe.max(soon) } else { soon };
    }

    fn penalise(&mut self, reason: &str, now: Instant) -> &mut Penalty {
        let fresh = || Penalty {
            reason: String::new(),
            since: now,
            failing_since: now,
            strikes: 0,
            trial: Trial::NotEarned,
        };
        let penalty = self.penalty.get_or_insert_with(fresh);
        if penalty.trial != Trial::NotEarned {
            penalty.failing_since = now;
        }
        reason.clone_into(&mut penalty.reason);
        penalty
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(n: u64) -> Duration {
        Duration::from_secs(n)
    }

    #[test]
    fn a_probe_earns_one_trial_and_only_a_verdict_clears_the_penalty() {
        let start = Instant::now();
        let mut health = Health::new(start);
        health.failed(Place::Usual, "refused", 1.0, start);
        health.probe_passed(start);
        assert_eq!(health.take_place(), Place::Last, "a probe cannot cut a penalty short");
        assert_eq!(health.trouble(), Some("refused"));

        health.probe_passed(start + seconds(1));
        assert_eq!(health.trouble(), None);
        assert_eq!([health.take_place(), health.take_place()], [Place::Trial, Place::Last]);
        health.inconclusive(Place::Trial);
        assert_eq!(health.take_place(), Place::Trial);
        health.served();
        assert_eq!((health.take_place(), health.trouble()), (Place::Usual, None));
    }

    #[test]
    fn only_failed_trials_double_the_penalty() {
        let mut now = Instant::now();
        let mut health = Health::new(now);
        let mut place = Place::Usual;
        for expected in [1, 2, 4, 8, 16, 25, 25] {
            health.failed(place, "hung", 1.0, now);
            assert_eq!(health.failing_since(), Some(now));
            health.failed(Place::Usual, "hung", 1.0, now);
            health.failed(Place::Last, "hung", 1.0, now);
            assert_eq!(health.next_probe - now, seconds(expected));
            now = health.next_probe;
            health.probe_passed(now);
            place = health.take_place();
        }
    }

    #[test]
    fn an_outage_that_only_probes_saw_ends_with_a_probe() {
        let start = Instant::now();
        let mut health = Health::new(start);
        health.probe_failed("refused", start);
        assert_eq!(health.take_place(), Place::Last);
        health.probe_failed("refused", start + seconds(3600));
        assert!(health.is_due_a_probe(start + seconds(3602)));
        health.probe_passed(start + seconds(3602));
        assert_eq!(health.take_place(), Place::Usual);
    }
}
