//! The rate at which requests arrive for each Fleet of each cluster, and where they would go without that cluster.

use std::{collections::BTreeMap, mem, sync::Arc};

use smol_str::SmolStr;
use usher_allocation::{ValidRequest, demand_of};
use usher_api::demand::{ArrivalCounts, ArrivalMeter, Arrivals, RateMeter};

use super::{Candidate, Stage};
use crate::routing::table::{Location, RouteTable};

const MAX_FLOWS: usize = 20_000;
/// Of one Fleet, and also the clusters whose loss one Fleet is told of.
const MAX_FALLBACKS: usize = 8;
/// In seconds.
const FORGOTTEN_AFTER: f64 = 1200.0;
/// In requests a second. A fallback with less is forgotten.
const NEGLIGIBLE: f64 = 1e-4;
/// The weight of the latest request in the averages of what requests need.
const LATEST: f64 = 0.05;

/// A Fleet in a cluster.
pub type Target = (Location, SmolStr);

#[derive(Default)]
pub struct Flow {
    counts: ArrivalCounts,
    meter: ArrivalMeter,
    /// Of a new server, on average, for the requests that say.
    share: Option<f64>,
    /// The part of the requests that need a server to themselves.
    exclusive: f64,
    /// Where the requests that were served would go next, with their latest count and their rate.
    fallbacks: BTreeMap<Option<Target>, (u32, RateMeter)>,
    idle: f64,
}

impl Flow {
    pub fn fallbacks(&self) -> impl Iterator<Item = (Option<&Target>, f64)> {
        self.fallbacks.iter().map(|(target, (_, meter))| (target.as_ref(), meter.per_second()))
    }

    fn note_need(&mut self, request: &ValidRequest, candidate: &Candidate) {
        let demand = demand_of(request);
        if demand.servers == 0 || !request.shares() {
            let share = (candidate.fleet.server.holds(&demand) as f64).recip();
            self.share = Some(self.share.map_or(share, |mean| mean + (share - mean) * LATEST));
        }
        self.exclusive += (f64::from(!request.shares()) - self.exclusive) * LATEST;
    }

    fn advance(&mut self, elapsed: f64, lead_time: f64) {
        self.meter.advance(mem::take(&mut self.counts), elapsed, lead_time);
        self.fallbacks.retain(|_, (count, meter)| {
            meter.advance(mem::take(count).into(), elapsed, lead_time);
            meter.per_second() > NEGLIGIBLE
        });
        self.idle += elapsed;
    }

    fn arrivals(&self) -> Arrivals {
        let (share, is_exclusive) = (self.share.unwrap_or(0.0), self.exclusive > LATEST / 2.0);
        Arrivals { share, is_exclusive, ..self.meter.arrivals() }
    }
}

#[derive(Default)]
pub struct Flows {
    by_location: BTreeMap<Location, BTreeMap<SmolStr, Flow>>,
    count: usize,
}

impl Flows {
    pub fn iter(&self) -> impl Iterator<Item = (&Location, &BTreeMap<SmolStr, Flow>)> {
        self.by_location.iter()
    }

    pub fn count(&mut self, request: &ValidRequest, candidates: &[Candidate], stage: Stage, is_served: bool) {
        for candidate in candidates.iter().filter(|candidate| candidate.is_counted || is_served) {
            let Some(flow) = self.flow_of(candidate) else { continue };
            flow.idle = 0.0;
            flow.note_need(request, candidate);
            flow.counts.served_anywhere += u32::from(is_served);
            if !candidate.is_counted {
                continue;
            }
            let (is_new, counts) = (stage != Stage::EndedWait, &mut flow.counts);
            counts.arrived += u32::from(is_new);
            counts.served += u32::from(is_served);
            counts.missed += u32::from(is_new && !candidate.has_served);
            counts.was_refused |= match stage {
                Stage::Answered => !candidate.has_served,
                Stage::BeganToWait => false,
                Stage::EndedWait => !is_served,
            };
            // A caller that loops on a refusal must not swell another cluster's headroom.
            if is_served {
                let elsewhere = || candidates.iter().filter(|other| other.cluster != candidate.cluster);
                let next = elsewhere().find(|other| other.fleet.can_grow()).or_else(|| elsewhere().next());
                let next = next.map(|next| (next.location.clone(), next.fleet.name.clone()));
                if flow.fallbacks.len() < MAX_FALLBACKS || flow.fallbacks.contains_key(&next) {
                    flow.fallbacks.entry(next).or_default().0 += 1;
                }
            }
        }
    }

    fn flow_of(&mut self, Candidate { location, fleet, .. }: &Candidate) -> Option<&mut Flow> {
        let flows = self.by_location.entry(location.clone()).or_default();
        if !flows.contains_key(&fleet.name) && self.count < MAX_FLOWS {
            flows.insert(fleet.name.clone(), Flow::default());
            self.count += 1;
        }
        flows.get_mut(&fleet.name)
    }

    /// Advances by `elapsed` seconds. Returns the arrivals of each Fleet whose autoscaler has a use for them.
    pub fn advance(
        &mut self,
        elapsed: f64,
        table: &RouteTable,
    ) -> BTreeMap<Location, BTreeMap<String, Arrivals>> {
        let (mut wanted, mut working) = (BTreeMap::<Location, BTreeMap<_, _>>::new(), BTreeMap::new());
        self.by_location.retain(|location, flows| {
            let Some(route) = table.route_to(location) else { return false };
            let (fleets, is_working) = (route.fleets().unwrap_or_default(), route.failure().is_none());
            flows.retain(|name, flow| {
                let growth = fleets.get(name).and_then(|fleet| fleet.growth).unwrap_or_default();
                flow.advance(elapsed, growth.lead_time());
                let arrivals = flow.arrivals();
                if is_working && growth.follows_arrivals && (growth.is_measuring || arrivals.was_refused) {
                    wanted.entry(location.clone()).or_default().insert(name.to_string(), arrivals);
                }
                flow.idle < FORGOTTEN_AFTER
            });
            working.extend(is_working.then(|| (location.clone(), route.policy.cluster.clone())));
            !flows.is_empty()
        });
        self.count = self.by_location.values().map(BTreeMap::len).sum();
        self.add_failover(&working, &mut wanted);
        wanted
    }

    /// The traffic of a cluster that is lost already is among the arrivals elsewhere.
    fn add_failover(
        &self,
        working: &BTreeMap<Location, Arc<str>>,
        wanted: &mut BTreeMap<Location, BTreeMap<String, Arrivals>>,
    ) {
        for (location, cluster) in working {
            let flows = self.by_location.get(location).into_iter().flat_map(BTreeMap::values);
            for (target, rate) in flows.flat_map(Flow::fallbacks) {
                let arrivals = target.and_then(|(at, fleet)| wanted.get_mut(at)?.get_mut(fleet.as_str()));
                let Some(Arrivals { failover, .. }) = arrivals else { continue };
                *failover.entry(cluster.to_string()).or_default() += rate;
                if failover.len() > MAX_FALLBACKS {
                    let least = failover.values().copied().fold(f64::INFINITY, f64::min);
                    failover.extract_if(.., |_, rate| *rate == least).next();
                }
            }
        }
    }
}
