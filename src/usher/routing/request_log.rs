//! The last few minutes of requests, kept in a fixed space for the status page.
//!
//! Counting a request allocates nothing. Its details are kept only for the first few of each step, so the cost of
//! the rest does not grow with the load. Times are durations since the log began.

mod latency;
mod refusals;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use usher_kube::ObjectKey;

use self::{latency::Latencies, refusals::Refusals};

/// The time that one point of a plot covers.
pub const STEP: Duration = Duration::from_secs(2);
const PLOTTED_STEPS: u64 = 150;
const MINUTE: u64 = 30;
/// A cluster is judged by these last steps.
const LATELY: u64 = 5;
/// Of each [`Class`].
const DETAILS_KEPT: usize = 50;
const DETAILS_PER_STEP: u32 = 20;
/// Fewer declined calls in a row say more about those calls than about the cluster.
const MANY_DECLINED: u32 = 5;

/// How a request, or one call to a cluster, ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Allocated,
    Full,
    /// The caller was at fault.
    Refused,
    #[serde(other)]
    Failed,
}

/// How a request ended. The details of each class are kept apart, so that none crowds another out.
#[derive(Clone, Copy)]
pub struct Class {
    pub verdict: Verdict,
    pub failed_over: bool,
    /// Its caller is another gateway, which may go on to another cluster.
    pub forwarded: bool,
}

impl Class {
    const COUNT: usize = 6;

    fn index(self) -> usize {
        match self.verdict {
            Verdict::Allocated => usize::from(self.failed_over),
            _ if self.forwarded => 2,
            Verdict::Full => 3,
            Verdict::Refused => 4,
            Verdict::Failed => 5,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub allocated: u32,
    pub full: u32,
    pub refused: u32,
    pub failed: u32,
}

impl Tally {
    pub fn total(self) -> u32 {
        self.allocated + self.full + self.refused + self.failed
    }

    fn count(&mut self, verdict: Verdict) {
        *match verdict {
            Verdict::Allocated => &mut self.allocated,
            Verdict::Full => &mut self.full,
            Verdict::Refused => &mut self.refused,
            Verdict::Failed => &mut self.failed,
        } += 1;
    }

    fn plus(self, other: &Self) -> Self {
        Self {
            allocated: self.allocated + other.allocated,
            full: self.full + other.full,
            refused: self.refused + other.refused,
            failed: self.failed + other.failed,
        }
    }
}

/// The requests of a stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub seconds: f64,
    #[serde(flatten)]
    pub tally: Tally,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

/// One request. It holds nothing of the request's or the server's labels and annotations but the Fleet's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub time: Timestamp,
    pub verdict: Verdict,
    pub duration_ms: f64,
    pub namespace: String,
    pub fleet: Option<String>,
    /// The labels that identify its match, as a selector.
    pub match_id: Option<String>,
    /// Whether another gateway sent it here.
    pub forwarded: bool,
    pub passed_over: Vec<PassedOver>,
    pub cluster: Option<String>,
    pub server: Option<String>,
    pub error: Option<String>,
    pub trace_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassedOver {
    pub cluster: String,
    pub reason: String,
}

/// What came of the calls that were made by one policy.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Calls {
    pub last_minute: Tally,
    pub lately: Tally,
    /// Why the latest failed, if it did.
    pub failure: Option<String>,
    /// Why it keeps declining them, if it does.
    pub declining: Option<String>,
}

/// A value for each recent step in which something happened.
#[derive(Default)]
struct Steps<T>(VecDeque<(u64, T)>);

impl<T: Default> Steps<T> {
    /// Keeps `kept` whole steps before the current one.
    fn current(&mut self, now: Duration, kept: u64) -> &mut T {
        let step = step_at(now);
        if self.0.back().is_none_or(|(last, _)| *last < step) {
            self.0.retain(|(old, _)| old + kept >= step);
            self.0.push_back((step, T::default()));
        }
        let last = self.0.len() - 1;
        &mut self.0[last].1
    }

    /// The current step, and enough before it to make `count`.
    fn last(&self, count: u64, now: Duration) -> impl Iterator<Item = &T> {
        self.0.iter().filter(move |(step, _)| step + count > step_at(now)).map(|(_, value)| value)
    }
}

fn step_at(time: Duration) -> u64 {
    time.as_secs() / STEP.as_secs()
}

#[derive(Default)]
struct Requests {
    tally: Tally,
    latencies: Latencies,
    seen: [u32; Class::COUNT],
    /// These two leave out what other gateways forwarded.
    of_callers: Tally,
    refusals: Refusals,
}

#[derive(Default)]
struct PolicyCalls {
    calls: Steps<Tally>,
    refusals: Steps<Refusals>,
    failure: Option<String>,
    /// How many it has declined since it last gave a server or said "full".
    declined: u32,
    /// Why, once they are many.
    declining: Option<String>,
}

#[derive(Default)]
pub struct RequestLog {
    requests: Steps<Requests>,
    routes: BTreeMap<ObjectKey, PolicyCalls>,
    entries: [VecDeque<Entry>; Class::COUNT],
}

impl RequestLog {
    /// Counts a request, and says whether its details are wanted.
    pub fn request(&mut self, class: Class, took: Option<Duration>, now: Duration) -> bool {
        let step = self.requests.current(now, PLOTTED_STEPS);
        step.tally.count(class.verdict);
        if !class.forwarded {
            step.of_callers.count(class.verdict);
        }
        took.into_iter().for_each(|took| step.latencies.count(took));
        step.seen[class.index()] += 1;
        step.seen[class.index()] <= DETAILS_PER_STEP
    }

    pub fn describe_request(&mut self, class: Class, entry: Entry) {
        let entries = &mut self.entries[class.index()];
        entries.truncate(DETAILS_KEPT - 1);
        entries.push_front(entry);
    }

    /// Notes the Fleet in which a caller's request, or a call by `policy`, found no server. It has been counted.
    pub fn refusal(&mut self, policy: Option<&ObjectKey>, namespace: &str, fleet: &str, now: Duration) {
        match policy.map(|policy| self.routes.get_mut(policy)) {
            None => self.requests.current(now, PLOTTED_STEPS).refusals.count(namespace, fleet),
            Some(Some(route)) => route.refusals.current(now, LATELY).count(namespace, fleet),
            Some(None) => {}
        }
    }

    /// By Fleet, how many of callers' requests found no server in the last minute.
    pub fn refusals(&self, now: Duration) -> BTreeMap<ObjectKey, u32> {
        sum_by_fleet(self.requests.last(MINUTE, now).map(|step| &step.refusals))
    }

    /// The same, of the calls that `policy` has made lately.
    pub fn refusals_of(&self, policy: &ObjectKey, now: Duration) -> BTreeMap<ObjectKey, u32> {
        sum_by_fleet(self.routes.get(policy).into_iter().flat_map(|route| route.refusals.last(LATELY, now)))
    }

    /// What callers got in the last minute.
    pub fn of_callers(&self, now: Duration) -> Tally {
        self.requests.last(MINUTE, now).map(|step| &step.of_callers).fold(Tally::default(), Tally::plus)
    }

    /// Counts a call by `policy`, and says whether the reason for its failure is wanted.
    pub fn call(&mut self, policy: &ObjectKey, verdict: Verdict, is_declined: bool, now: Duration) -> bool {
        if !self.routes.contains_key(policy) {
            self.routes.retain(|_, route| route.calls.last(MINUTE, now).next().is_some());
        }
        let route = self.routes.entry(policy.clone()).or_default();
        route.failure.take_if(|_| verdict != Verdict::Failed);
        if matches!(verdict, Verdict::Allocated | Verdict::Full) {
            (route.declined, route.declining) = (0, None);
        }
        route.declined = route.declined.saturating_add(is_declined.into());
        let tally = route.calls.current(now, MINUTE);
        tally.count(verdict);
        (verdict == Verdict::Failed && tally.failed <= DETAILS_PER_STEP)
            || (is_declined && route.declined.is_multiple_of(MANY_DECLINED))
    }

    pub fn describe_call(&mut self, policy: &ObjectKey, was_declined: bool, reason: String) {
        if let Some(route) = self.routes.get_mut(policy) {
            *(if was_declined { &mut route.declining } else { &mut route.failure }) = Some(reason);
        }
    }

    pub fn calls(&self, policy: &ObjectKey, now: Duration) -> Calls {
        let Some(PolicyCalls { calls, failure, declining, .. }) = self.routes.get(policy) else {
            return Calls::default();
        };
        let sum = |steps| calls.last(steps, now).fold(Tally::default(), Tally::plus);
        let declining = declining.clone().filter(|_| sum(LATELY).refused > 0);
        Calls { last_minute: sum(MINUTE), lately: sum(LATELY), failure: failure.clone(), declining }
    }

    pub fn last_minute(&self, now: Duration) -> Summary {
        let began = (step_at(now) + 1).saturating_sub(MINUTE) * STEP.as_secs();
        summarise(self.requests.last(MINUTE, now), (now - Duration::from_secs(began)).max(STEP))
    }

    /// Each whole step of the last five minutes, oldest first.
    pub fn plot(&self, now: Duration) -> Vec<Summary> {
        let steps = &self.requests.0;
        let at =
            |step| steps.binary_search_by_key(&step, |(step, _)| *step).ok().map(|found| &steps[found].1);
        let plotted = step_at(now).saturating_sub(PLOTTED_STEPS)..step_at(now);
        plotted.map(|step| summarise(at(step).into_iter(), STEP)).collect()
    }

    /// Newest first.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries: Vec<_> = self.entries.iter().flatten().cloned().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.time));
        entries
    }
}

fn sum_by_fleet<'a>(steps: impl Iterator<Item = &'a Refusals>) -> BTreeMap<ObjectKey, u32> {
    let mut sums = BTreeMap::new();
    for (fleet, count) in steps.flat_map(Refusals::by_fleet) {
        *sums.entry(fleet.clone()).or_default() += count;
    }
    sums
}

fn summarise<'a>(steps: impl Iterator<Item = &'a Requests>, length: Duration) -> Summary {
    let (mut tally, mut latencies) = (Tally::default(), Latencies::default());
    for step in steps {
        tally = tally.plus(&step.tally);
        latencies.add(&step.latencies);
    }
    let (p50_ms, p99_ms) = (latencies.quantile_ms(0.5), latencies.quantile_ms(0.99));
    Summary { seconds: length.as_secs_f64(), tally, p50_ms, p99_ms }
}
