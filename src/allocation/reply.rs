//! The server that a request is answered with.

use std::collections::BTreeMap;

use smol_str::SmolStr;
use usher_api::{Address, Counter, List, StatusPort};

use super::{
    Metadata,
    cache::{Server, Table},
};

/// A server that Kubernetes has stored as allocated, as that write left it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocation {
    /// The GameServer's name.
    pub name: String,
    /// Where players connect.
    pub address: String,
    /// Every address of its node and Pod.
    pub addresses: Vec<Address>,
    /// Its ports, in the order of its spec.
    pub ports: Vec<StatusPort>,
    /// The node that it runs on.
    pub node_name: String,
    /// All of its labels and annotations, but for usher's receipts.
    pub metadata: Metadata,
    /// All of its counters.
    pub counters: BTreeMap<String, Counter>,
    /// All of its lists.
    pub lists: BTreeMap<String, List>,
}

impl Allocation {
    pub(super) fn of(server: &Server) -> Self {
        fn map<V, W>(table: &Table<V>, convert: impl Fn(&V) -> W) -> BTreeMap<String, W> {
            table.iter().map(|(key, value)| (key.to_owned(), convert(value))).collect()
        }
        let identity = &server.identity;
        Self {
            name: identity.key.name.to_string(),
            address: identity.host.address.to_string(),
            addresses: identity
                .addresses()
                .map(|(kind, address)| Address { kind: kind.to_owned(), address: address.to_owned() })
                .collect(),
            ports: identity
                .ports
                .iter()
                .map(|p| StatusPort { name: p.name.to_string(), port: p.port })
                .collect(),
            node_name: identity.host.node.to_string(),
            metadata: Metadata {
                labels: map(&server.labels, SmolStr::to_string),
                annotations: server
                    .annotations
                    .iter()
                    .map(|(key, value)| (key.into(), value.into()))
                    .collect(),
            },
            counters: map(&server.counters, Counter::clone),
            lists: map(&server.lists, List::clone),
        }
    }
}
