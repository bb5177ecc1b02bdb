//! The requests that wait, counted exactly, and shared out over the Fleets that have room for them.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    mem,
    sync::Arc,
    time::Duration,
};

use smol_str::SmolStr;
use tokio::time::Instant;
use usher_allocation::{Selector, SelectorKey, ValidRequest, WantedState, demand_of};
use usher_api::{
    demand::{Demand, FleetReport, Growth},
    receipt::Digest,
};

use super::{
    DemandTracker, Stage,
    attribution::{fleet_for, is_pending},
    flows::Target,
};
use crate::routing::{
    Routed,
    table::{Location, Plan, Route, RouteTable},
};

/// How often the totals are worked out again for a change in the clusters alone.
const REFRESH: Duration = Duration::from_millis(500);

/// A selector key, what one request needs, and where it may go.
type Kind = (Digest, Demand, Vec<Location>);
type Totals = BTreeMap<Location, BTreeMap<String, Demand>>;

#[derive(Default)]
pub struct Waiting {
    by_kind: BTreeMap<Kind, (i64, ValidRequest)>,
    /// With when they were worked out. None after a request has come or gone.
    totals: Option<(Instant, Totals)>,
    has_changed: bool,
}

impl Waiting {
    fn add(&mut self, kind: Kind, key: &SelectorKey, by: i64) {
        match self.by_kind.entry(kind) {
            Entry::Occupied(count) if count.get().0 + by == 0 => drop(count.remove()),
            count => count.or_insert_with(|| (0, key.request.clone())).0 += by,
        }
        (self.totals, self.has_changed) = (None, true);
    }

    /// Whether a request has come or gone since the last call, even if the totals are the same.
    pub fn take_change(&mut self) -> bool {
        mem::take(&mut self.has_changed)
    }

    pub fn totals(&mut self, table: &RouteTable) -> &Totals {
        self.totals.take_if(|(at, _)| at.elapsed() >= REFRESH);
        &self.totals.get_or_insert_with(|| (Instant::now(), totals(&self.by_kind, table))).1
    }
}

fn totals(by_kind: &BTreeMap<Kind, (i64, ValidRequest)>, table: &RouteTable) -> Totals {
    let (mut totals, mut taken, mut routes) = (Totals::new(), BTreeMap::new(), BTreeMap::new());
    for ((_, demand, locations), (count, request)) in by_kind {
        let fleets = locations.iter().filter_map(|location| {
            let working = || table.route_to(location).filter(|route| route.takes_announcements());
            let route = routes.entry(location).or_insert_with(working).as_deref()?;
            Some((location, fleet_at(route, request)?))
        });
        for ((location, fleet), count) in share_out(*count, demand, fleets, &mut taken) {
            totals.entry(location).or_default().entry(fleet.into()).or_default().add(demand, count);
        }
    }
    totals
}

/// Where a cluster has not said what Fleets it has, the one that the request names is taken to be there, with room.
fn fleet_at(route: &Route, request: &ValidRequest) -> Option<Arc<FleetReport>> {
    if let Some(fleets) = route.fleets() {
        return fleet_for(request, &fleets, None, |fleet| fleet.room() > 0).cloned();
    }
    let ready = request.selectors.iter().filter(|selector| selector.game_server_state == WantedState::Ready);
    let name = SmolStr::from(ready.filter_map(Selector::named_fleet).next()?);
    let growth = Some(Growth { max_replicas: i32::MAX, ..Growth::default() });
    Some(Arc::new(FleetReport { name, growth, ..FleetReport::default() }))
}

/// Gives each Fleet in turn as many of `count` requests as it has room for, beside the servers already `taken`. Those
/// of a Fleet whose Pods are Pending go to the next as well. Any that are left stay with the first.
fn share_out<'a>(
    mut count: i64,
    demand: &Demand,
    fleets: impl Iterator<Item = (&'a Location, Arc<FleetReport>)>,
    taken: &mut BTreeMap<Target, f64>,
) -> Vec<(Target, i64)> {
    let (mut shares, mut pending) = (Vec::new(), 0);
    for (location, fleet) in fleets {
        let (target, holds) = ((location.clone(), fleet.name.clone()), fleet.server.holds(demand) as f64);
        let taken = taken.entry(target.clone()).or_default();
        let share = count.min(((f64::from(fleet.room()) - *taken) * holds).max(0.0) as i64);
        *taken += share as f64 / holds;
        shares.push((target, share));
        if is_pending(&fleet) {
            pending = pending.max(share);
        } else {
            count -= share;
        }
        if count == 0 {
            break;
        }
    }
    if let Some((_, first)) = shares.first_mut() {
        *first += (count - pending).max(0);
    }
    shares.retain(|(_, share)| *share > 0);
    shares
}

/// One waiting request's part in the demand, until it is dropped.
pub struct CountedWaiter<'a> {
    tracker: &'a DemandTracker,
    request: &'a ValidRequest,
    key: SelectorKey,
    plan: Plan,
}

impl<'a> CountedWaiter<'a> {
    pub fn new(tracker: &'a DemandTracker, request: &'a ValidRequest, key: SelectorKey, plan: &Plan) -> Self {
        tracker.count(request, plan, Stage::BeganToWait, None);
        let waiter = Self { tracker, request, key, plan: plan.clone() };
        waiter.add(1);
        waiter
    }

    pub fn follow(&mut self, plan: &Plan) {
        if !self.plan.iter().map(Arc::as_ptr).eq(plan.iter().map(Arc::as_ptr)) {
            self.add(-1);
            self.plan.clone_from(plan);
            self.add(1);
        }
    }

    pub fn end(&self, served: Option<&Routed>) {
        self.tracker.count(self.request, &self.plan, Stage::EndedWait, served);
    }

    fn add(&self, by: i64) {
        let kind = (self.key.id, demand_of(self.request), self.plan.iter().map(|it| it.location()).collect());
        self.tracker.waiting.lock().add(kind, &self.key, by);
    }
}

impl Drop for CountedWaiter<'_> {
    fn drop(&mut self) {
        self.add(-1);
    }
}

#[cfg(test)]
mod tests {
    use super::{super::attribution::tests::fleet, *};

    #[test]
    fn each_fleet_takes_as_many_as_it_has_room_for_and_the_first_keeps_the_rest() {
        let (here, whole) = (Location::Local("".into()), Demand { servers: 1, ..Demand::default() });
        for (plan, counts, expected) in [
            ("oo", &[4][..], "a4"),
            ("oo", &[14], "a10 b4"),
            ("oo", &[24], "a14 b10"),
            ("oo", &[8, 8], "a8 a2 b6"),
            ("mqo", &[4], "c4"),
            ("po", &[4], "a4 b4"),
            ("pm", &[4], "a4"),
            ("m-", &[4], "a4"),
        ] {
            let (mut taken, mut shares) = (BTreeMap::new(), Vec::new());
            for count in counts {
                let fleets =
                    plan.chars().zip(["a", "b", "c"]).map(|(state, name)| (&here, fleet(name, state)));
                shares.extend(share_out(*count, &whole, fleets, &mut taken));
            }
            let shares: Vec<_> = shares.iter().map(|((_, name), count)| format!("{name}{count}")).collect();
            assert_eq!(shares.join(" "), expected, "{plan} {counts:?}");
        }
    }
}
