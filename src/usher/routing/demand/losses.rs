//! Whether the loss of a cluster could be absorbed, by the clusters that come next in its requests' plans.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use usher_api::demand::{FleetReport, erlang_servers};

use super::flows::{Flows, Target};
use crate::routing::table::{Location, RouteTable};

/// The share of requests that a loss which is absorbed at once may cost.
const TOLERATED_LOSS: f64 = 0.02;
/// Where less than this share of a Fleet's requests would go is not judged.
const LEAST_SHARE: f64 = 0.05;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Absorbed {
    AtOnce,
    AfterGrowing,
    No,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub absorbed: Absorbed,
    pub reason: String,
}

/// What would come to one Fleet.
#[derive(Clone, Copy, Default)]
struct Load {
    in_use: f64,
    per_second: f64,
}

pub fn of(flows: &Flows, table: &RouteTable) -> BTreeMap<Location, Loss> {
    let report = |(location, fleet): &Target| -> Option<(Arc<str>, Arc<FleetReport>)> {
        let route = table.route_to(location).filter(|route| route.failure().is_none())?;
        Some((route.policy.cluster.clone(), route.fleets()?.get(fleet)?.clone()))
    };
    let mut losses = BTreeMap::new();
    for (location, flows) in flows.iter() {
        let (mut loads, mut verdicts) = (BTreeMap::<&Target, Load>::new(), Vec::new());
        for (name, flow) in flows {
            // The Fleet's own numbers count every front door, and this replica's rates only say how they divide.
            let Some((_, fleet)) = report(&(location.clone(), name.clone())) else { continue };
            let total: f64 = flow.fallbacks().map(|(_, rate)| rate).sum();
            for (target, rate) in flow.fallbacks().filter(|(_, rate)| *rate > total * LEAST_SHARE) {
                let Some(target) = target.filter(|target| report(target).is_some()) else {
                    let reason = format!("no other working cluster has a Fleet for the requests of {name}");
                    verdicts.push(Loss { absorbed: Absorbed::No, reason });
                    continue;
                };
                let load = loads.entry(target).or_default();
                load.in_use += f64::from(fleet.in_use) * rate / total;
                load.per_second += fleet.allocations_per_second * rate / total;
            }
        }
        for (target, load) in loads {
            verdicts.extend(report(target).map(|(cluster, fleet)| judge(&cluster, &fleet, load)));
        }
        losses.extend(
            verdicts.into_iter().max_by_key(|loss| loss.absorbed).map(|loss| (location.clone(), loss)),
        );
    }
    losses
}

fn judge(cluster: &str, fleet: &FleetReport, load: Load) -> Loss {
    let growth = fleet.growth.filter(|growth| growth.follows_arrivals && !growth.is_blocked());
    let load_in_lead_time =
        (load.per_second + fleet.allocations_per_second) * growth.unwrap_or_default().lead_time();
    let (needed, spare) =
        (erlang_servers(load_in_lead_time, TOLERATED_LOSS), fleet.ready.saturating_add(fleet.starting));
    let (whole, room) = ((load.in_use + needed).ceil(), growth.map_or(spare, |_| fleet.room()));
    let (absorbed, reason) = if whole > room.into() {
        (Absorbed::No, format!("has room for {room} more servers, and would need {whole}"))
    } else {
        let absorbed = if needed <= spare.into() { Absorbed::AtOnce } else { Absorbed::AfterGrowing };
        (absorbed, format!("has {spare} spare servers, and would need {}", needed.ceil()))
    };
    Loss { absorbed, reason: format!("{} in {cluster} {reason}", fleet.name) }
}

#[cfg(test)]
mod tests {
    use super::{super::attribution::tests::fleet, *};

    #[test]
    fn a_loss_is_absorbed_at_once_by_spare_servers_and_else_by_room_to_grow() {
        for (state, ready, in_use, expected) in [
            ('o', 5, 4.0, Absorbed::AtOnce),
            ('o', 2, 4.0, Absorbed::AfterGrowing),
            ('o', 5, 8.0, Absorbed::No),
            ('q', 2, 4.0, Absorbed::No),
            ('-', 2, 4.0, Absorbed::No),
            ('-', 20, 4.0, Absorbed::AtOnce),
        ] {
            let fleet = FleetReport { ready, ..FleetReport::clone(&fleet("arena", state)) };
            let loss = judge("eu", &fleet, Load { in_use, per_second: 0.1 });
            assert_eq!(loss.absorbed, expected, "{state}: {}", loss.reason);
        }
    }
}
