//! Between the messages of `usher.v1.Capacity` and the types of demand.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use smol_str::SmolStr;
use usher_api::{
    Counter, FleetProblem, ProblemKind,
    demand::{Announcement, Arrivals, Demand, FleetReport, Growth, NewServer, Obstacle},
};

use super::{allocation::map_values, pb::usher as pb};

/// It leaves out the new server if that is as in the report which the follower has, `known`.
pub fn write_fleet(fleet: &FleetReport, known: Option<&FleetReport>) -> pb::FleetReport {
    let FleetReport {
        name, replicas, ready, starting, in_use, allocations_per_second, growth, server, ..
    } = fleet;
    let write_growth = |Growth { max_replicas, start_up_ms, follows_arrivals, is_measuring, obstacle }| {
        let obstacle = obstacle.map_or("", Into::into).to_owned();
        pb::Growth { max_replicas, start_up_ms, follows_arrivals, is_measuring, obstacle }
    };
    let rooms = |all: &[(SmolStr, Counter)]| {
        let room = |&(ref name, Counter { count, capacity }): &(SmolStr, _)| {
            (name.to_string(), pb::Room { count, capacity })
        };
        all.iter().map(room).collect()
    };
    pb::FleetReport {
        name: name.to_string(),
        replicas: *replicas,
        ready: *ready,
        starting: *starting,
        in_use: *in_use,
        allocations_per_second: *allocations_per_second,
        growth: growth.map(write_growth),
        problems: fleet.problems.iter().map(write_problem).collect(),
        down_since: fleet.down_since.map(Timestamp::as_second),
        server: known.is_none_or(|known| known.server != *server).then(|| pb::NewServer {
            labels: server.labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
            counters: rooms(&server.counters),
            lists: rooms(&server.lists),
            free_players: server.free_players,
        }),
    }
}

fn write_problem(FleetProblem { kind, reason }: &FleetProblem) -> pb::FleetProblem {
    pb::FleetProblem { kind: kind.to_string(), reason: reason.clone() }
}

fn read_problem(pb::FleetProblem { kind, reason }: pb::FleetProblem) -> FleetProblem {
    FleetProblem { kind: kind.parse().unwrap_or(ProblemKind::Unknown), reason }
}

/// None if neither it nor `known` says what a new server is like.
pub fn read_fleet(fleet: pb::FleetReport, known: Option<&FleetReport>) -> Option<FleetReport> {
    let pb::FleetReport {
        name,
        replicas,
        ready,
        starting,
        in_use,
        allocations_per_second,
        growth,
        server,
        ..
    } = fleet;
    let read_growth = |pb::Growth { max_replicas, start_up_ms, follows_arrivals, is_measuring, obstacle }| {
        let obstacle = (!obstacle.is_empty()).then(|| obstacle.parse().unwrap_or(Obstacle::Unknown));
        Growth { max_replicas, start_up_ms, follows_arrivals, is_measuring, obstacle }
    };
    let rooms = |all: BTreeMap<String, pb::Room>| {
        all.into_iter().map(|(name, pb::Room { count, capacity })| (name.into(), Counter { count, capacity }))
    };
    let server = server.map(|pb::NewServer { labels, counters, lists, free_players }| NewServer {
        labels: labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
        counters: rooms(counters).collect(),
        lists: rooms(lists).collect(),
        free_players,
    });
    let server = server.map(Arc::new).or_else(|| Some(known?.server.clone()))?;
    let (name, growth) = (name.into(), growth.map(read_growth));
    let problems = FleetProblem::bounded(fleet.problems.into_iter().map(read_problem));
    let down_since = fleet.down_since.and_then(|second| Timestamp::from_second(second).ok());
    Some(FleetReport {
        name,
        replicas,
        ready,
        starting,
        in_use,
        allocations_per_second,
        growth,
        server,
        problems,
        down_since,
    })
}

/// The two types have the same fields.
macro_rules! convert_arrivals {
    ($from:expr => $($to:ident)::+) => {{
        let from = $from;
        $($to)::+ {
            rate: from.rate,
            variance: from.variance,
            trend: from.trend,
            served: from.served,
            missed: from.missed,
            served_anywhere: from.served_anywhere,
            share: from.share,
            is_exclusive: from.is_exclusive,
            was_refused: from.was_refused,
            quiet: from.quiet,
            failover: from.failover,
        }
    }};
}

pub fn write_announcement(namespace: String, source: String, all: Announcement) -> pb::AnnounceRequest {
    let fleets = map_values(all.waiting, |Demand { servers, counters, lists }| pb::Demand {
        servers,
        counters,
        lists,
    });
    let arrivals = map_values(all.arrivals, |arrivals| convert_arrivals!(arrivals => pb::Arrivals));
    pb::AnnounceRequest { namespace, source, fleets, arrivals }
}

pub fn read_announcement(request: pb::AnnounceRequest) -> Announcement {
    let demand = |pb::Demand { servers, counters, lists }| Demand { servers, counters, lists };
    Announcement {
        waiting: map_values(request.fleets, demand),
        arrivals: map_values(request.arrivals, |arrivals| convert_arrivals!(arrivals => Arrivals)),
    }
}
