//! Circuit breakers for requests that ask the game to acknowledge.
//!
//! A server whose game stays silent is shut down, so such requests could drain a Fleet that never acknowledges.
//! Until one of its games has acknowledged, only a few servers are at stake at a time. When those stay silent the
//! breaker opens, and lets one trial through now and then. A request that allows more time gets one trial of its
//! own, so that a caller who allows too little shuts out nobody else.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use smol_str::SmolStr;
use usher_api::{keys, receipt::Digest};
use usher_kube::Backoff;

use super::record::Server;

/// The silent servers that open a breaker which has seen no acknowledgement.
const THRESHOLD_UNPROVEN: u32 = 3;
/// Higher once it has, so that a few hung games do not shut out a working Fleet.
const THRESHOLD_PROVEN: u32 = 10;
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
const PAUSE: Backoff = Backoff::new(FIRST_PAUSE.unsigned_abs(), Duration::from_mins(5));
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(1);

/// A namespace and a GameServerSet. A new version of the game starts afresh.
type SetKey = (SmolStr, SmolStr);

/// The servers and requests that share a breaker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    set: SetKey,
    /// The binary logarithm of the time allowed.
    allowance: u32,
}

impl Scope {
    pub fn of(server: &Server, limit: Duration) -> Self {
        let set = server.labels.get(keys::GAME_SERVER_SET).or_else(|| server.labels.get(keys::FLEET));
        Self {
            set: (server.key().namespace.clone(), set.cloned().unwrap_or_default()),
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
    /// While it is open: when the next trial is due, and how many have failed.
    open: Option<(Timestamp, u32)>,
    last_used: Timestamp,
}

impl Breaker {
    fn is_unproven(&self) -> bool {
        self.last_acknowledged.is_none()
    }

    fn at_stake(&self) -> u32 {
        self.in_flight + self.failures
    }

    fn refusal(&self, now: Timestamp) -> Option<Admission> {
        let (due, _) = self.open.filter(|&(due, _)| now < due || self.in_flight > 0)?;
        Some(Admission::Refuse(due.duration_since(now).max(SignedDuration::ZERO)))
    }

    fn pause(&mut self, trials: u32, now: Timestamp) {
        self.open = Some((now + PAUSE.delay(trials), trials));
    }

    fn fail(&mut self, began: Timestamp, now: Timestamp) {
        // If another game has acknowledged meanwhile, the fault lies with this server alone.
        if self.last_acknowledged.is_some_and(|at| at > began) {
            return;
        }
        self.failures += 1;
        match self.open {
            Some((due, trials)) if began >= due => self.pause(trials.saturating_add(1), now),
            None if self.failures >= THRESHOLD_PROVEN => self.pause(0, now),
            _ => {}
        }
    }
}

/// One set's breakers, by allowance. Those that have seen no acknowledgement share one threshold.
#[derive(Default)]
struct SetBreakers(BTreeMap<u32, Breaker>);

impl SetBreakers {
    fn admission(&self, allowance: u32, now: Timestamp) -> Admission {
        let own = self.0.get(&allowance);
        if let Some(proven) = own.filter(|own| !own.is_unproven()) {
            return proven.refusal(now).unwrap_or(Admission::Admit);
        }
        // Games that were silent for longer would be silent for this request too.
        if let Some(refusal) = self.0.range(allowance..).find_map(|(_, breaker)| breaker.refusal(now)) {
            return refusal;
        }
        let has_had_a_turn = own.is_some_and(|own| own.open.is_none() && own.at_stake() > 0);
        if has_had_a_turn && self.unproven().map(Breaker::at_stake).sum::<u32>() >= THRESHOLD_UNPROVEN {
            Admission::Wait
        } else {
            Admission::Admit
        }
    }

    fn end(&mut self, allowance: u32, verdict: Verdict, began: Timestamp, now: Timestamp) {
        let Some(breaker) = self.0.get_mut(&allowance) else { return };
        breaker.in_flight -= 1;
        match verdict {
            Verdict::Acknowledged => {
                (breaker.failures, breaker.open, breaker.last_acknowledged) = (0, None, Some(now));
            }
            Verdict::Silent => breaker.fail(began, now),
            Verdict::Inconclusive => {}
        }
        if self.unproven().map(|breaker| breaker.failures).sum::<u32>() >= THRESHOLD_UNPROVEN {
            let failing =
                self.0.values_mut().filter(|b| b.is_unproven() && b.failures > 0 && b.open.is_none());
            failing.for_each(|breaker| breaker.pause(0, now));
        }
    }

    fn unproven(&self) -> impl Iterator<Item = &Breaker> {
        self.0.values().filter(|breaker| breaker.is_unproven())
    }
}

#[derive(Default)]
pub struct Breakers {
    by_set: HashMap<SetKey, SetBreakers>,
    /// The attempts that have a server at stake, and since when.
    in_flight: HashMap<Digest, (Scope, Timestamp)>,
}

impl Breakers {
    pub fn admission(&self, scope: &Scope, now: Timestamp) -> Admission {
        self.by_set.get(&scope.set).map_or(Admission::Admit, |set| set.admission(scope.allowance, now))
    }

    /// `attempt` has claimed a server. It must have none at stake already.
    pub fn begin(&mut self, attempt: Digest, scope: Scope, now: Timestamp) {
        let breaker = self.by_set.entry(scope.set.clone()).or_default().0.entry(scope.allowance).or_default();
        breaker.in_flight += 1;
        breaker.last_used = now;
        self.in_flight.insert(attempt, (scope, now));
    }

    /// Does nothing if `attempt` has no server at stake.
    pub fn end(&mut self, attempt: Digest, verdict: Verdict, now: Timestamp) {
        if let Some((scope, began)) = self.in_flight.remove(&attempt)
            && let Some(set) = self.by_set.get_mut(&scope.set)
        {
            set.end(scope.allowance, verdict, began, now);
        }
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.by_set.retain(|_, set| {
            set.0.retain(|_, b| b.in_flight > 0 || now.duration_since(b.last_used) < FORGOTTEN_AFTER);
            !set.0.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::constant(1_800_000_000 + seconds, 0)
    }

    fn scope() -> Scope {
        Scope { set: ("games".into(), "arena-x7k2p".into()), allowance: 10 }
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
    fn after_three_servers_a_longer_allowance_costs_one_and_a_shorter_none() {
        let (mut breakers, mut lost) = (Breakers::default(), Vec::new());
        for allowance in [8, 9, 9, 8, 9, 5, 12, 12, 11, 13] {
            let scope = Scope { allowance, ..scope() };
            match breakers.admission(&scope, at(0)) {
                Admission::Admit => lost.push(allowance),
                other => {
                    assert_eq!(other, Admission::Refuse(FIRST_PAUSE));
                    continue;
                }
            }
            breakers.begin(attempt(0), scope, at(0));
            breakers.end(attempt(0), Verdict::Silent, at(0));
        }
        assert_eq!(lost, [8, 9, 9, 12, 13]);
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
