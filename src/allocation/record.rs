//! The slim record of a GameServer: what selection and the reply need, read straight from the watch's JSON.

use std::sync::Arc;

use serde::{Deserialize, de::IgnoredAny};
use smol_str::SmolStr;

use super::{sharing::Recent, table::Table};
use crate::{
    cluster::ObjectKey,
    resources::{
        Counter, List, State, keys,
        receipt::{self, Ledger, Unreadable, Witness},
    },
};

/// A `resourceVersion`. Those of one kind are numbers that rise with every write.
pub type Version = u64;

#[derive(Clone, Debug)]
pub struct Server {
    pub identity: Arc<Identity>,
    pub version: Version,
    pub generation: i64,
    pub state: State,
    pub deleting: bool,
    pub labels: Arc<Table<SmolStr>>,
    /// Without the receipts.
    pub annotations: Arc<Table<SmolStr>>,
    pub free_players: Option<i64>,
    pub counters: Table<Counter>,
    pub lists: Table<List>,
    pub receipts: Receipts,
}

/// What no allocation changes, and so is shared between a record and the drafts made from it.
#[derive(Debug)]
pub struct Identity {
    pub key: ObjectKey,
    pub uid: Box<str>,
    pub host: Arc<Host>,
    /// The addresses that follow the host's.
    pub pod_addresses: Box<[NodeAddress]>,
    pub ports: Arc<Box<[Port]>>,
}

/// What the servers of one node have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Host {
    pub node: SmolStr,
    pub address: SmolStr,
    pub addresses: Box<[NodeAddress]>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeAddress {
    pub r#type: SmolStr,
    pub address: SmolStr,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Port {
    pub name: SmolStr,
    pub port: i32,
}

#[derive(Clone, Debug)]
pub enum Receipts {
    None,
    Some(Arc<Ledger>),
    Unreadable(Arc<Unreadable>),
}

impl Server {
    pub fn key(&self) -> &ObjectKey {
        &self.identity.key
    }

    pub fn last_allocated(&self) -> &str {
        self.annotations.get(keys::LAST_ALLOCATED).map_or("", SmolStr::as_str)
    }

    pub fn ledger(&self) -> Option<&Arc<Ledger>> {
        match &self.receipts {
            Receipts::Some(ledger) => Some(ledger),
            Receipts::None | Receipts::Unreadable(_) => None,
        }
    }

    pub fn ledger_mut(&mut self) -> Option<&mut Ledger> {
        match &mut self.receipts {
            Receipts::Some(ledger) => Some(Arc::make_mut(ledger)),
            Receipts::None | Receipts::Unreadable(_) => None,
        }
    }

    pub fn witness(&self) -> Witness<'_> {
        let Self { generation, state, deleting, .. } = *self;
        Witness { generation, last_allocated: self.last_allocated(), state, deleting }
    }
}

/// A [`Server`] as a watch delivers it: already behind its `Arc`, so that a long list is not copied again.
#[derive(Deserialize)]
#[serde(try_from = "Object")]
pub struct Watched(pub Arc<Server>);

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: SmolStr,
    name: SmolStr,
    uid: Box<str>,
    resource_version: SmolStr,
    generation: i64,
    deletion_timestamp: Option<IgnoredAny>,
    labels: Table<SmolStr>,
    annotations: Table<SmolStr>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    state: Option<State>,
    node_name: Option<SmolStr>,
    address: Option<SmolStr>,
    addresses: Option<Vec<NodeAddress>>,
    ports: Option<Box<[Port]>>,
    players: Option<Players>,
    counters: Table<Counter>,
    lists: Table<List>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Players {
    count: i64,
    capacity: i64,
}

// Records are made by serde, which can be handed no context, so these are process-wide.
static TABLES: Recent<Table<SmolStr>> = Recent::new();
static HOSTS: Recent<Host> = Recent::new();
static PORTS: Recent<Box<[Port]>> = Recent::new();

/// A large table is most likely one match's own, and should not outlive its server.
fn shared_if_small(table: Table<SmolStr>) -> Arc<Table<SmolStr>> {
    let size: usize = table.iter().map(|(key, value)| key.len() + value.len()).sum();
    if size <= 512 { TABLES.share(table) } else { Arc::new(table) }
}

impl TryFrom<Object> for Watched {
    type Error = &'static str;

    fn try_from(Object { mut metadata, status }: Object) -> Result<Self, Self::Error> {
        let status = status.unwrap_or_default();
        let stored_receipts = metadata.annotations.remove(receipt::ANNOTATION);
        let mut addresses = status.addresses.unwrap_or_default();
        let pod_addresses = addresses.split_off(addresses.iter().take_while(|a| a.r#type != "PodIP").count());
        let (node, address) = (status.node_name.unwrap_or_default(), status.address.unwrap_or_default());
        let mut server = Server {
            identity: Arc::new(Identity {
                key: ObjectKey { namespace: metadata.namespace, name: metadata.name },
                uid: metadata.uid,
                host: HOSTS.share(Host { node, address, addresses: addresses.into() }),
                pod_addresses: pod_addresses.into(),
                ports: PORTS.share(status.ports.unwrap_or_default()),
            }),
            version: metadata.resource_version.parse().map_err(|_| "its resourceVersion is not a number")?,
            generation: metadata.generation,
            state: status.state.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            labels: shared_if_small(metadata.labels),
            annotations: shared_if_small(metadata.annotations),
            free_players: status.players.map(|players| players.capacity.saturating_sub(players.count)),
            counters: status.counters,
            lists: status.lists,
            receipts: Receipts::None,
        };
        if let Some(annotation) = stored_receipts {
            server.receipts = match Ledger::read(&annotation, server.witness()) {
                Ok(ledger) => Receipts::Some(Arc::new(ledger)),
                Err(unreadable) => Receipts::Unreadable(Arc::new(unreadable)),
            };
        }
        Ok(Self(Arc::new(server)))
    }
}
