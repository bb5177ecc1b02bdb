//! How an allocation ends.

use std::{collections::BTreeMap, time::Duration};

use smol_str::SmolStr;

use super::{Metadata, describe_violations, record::Server, table::Table};
use crate::resources::{Address, Counter, List, StatusPort, Violation};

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

/// Why there is no allocation, sorted by what the caller can do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request breaks these rules.
    #[error("{}", describe_violations("", .0))]
    Invalid(Vec<Violation>),
    /// The cluster is healthy, and no server matches.
    #[error("there is no available GameServer to allocate")]
    Full,
    /// Servers match only on nodes that look dead. It goes only to a gateway that has other clusters to try.
    #[doc(hidden)]
    #[error("most of its nodes look dead, and no server matches on the others")]
    OnlySuspect,
    /// The cluster cannot be used just now. Nothing was written.
    #[error("{0}")]
    Unavailable(String),
    /// The API server has asked for a pause of this length. Nothing was written.
    #[error("the API server is overloaded, and has asked for a pause of {} ms", .0.as_millis())]
    Throttled(Duration),
    /// Servers match, but this request cannot be stored on any of them. Nothing was written.
    #[error("{0}")]
    Unwritable(String),
    /// A write may have been stored. If it shows, it is taken back.
    #[error("{0}")]
    Unconfirmed(String),
    /// The key belongs to a different request.
    #[error("idempotency-key was already used with a different request")]
    KeyReused,
    /// The key's match is over.
    #[error("idempotency-key belongs to an allocation that has ended")]
    KeyEnded,
    /// The key was sent twice at once, and which came first is not known. Send it again.
    #[error("idempotency-key is in use by a concurrent request; try again")]
    KeyContended,
}
