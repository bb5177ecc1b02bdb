//! Sizing one Fleet by the requests that arrive for it, and working out what gateways should know of it.

use std::{fmt, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;
use usher_api::{
    Fleet,
    demand::{GROWTH, Goal, Growth, MovingRate, Observation, Obstacle, Sizer, Stock},
};
use usher_kube::clock;

use super::inputs::Limits;
use crate::controllers::cache::{Object as _, Stores};

/// While there is demand, a server that is taken is replaced within this time.
pub const TICK: Duration = Duration::from_millis(500);
/// Pods that have found no node for longer are not going to be given one.
const LONGEST_PENDING: SignedDuration = SignedDuration::from_mins(5);
/// A Pod that no scheduler has spoken of counts as Pending after this long.
const LONGEST_UNSCHEDULED: SignedDuration = SignedDuration::from_secs(10);
/// An obstacle is reported for this long after it was last seen, since each allocation hides it for a moment.
const OBSTACLE_LINGERS: Duration = Duration::from_secs(5);
/// A smaller change in the start-up time, or in the spare servers, is not worth a write or an Event.
const NOTABLE_CHANGE: f64 = 0.2;

/// What was measured, and what follows from it.
#[derive(Clone, Debug)]
pub struct Sizing {
    pub stock: Stock,
    /// Whether the spare room must be whole servers.
    pub is_exclusive: bool,
    /// As it is now, with the latest start-up time.
    growth: Growth,
}

impl fmt::Display for Sizing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stock: Stock { spare, in_use, rate, headroom }, growth, .. } = self;
        write!(f, "{rate:.2} requests a second")?;
        if let Some((cluster, rate)) = headroom {
            write!(f, ", {rate:.2} more if {cluster} is lost,")?;
        }
        let (spare, start_up) = (spare.ceil(), growth.start_up());
        let article = if growth.start_up_ms.is_some() { "a" } else { "an assumed" };
        let noun = if spare == 1.0 { "server" } else { "servers" };
        write!(f, " and {article} start-up of {start_up:.1} s need {spare} spare {noun}")?;
        if in_use + spare > growth.max_replicas.into() {
            write!(f, ", within a maximum of {} in all", growth.max_replicas)?;
        }
        Ok(())
    }
}

pub struct DemandFollower {
    /// None until the Fleet has been seen.
    sizer: Option<Sizer>,
    updated: Instant,
    /// The Fleet's running total of allocations, their rate, and that of the requests that were served.
    allocations: (Option<i64>, MovingRate, MovingRate),
    obstacle: Option<(Obstacle, Instant)>,
    /// The spare servers that an Event last explained.
    explained: f64,
    /// Those of the policy that last answered, if it is one that demand can grow.
    pub limits: Option<Limits>,
    /// None while the policy's own buffer is all that applies.
    pub sizing: Option<Sizing>,
}

impl DemandFollower {
    pub fn new() -> Self {
        let (sizer, allocations, obstacle, explained, limits, sizing) = Default::default();
        Self { sizer, updated: Instant::now(), allocations, obstacle, explained, limits, sizing }
    }

    /// `interval` is how long the policy alone takes to notice an allocation.
    pub fn measure(&mut self, stores: &Stores, fleet: &Fleet, goal: Goal, interval: Duration) {
        let elapsed = std::mem::replace(&mut self.updated, Instant::now()).elapsed().as_secs_f64();
        let (arrivals, stored) =
            (stores.demands.arrivals_for(fleet), stored_growth(fleet).unwrap_or_default());
        let growth = Growth {
            start_up_ms: start_up_ms(stores, fleet).or(stored.start_up_ms),
            max_replicas: self.limits.map_or(i32::MAX, |limits| limits.max_replicas),
            ..stored
        };
        let lead_time = growth.lead_time();

        let (total, taken, served) = &mut self.allocations;
        let before = total.replace(fleet.status.allocations).unwrap_or(fleet.status.allocations);
        let window = 60.0_f64.max(lead_time);
        taken.advance(fleet.status.allocations.saturating_sub(before).max(0) as f64, elapsed, window);
        served.advance(arrivals.served * elapsed, elapsed, window);
        // Requests that share servers without saying how much they need: as many as have lately filled one.
        let measured = (taken.per_second() * window + 1.0) / (served.per_second() * window + 1.0);
        let share = if arrivals.share > 0.0 { arrivals.share } else { measured.min(1.0) };

        let seen = Observation {
            arrivals: &arrivals,
            lead_time,
            share,
            in_use: fleet.status.allocated_replicas.into(),
            buffer: self.limits.map_or(0.0, |limits| limits.buffer),
            interval: interval.as_secs_f64(),
            is_limited: self.obstacle.is_some() || fleet.spec.replicas >= growth.max_replicas,
        };
        let stock =
            self.sizer.get_or_insert_with(|| Sizer::resume(stored.is_measuring)).update(goal, seen, elapsed);
        self.sizing = stock.map(|stock| Sizing { stock, is_exclusive: arrivals.is_exclusive, growth });
    }

    /// The sizing, if it differs enough from the one that this last returned.
    pub fn news(&mut self) -> Option<&Sizing> {
        let spare = self.sizing.as_ref().map_or(0.0, |sizing| sizing.stock.spare.ceil());
        if (spare - self.explained).abs() <= NOTABLE_CHANGE * self.explained {
            return None;
        }
        self.explained = spare;
        self.sizing.as_ref()
    }

    /// What the Fleet's annotation should say. None if requests cannot grow it.
    pub fn growth(&mut self, stores: &Stores, fleet: &Fleet, goal: Goal) -> Option<Growth> {
        let Limits { max_replicas, .. } = self.limits?;
        let seen = obstacle(stores, fleet, clock::now()).map(|obstacle| (obstacle, Instant::now()));
        self.obstacle = seen.or(self.obstacle.filter(|(_, seen)| seen.elapsed() < OBSTACLE_LINGERS));
        let stored = stored_growth(fleet).and_then(|stored| stored.start_up_ms);
        let is_notable = |measured: &u32| {
            stored
                .is_none_or(|ms| f64::from(ms.abs_diff(*measured)) > NOTABLE_CHANGE * f64::from(ms.max(5000)))
        };
        Some(Growth {
            max_replicas,
            start_up_ms: start_up_ms(stores, fleet).filter(is_notable).or(stored),
            follows_arrivals: goal.follows_arrivals(),
            is_measuring: self.sizing.is_some(),
            obstacle: self.obstacle.map(|(obstacle, _)| obstacle),
        })
    }
}

pub fn stored_growth(fleet: &Fleet) -> Option<Growth> {
    serde_json::from_str(fleet.metadata.annotations.as_ref()?.get(GROWTH)?).ok()
}

fn start_up_ms(stores: &Stores, fleet: &Fleet) -> Option<u32> {
    stores.owner(fleet.uid())?.start_up.mean().map(|mean| mean.as_millis().try_into().unwrap_or(u32::MAX))
}

fn obstacle(stores: &Stores, fleet: &Fleet, now: Timestamp) -> Option<Obstacle> {
    let sets = stores.sets.owned_by(fleet.uid()).filter(|set| set.spec.replicas > 0);
    let failing: Vec<_> = sets.map(|set| stores.owner(set.uid())?.crash_loop.obstacle(now)).collect();
    if failing.contains(&Some(Obstacle::Quota)) {
        return Some(Obstacle::Quota);
    }
    // While a new version crashes, the proven one grows.
    if !failing.is_empty() && failing.iter().all(Option::is_some) {
        return Some(Obstacle::Crashing);
    }
    let starting = stores.servers_of(fleet).filter(|server| server.state.is_before_ready());
    let waits = starting.filter_map(|server| {
        let pod = stores.pods.get(&server.key).filter(|pod| pod.node.is_empty())?;
        let waited = now.duration_since(server.created);
        (pod.unschedulable.is_some() || waited >= LONGEST_UNSCHEDULED).then_some(waited)
    });
    waits
        .max()
        .map(|longest| if longest < LONGEST_PENDING { Obstacle::Pending } else { Obstacle::Unschedulable })
}
