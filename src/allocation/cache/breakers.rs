//! Circuit breakers for requests that ask the game to acknowledge.
//!
//! A server whose game stays silent is shut down, so such requests could drain a Fleet that never acknowledges.
//! Until one of its games has acknowledged, only a few servers are at stake at a time. When those stay silent the
//! breaker opens, and lets one trial through now and then.

use std::{collections::HashMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use smol_str::SmolStr;
use usher_api::{keys, receipt::Digest};

use super::record::Server;

/// The silent servers that open a breaker which has seen no acknowledgement.
const THRESHOLD_UNPROVEN: u32 = 3;
/// Higher once it has, so that a few hung games do not shut out a working Fleet.
const THRESHOLD_PROVEN: u32 = 10;
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(1);

/// The servers and requests that share a breaker.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    namespace: SmolStr,
    /// A new version of the game starts afresh.
    set: SmolStr,
    /// The order of magnitude of the time allowed, so that a caller who allows too little shuts out nobody else.
    allowance: u32,
}

impl Scope {
    pub fn of(server: &Server, limit: Duration) -> Self {
        let set = server.labels.get(keys::GAME_SERVER_SET).or_else(|| server.labels.get(keys::FLEET));
        Self {
            namespace: server.key().namespace.clone(),
            set: set.cloned().unwrap_or_default(),
            allowance: limit.as_millis().checked_ilog2().unwrap_or(0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Admit,
    /// Until a request that is under way has ended.
    Wait,
    /// The breaker is open, and its next trial is this far off.
    Refuse(SignedDuration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Acknowledged,
    Silent,
    /// The game was never asked, or its match ended first.
    Inconclusive,
}

#[derive(Default)]
struct Breaker {
    in_flight: u32,
    /// Silent servers since the last acknowledgement.
    failures: u32,
    last_acknowledged: Option<Timestamp>,
    /// While it is open: when the next trial is due, and the pause that led up to that.
    open: Option<(Timestamp, SignedDuration)>,
    last_used: Timestamp,
}

impl Breaker {
    fn fail(&mut self, began: Timestamp, now: Timestamp) {
        // If another game has acknowledged meanwhile, the fault lies with this server alone.
        if self.last_acknowledged.is_some_and(|at| at > began) {
            return;
        }
        self.failures += 1;
        let threshold = if self.last_acknowledged.is_some() { THRESHOLD_PROVEN } else { THRESHOLD_UNPROVEN };
        let pause = match self.open {
            Some((due, pause)) if began >= due => LONGEST_PAUSE.min(pause * 2),
            None if self.failures >= threshold => FIRST_PAUSE,
            _ => return,
        };
        self.open = Some((now + pause, pause));
    }
}

#[derive(Default)]
pub struct Breakers {
    by_scope: HashMap<Scope, Breaker>,
    /// The attempts that have a server at stake, and since when.
    in_flight: HashMap<Digest, (Scope, Timestamp)>,
}

impl Breakers {
    pub fn admission(&self, scope: &Scope, now: Timestamp) -> Admission {
        let Some(breaker) = self.by_scope.get(scope) else { return Admission::Admit };
        match breaker.open {
            Some((due, _)) if now < due || breaker.in_flight > 0 => {
                Admission::Refuse(due.duration_since(now).max(SignedDuration::ZERO))
            }
            None if breaker.last_acknowledged.is_none()
                && breaker.in_flight + breaker.failures >= THRESHOLD_UNPROVEN =>
            {
                Admission::Wait
            }
            _ => Admission::Admit,
        }
    }

    /// `attempt` has claimed a server. It must have none at stake already.
    pub fn begin(&mut self, attempt: Digest, scope: Scope, now: Timestamp) {
        let breaker = self.by_scope.entry(scope.clone()).or_default();
        breaker.in_flight += 1;
        breaker.last_used = now;
        self.in_flight.insert(attempt, (scope, now));
    }

    /// Does nothing if `attempt` has no server at stake.
    pub fn end(&mut self, attempt: Digest, verdict: Verdict, now: Timestamp) {
        let Some((scope, began)) = self.in_flight.remove(&attempt) else { return };
        let Some(breaker) = self.by_scope.get_mut(&scope) else { return };
        breaker.in_flight -= 1;
        match verdict {
            Verdict::Acknowledged => {
                (breaker.failures, breaker.open, breaker.last_acknowledged) = (0, None, Some(now));
            }
            Verdict::Silent => breaker.fail(began, now),
            Verdict::Inconclusive => {}
        }
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.by_scope.retain(|_, b| b.in_flight > 0 || now.duration_since(b.last_used) < FORGOTTEN_AFTER);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::constant(1_800_000_000 + seconds, 0)
    }

    fn scope() -> Scope {
        Scope { namespace: "games".into(), set: "arena-x7k2p".into(), allowance: 10 }
    }

    fn attempt(number: u8) -> Digest {
        Digest::of(&[&[number]])
    }

    fn run(breakers: &mut Breakers, verdict: Verdict, seconds: i64) {
        assert_eq!(breakers.admission(&scope(), at(seconds)), Admission::Admit);
        breakers.begin(attempt(0), scope(), at(seconds));
        breakers.end(attempt(0), verdict, at(seconds));
    }

    #[test]
    fn three_servers_are_at_stake_until_a_game_has_acknowledged() {
        let mut breakers = Breakers::default();
        (0..3).for_each(|number| breakers.begin(attempt(number), scope(), at(0)));
        for (number, verdict, expected) in
            [(0, Verdict::Silent, Admission::Wait), (1, Verdict::Acknowledged, Admission::Admit)]
        {
            breakers.end(attempt(number), verdict, at(1));
            assert_eq!(breakers.admission(&scope(), at(1)), expected);
        }
        (3..99).for_each(|number| breakers.begin(attempt(number), scope(), at(2)));
        assert_eq!(breakers.admission(&scope(), at(2)), Admission::Admit);
    }

    #[test]
    fn trials_grow_rarer_until_one_passes() {
        let (mut breakers, mut now) = (Breakers::default(), 0);
        (0..2).for_each(|_| run(&mut breakers, Verdict::Silent, now));
        for pause in [30, 60, 120, 240, 300, 300] {
            run(&mut breakers, Verdict::Silent, now);
            let refusal = Admission::Refuse(SignedDuration::from_secs(pause));
            assert_eq!(breakers.admission(&scope(), at(now)), refusal);
            now += pause;
        }
        assert_eq!(breakers.admission(&Scope { allowance: 12, ..scope() }, at(now - 1)), Admission::Admit);

        breakers.begin(attempt(1), scope(), at(now));
        assert_eq!(breakers.admission(&scope(), at(now)), Admission::Refuse(SignedDuration::ZERO));
        breakers.end(attempt(1), Verdict::Acknowledged, at(now));
        assert_eq!(breakers.admission(&scope(), at(now)), Admission::Admit);
    }

    #[test]
    fn a_working_fleet_is_shut_out_only_by_a_run_of_silence() {
        let mut breakers = Breakers::default();
        (1..50).for_each(|number| breakers.begin(attempt(number), scope(), at(0)));
        breakers.end(attempt(1), Verdict::Acknowledged, at(1));
        (2..50).for_each(|number| breakers.end(attempt(number), Verdict::Silent, at(2)));

        (0..THRESHOLD_PROVEN).for_each(|_| run(&mut breakers, Verdict::Silent, 3));

        assert_eq!(breakers.admission(&scope(), at(3)), Admission::Refuse(FIRST_PAUSE));
    }
}
