//! What a cluster's report says of one Fleet.

use std::sync::Arc;

use jiff::Timestamp;
use smol_str::SmolStr;

use super::{Demand, Growth};
use crate::{Counter, FleetProblem};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FleetReport {
    pub name: SmolStr,
    /// As its spec asks.
    pub replicas: i32,
    pub ready: i32,
    pub starting: i32,
    /// Allocated or Reserved.
    pub in_use: i32,
    /// Of Ready servers, by anyone, as of the Fleet's last change.
    pub allocations_per_second: f64,
    pub growth: Option<Growth>,
    pub server: Arc<NewServer>,
    /// As its controllers have stored them.
    pub problems: Vec<FleetProblem>,
    /// Since when it has been seen to want servers, and to have none that is Ready or in use.
    pub down_since: Option<Timestamp>,
}

impl FleetReport {
    /// Whether more arrivals would make it larger.
    pub fn can_grow(&self) -> bool {
        self.growth
            .is_some_and(|it| it.follows_arrivals && !it.is_blocked() && self.replicas < it.max_replicas)
    }

    /// How many servers it could have beside those in use, if requests waited for them.
    pub fn room(&self) -> i32 {
        let growth = self.growth.filter(|growth| !growth.is_blocked());
        growth.map_or(0, |growth| growth.max_replicas.saturating_sub(self.in_use).max(0))
    }
}

/// What a Fleet's new servers look like to a request.
///
/// A list is known by its length and capacity. There are few of each kind, so they are searched in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewServer {
    pub labels: Vec<(SmolStr, SmolStr)>,
    pub counters: Vec<(SmolStr, Counter)>,
    pub lists: Vec<(SmolStr, Counter)>,
    pub free_players: Option<i64>,
}

impl NewServer {
    pub fn label(&self, key: &str) -> Option<&str> {
        find(&self.labels, key).map(SmolStr::as_str)
    }

    pub fn counter(&self, name: &str) -> Option<&Counter> {
        find(&self.counters, name)
    }

    pub fn list(&self, name: &str) -> Option<&Counter> {
        find(&self.lists, name)
    }

    /// How many requests that each need `demand` it would hold. At least one.
    pub fn holds(&self, demand: &Demand) -> i64 {
        let counters = demand.counters.iter().map(|(name, wanted)| (self.counter(name), wanted));
        let lists = demand.lists.iter().map(|(name, wanted)| (self.list(name), wanted));
        let times =
            counters.chain(lists).map(|(held, wanted)| held.map_or(0, Counter::room) / wanted.max(&1));
        times.min().unwrap_or(0).max(1)
    }
}

fn find<'a, T>(entries: &'a [(SmolStr, T)], key: &str) -> Option<&'a T> {
    entries.iter().find(|(held, _)| held == key).map(|(_, value)| value)
}
