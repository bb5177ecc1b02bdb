//! A remote's report, whose numbers may be anything.

use prost::Message as _;
use usher_api::demand::{Demand, erlang_servers};

use super::Report;
use crate::wire::pb::usher as pb;

pub fn snapshot() -> Vec<u8> {
    let counters = [("rooms".to_owned(), pb::Room { count: 1, capacity: 9 })].into();
    let fleet = pb::FleetReport {
        name: "arena".into(),
        in_use: 3,
        allocations_per_second: 0.5,
        growth: Some(pb::Growth { max_replicas: 9, start_up_ms: Some(900), ..pb::Growth::default() }),
        server: Some(pb::NewServer { counters, ..pb::NewServer::default() }),
        ..pb::FleetReport::default()
    };
    let (fleets_update, fleets) = (pb::Update::Snapshot.into(), vec![fleet]);
    pb::ClusterReport { fleets_update, fleets, ..pb::ClusterReport::default() }.encode_to_vec()
}

pub fn apply(input: &[u8]) -> bool {
    let Ok(message) = pb::ClusterReport::decode(input) else { return false };
    let report = Report::default();
    report.apply(message, 8);
    let demand = Demand { counters: [("rooms".into(), 2)].into(), ..Demand::default() };
    let Some(fleets) = report.fleets() else { return false };
    for fleet in fleets.values() {
        let load = fleet.allocations_per_second * fleet.growth.unwrap_or_default().lead_time();
        assert!(fleet.room() >= 0 && fleet.server.holds(&demand) >= 1);
        assert!(erlang_servers(load, 0.02).is_finite());
    }
    !fleets.is_empty()
}
