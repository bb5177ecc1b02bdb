//! `AllocationResponse`.

use usher_allocation::{Address, Allocation, Counter, List, Metadata, StatusPort};

use super::request::map_values;
use crate::wire::pb::allocation::{
    AllocationResponse,
    allocation_response::{
        CounterStatus, GameServerMetadata, GameServerStatusAddress, GameServerStatusPort, ListStatus,
    },
};

pub fn write_response(allocation: Allocation, source: String) -> AllocationResponse {
    let Metadata { labels, annotations } = allocation.metadata;
    let addresses = allocation.addresses.into_iter();
    AllocationResponse {
        game_server_name: allocation.name,
        ports: allocation
            .ports
            .into_iter()
            .map(|StatusPort { name, port }| GameServerStatusPort { name, port })
            .collect(),
        address: allocation.address,
        addresses: addresses
            .map(|Address { kind, address }| GameServerStatusAddress { r#type: kind, address })
            .collect(),
        node_name: allocation.node_name,
        source,
        // Every allocation leaves an annotation, so there is none only when an old remote did not send any.
        metadata: (!(labels.is_empty() && annotations.is_empty()))
            .then_some(GameServerMetadata { labels, annotations }),
        counters: map_values(allocation.counters, |Counter { count, capacity }| CounterStatus {
            count: Some(count),
            capacity: Some(capacity),
        }),
        lists: map_values(allocation.lists, |List { values, capacity }| ListStatus {
            values,
            capacity: Some(capacity),
        }),
    }
}

pub fn read_response(response: AllocationResponse) -> Allocation {
    let GameServerMetadata { labels, annotations } = response.metadata.unwrap_or_default();
    let mut allocation = Allocation::default();
    (allocation.name, allocation.address) = (response.game_server_name, response.address);
    allocation.addresses =
        response.addresses.into_iter().map(|a| Address { kind: a.r#type, address: a.address }).collect();
    allocation.ports =
        response.ports.into_iter().map(|p| StatusPort { name: p.name, port: p.port }).collect();
    allocation.node_name = response.node_name;
    allocation.metadata = Metadata { labels, annotations };
    allocation.counters = map_values(response.counters, |counter| Counter {
        count: counter.count.unwrap_or(0),
        capacity: counter.capacity.unwrap_or(0),
    });
    allocation.lists =
        map_values(response.lists, |list| List { values: list.values, capacity: list.capacity.unwrap_or(0) });
    allocation
}
