//! Demand: counting requests for the Fleets that should grow for them, and telling their autoscalers.
//!
//! The gateway that made a request's plan counts it, once. It measures rates and announces those, so the cost to an
//! API server does not grow with the traffic.

mod announcer;
mod attribution;
mod flows;
mod leases;
mod losses;
mod waiting;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use usher_allocation::ValidRequest;
use usher_api::demand::Announcement;

pub use self::{
    announcer::Announcer,
    attribution::fleet_for,
    leases::store_demand,
    losses::{Absorbed, Loss},
    waiting::CountedWaiter,
};
use self::{attribution::Candidate, flows::Flows, waiting::Waiting};
use super::{
    Routed,
    table::{Location, Route, RouteTable},
};

/// When a request is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It has its answer, without having waited.
    Answered,
    BeganToWait,
    EndedWait,
}

pub struct DemandTracker {
    table: Arc<RouteTable>,
    flows: Mutex<Flows>,
    waiting: Mutex<Waiting>,
}

impl DemandTracker {
    pub fn new(table: Arc<RouteTable>) -> Arc<Self> {
        Arc::new(Self { table, flows: Mutex::default(), waiting: Mutex::default() })
    }

    pub fn count(&self, request: &ValidRequest, plan: &[Arc<Route>], stage: Stage, served: Option<&Routed>) {
        let candidates = Candidate::along(plan, request, served);
        if !candidates.is_empty() {
            self.flows.lock().count(request, &candidates, stage, served.is_some());
        }
    }

    /// For each policy whose cluster this replica has lately counted demand in, what its loss would mean.
    pub fn losses(&self) -> Vec<(Arc<Route>, Loss)> {
        let losses = losses::of(&self.flows.lock(), &self.table);
        let loss_of = |route: Arc<Route>| losses.get(&route.location()).map(|loss| (route, loss.clone()));
        self.table.all_routes().into_iter().filter_map(loss_of).collect()
    }

    /// Advances the rates by `elapsed` seconds, and returns what each location should be told.
    fn announcements(&self, elapsed: f64) -> BTreeMap<Location, Announcement> {
        let mut all = BTreeMap::<Location, Announcement>::new();
        for (location, arrivals) in self.flows.lock().advance(elapsed, &self.table) {
            all.entry(location).or_default().arrivals = arrivals;
        }
        for (location, waiting) in self.waiting.lock().totals(&self.table) {
            all.entry(location.clone()).or_default().waiting.clone_from(waiting);
        }
        all
    }
}
