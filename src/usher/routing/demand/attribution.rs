//! Which Fleet, in which cluster, a request counts for.

use std::sync::Arc;

use usher_allocation::{Request, Selector};
use usher_api::{
    demand::{FleetReport, Obstacle},
    keys,
};

use crate::routing::{
    Routed,
    report::Fleets,
    table::{Location, Route},
};

/// Clusters that are further down a plan than this, beyond the one where a request counts, learn nothing of it.
const LOOK_AHEAD: usize = 4;

/// The Fleet that a request would grow in one cluster of its plan.
pub struct Candidate {
    pub location: Location,
    pub cluster: Arc<str>,
    pub fleet: Arc<FleetReport>,
    /// Whether this cluster gave the request its server.
    pub has_served: bool,
    /// Whether the request counts as demand here.
    pub is_counted: bool,
}

impl Candidate {
    /// One for each working cluster of `plan` in which a new server could match, in order.
    pub fn along(plan: &[Arc<Route>], request: &Request, served: Option<&Routed>) -> Vec<Self> {
        let of_route = |route: &Arc<Route>| {
            let served = served.filter(|routed| routed.came_by(route));
            let fleets = route.fleets().filter(|all| !all.is_empty())?;
            let given = served.and_then(|routed| routed.allocation.metadata.labels.get(keys::FLEET));
            let fleet =
                fleet_for(request, &fleets, given.map(String::as_str), FleetReport::can_grow)?.clone();
            let (location, cluster) = (route.location(), route.policy.cluster.clone());
            let candidate =
                Self { location, cluster, fleet, has_served: served.is_some(), is_counted: false };
            (served.is_some() || route.failure().is_none()).then_some(candidate)
        };
        attribute(plan.iter().filter_map(of_route))
    }
}

/// Marks the first that served the request or can grow. One whose Pods are Pending keeps its demand, and the next is
/// marked too. If none can grow, the demand stays with the first.
fn attribute(mut candidates: impl Iterator<Item = Candidate>) -> Vec<Candidate> {
    let mut marked = Vec::new();
    while let Some(candidate) = candidates.next() {
        let is_counted = candidate.has_served || candidate.fleet.can_grow();
        let is_last = candidate.has_served || (is_counted && !is_pending(&candidate.fleet));
        marked.push(Candidate { is_counted, ..candidate });
        if is_last {
            marked.extend(candidates.take(LOOK_AHEAD));
            return marked;
        }
    }
    if !marked.iter().any(|candidate| candidate.is_counted)
        && let Some(first) = marked.first_mut()
    {
        first.is_counted = true;
    }
    marked
}

pub fn is_pending(fleet: &FleetReport) -> bool {
    fleet.growth.is_some_and(|growth| growth.obstacle == Some(Obstacle::Pending))
}

/// By the first selector that a new server could match, and that leads to a Fleet which has `served` the request or
/// `has_room`. Failing that, the first Fleet that matches at all.
pub fn fleet_for<'a>(
    request: &Request,
    fleets: &'a Fleets,
    served: Option<&str>,
    has_room: impl Fn(&FleetReport) -> bool,
) -> Option<&'a Arc<FleetReport>> {
    let mut first = None;
    for selector in &request.selectors {
        let given =
            served.and_then(|name| fleets.get(name)).filter(|fleet| selector.could_match(&fleet.server));
        if given.is_some() {
            return given;
        }
        for fleet in matching(selector, fleets) {
            if has_room(fleet) {
                return Some(fleet);
            }
            first = first.or(Some(fleet));
        }
    }
    first
}

fn matching<'a>(selector: &Selector, fleets: &'a Fleets) -> impl Iterator<Item = &'a Arc<FleetReport>> {
    use std::ops::Bound::{Included, Unbounded};
    let name = selector.match_labels.get(keys::FLEET).map_or(Unbounded, |name| Included(name.as_str()));
    let named = fleets.range::<str, _>((name, name)).map(|(_, fleet)| fleet);
    named.filter(|fleet| selector.could_match(&fleet.server))
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;
    use usher_api::demand::{Growth, NewServer};

    use super::*;

    /// It is open, at its maximum, pending, over quota, or has no autoscaler. There is room for ten.
    pub fn fleet(name: &str, state: char) -> Arc<FleetReport> {
        let obstacle =
            [('p', Obstacle::Pending), ('q', Obstacle::Quota)].into_iter().find(|it| it.0 == state);
        let (max_replicas, obstacle) = (if state == 'm' { 5 } else { 15 }, obstacle.map(|it| it.1));
        let growth = Growth { max_replicas, follows_arrivals: true, obstacle, ..Growth::default() };
        let labels = vec![(keys::FLEET.into(), name.into()), ("mode".into(), name[..1].into())];
        let server = Arc::new(NewServer { labels, ..NewServer::default() });
        let growth = (state != '-').then_some(growth);
        Arc::new(FleetReport {
            name: name.into(),
            replicas: 5,
            in_use: 5,
            growth,
            server,
            ..Default::default()
        })
    }

    #[test]
    fn a_request_counts_in_the_first_cluster_that_served_it_or_can_grow() {
        // A capital served it.
        for (plan, expected) in [
            ("oo", "x."),
            ("oO", "x."),
            ("Mo", "x."),
            ("mo", ".x"),
            ("q-oo", "..x."),
            ("mMo", ".x."),
            ("poo", "xx."),
            ("Po", "x."),
            ("mp", ".x"),
            ("mq-", "x.."),
        ] {
            let candidates = plan.chars().map(|state| Candidate {
                location: Location::Local("".into()),
                cluster: "".into(),
                fleet: fleet("arena", state.to_ascii_lowercase()),
                has_served: state.is_uppercase(),
                is_counted: false,
            });
            let marks = attribute(candidates).into_iter().map(|it| if it.is_counted { 'x' } else { '.' });
            assert_eq!(marks.collect::<String>(), expected, "{plan}");
        }
    }

    #[test]
    fn it_counts_for_one_fleet_by_what_its_selectors_would_match() {
        let all = [("a1", 'm'), ("a2", 'o'), ("a3", 'o'), ("b1", 'o'), ("c1", 'm')];
        let fleets: Fleets = Arc::new(all.map(|(name, state)| (name.into(), fleet(name, state))).into());
        let mode = |mode: &str| json!({"matchLabels": {"mode": mode}});
        for (selectors, served, expected) in [
            (json!([mode("a")]), None, Some("a2")),
            (json!([mode("a")]), Some("a3"), Some("a3")),
            (json!([mode("a"), mode("b")]), Some("b1"), Some("a2")),
            (json!([mode("c"), mode("b")]), None, Some("b1")),
            (json!([mode("z"), mode("c")]), None, Some("c1")),
            (json!([{"matchLabels": {keys::FLEET: "a3"}}]), None, Some("a3")),
            (json!([{"gameServerState": "Allocated"}, mode("b")]), Some("a1"), Some("b1")),
            (json!([mode("z"), {"gameServerState": "Allocated"}]), None, None),
        ] {
            let request = serde_json::from_value(json!({"selectors": selectors})).unwrap();
            let found = fleet_for(&request, &fleets, served, FleetReport::can_grow);
            assert_eq!(found.map(|fleet| fleet.name.as_str()), expected, "{selectors}");
        }
    }
}
