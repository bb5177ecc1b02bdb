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
        let address = |(kind, address): (&str, &str)| Address { kind: kind.into(), address: address.into() };
        let ports = identity.ports.iter().map(|p| StatusPort { name: p.name.to_string(), port: p.port });
        let annotations = server.annotations.iter().map(|(key, value)| (key.into(), value.into()));
        Self {
            name: identity.key.name.to_string(),
            address: identity.host.address.to_string(),
            addresses: identity.addresses().map(address).collect(),
            ports: ports.collect(),
            node_name: identity.host.node.to_string(),
            metadata: Metadata {
                labels: map(&server.labels, SmolStr::to_string),
                annotations: annotations.collect(),
            },
            counters: map(&server.counters, Counter::clone),
            lists: map(&server.lists, List::clone),
        }
    }
}
