//! An autoscaler's state between reconciles, and when its next evaluation is due.

use std::time::Duration;

use tokio::time::Instant;
use usher_api::{Fleet, FleetAutoscaler, FleetAutoscalerStatus as Status, Gates};
use usher_kube::{Backoff, Metadata};

use super::{
    demand::{self, DemandFollower},
    policy::Policy,
    window::Window,
};
use crate::controllers::cache::{Object as _, Waiting};

const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));

pub struct ScalerState {
    /// The autoscaler's UID and generation.
    version: (Option<String>, Option<i64>),
    pub policy: Policy,
    due: Instant,
    failures: u32,
    /// The Fleet when it was last considered.
    seen: Option<Seen>,
    /// Its `spec.replicas`, as last seen or written. Any other is somebody else's edit.
    replicas: Option<i32>,
    /// The demand that was last counted, and how many servers were then Allocated or waited for.
    pub needed: Option<(Waiting, i32)>,
    pub demand: DemandFollower,
    /// When demand last caused an evaluation.
    followed: Option<Instant>,
    /// `None` until the first answer.
    pub window: Option<Window>,
    /// The Fleet and its size as our last write left them, which the cache may not show yet.
    resized: Option<(Metadata, i32)>,
    /// What is stored, likewise.
    pub status: Status,
    /// Whether to write the status even if it seems unchanged.
    pub status_unconfirmed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    /// The interval has passed, the Fleet is new, or somebody else has resized it.
    Interval,
    /// The Fleet may only grow.
    Allocation,
    /// The same, for requests that wait or arrive. No webhook or module is asked.
    Demand,
    /// So many matches have ended. The Fleet may shrink by their places, which removes no server.
    Vacancies(i32),
}

struct Seen {
    uid: String,
    /// Each of the numbers that an allocation can raise.
    demand: Vec<i64>,
}

impl Seen {
    fn of(fleet: &Fleet) -> Self {
        let status = &fleet.status;
        let totals =
            status.counters.values().chain(status.lists.values()).map(|totals| totals.allocated_count);
        let demand = [status.allocated_replicas.into()].into_iter().chain(totals).collect();
        Self { uid: fleet.uid().to_owned(), demand }
    }

    fn has_risen_from(&self, before: &Self) -> bool {
        self.demand.len() != before.demand.len()
            || self.demand.iter().zip(&before.demand).any(|(now, before)| now > before)
    }
}

impl ScalerState {
    /// A changed spec starts afresh and is due at once. It is deliberate, so no window holds it back.
    pub fn for_object(earlier: Option<Box<Self>>, object: &FleetAutoscaler, gates: Gates) -> Box<Self> {
        let version = (object.metadata.uid.clone(), object.metadata.generation);
        let earlier = match earlier.filter(|earlier| earlier.version.0 == version.0) {
            Some(earlier) if earlier.version == version => return earlier,
            earlier => earlier,
        };
        let mut fresh = Self {
            version,
            policy: Policy::new(&object.spec.policy, gates),
            due: Instant::now(),
            failures: 0,
            seen: None,
            replicas: None,
            needed: None,
            demand: DemandFollower::new(),
            followed: None,
            window: None,
            resized: None,
            status: object.status.clone(),
            // No status at all reads as "unable", which should be spelled out.
            status_unconfirmed: object.status == Status::default(),
        };
        if let Some(earlier) = earlier {
            let Self { demand, resized, status, status_unconfirmed, .. } = *earlier;
            fresh = Self {
                window: Some(Window::default()),
                demand,
                resized,
                status,
                status_unconfirmed,
                ..fresh
            };
        }
        Box::new(fresh)
    }

    /// Why to evaluate now, if at all.
    pub fn trigger(&mut self, object: &FleetAutoscaler, fleet: Option<&Fleet>) -> Option<Trigger> {
        let replicas = fleet.map(|fleet| self.replicas_and_generation(fleet).0);
        let was_edited = std::mem::replace(&mut self.replicas, replicas) != replicas;
        let (now, is_due) = (fleet.map(Seen::of), was_edited || Instant::now() >= self.due);
        let trigger = match (&self.seen, &now) {
            (Some(before), Some(now)) if before.uid == now.uid && !is_due => {
                if object.scales_on_allocation() != Ok(true) || self.is_failing() {
                    return None;
                }
                now.has_risen_from(before).then_some(Trigger::Allocation)
            }
            // A Fleet that has just appeared need not wait.
            _ => (is_due || now.is_some()).then_some(Trigger::Interval),
        };
        self.seen = now;
        trigger
    }

    /// While another autoscaler acts. Should this one take over, it starts at once, as a new one does.
    pub fn stand_by(&mut self) {
        (self.seen, self.window, self.due) = (None, None, Instant::now());
    }

    pub fn succeeded(&mut self, interval: Duration) {
        (self.failures, self.due) = (0, Instant::now() + interval);
    }

    pub fn failed(&mut self, interval: Duration) {
        self.due = Instant::now() + RETRY.delay(self.failures).min(interval);
        self.failures = self.failures.saturating_add(1);
    }

    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    pub fn until_due(&self) -> Duration {
        let tick = self.followed.filter(|_| self.has_demand()).map(|at| at + demand::TICK);
        tick.map_or(self.due, |tick| tick.min(self.due)).saturating_duration_since(Instant::now())
    }

    /// Whether to evaluate now for demand. Waiting requests that have grown in number do not wait for the tick.
    pub fn take_demand_tick(&mut self, is_needed_more: bool) -> bool {
        let is_due = is_needed_more || self.followed.is_none_or(|at| at.elapsed() >= demand::TICK);
        if is_due {
            self.followed = Some(Instant::now());
        }
        is_due && self.has_demand()
    }

    fn has_demand(&self) -> bool {
        let has_spare = self.demand.sizing.as_ref().is_some_and(|sizing| sizing.stock.spare > 0.0);
        (has_spare || self.needed.is_some()) && self.demand.limits.is_some() && !self.is_failing()
    }

    pub fn needed(&self) -> i32 {
        self.needed.map_or(0, |(_, needed)| needed)
    }

    pub fn resized(&mut self, written: Metadata, replicas: i32) {
        (self.resized, self.replicas) = (Some((written, replicas)), Some(replicas));
    }

    /// Those of the Fleet in the cache, or of our last write if that is newer.
    pub fn replicas_and_generation(&self, cached: &Fleet) -> (i32, i64) {
        let generation = cached.metadata.generation;
        match &self.resized {
            Some((ours, replicas)) if ours.uid == cached.uid() && Some(ours.generation) > generation => {
                (*replicas, ours.generation)
            }
            _ => (cached.spec.replicas, generation.unwrap_or_default()),
        }
    }
}
