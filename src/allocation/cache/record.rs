//! The slim record of a GameServer: what selection and the reply need, read straight from the watch's JSON.

use std::sync::Arc;

use serde::{
    Deserialize, Deserializer,
    de::{Error as _, IgnoredAny},
};
use smol_str::{SmolStr, SmolStrBuilder};
use usher_api::{
    Counter, List, PlayerTotals, State, keys,
    receipt::{self, Fingerprint, Ledger, Unreadable},
};
use usher_kube::{Metadata, ObjectKey};

use super::{
    annotations::{Annotations, Text},
    intern::Recent,
    table::Table,
};

/// A `resourceVersion`. Those of one kind are numbers that rise with every write.
pub type Version = u64;

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub identity: Arc<Identity>,
    pub version: Version,
    pub generation: i64,
    pub state: State,
    pub deleting: bool,
    /// It has [`keys::POD_TERMINATING`].
    pub pod_terminating: bool,
    /// It is a set's, and has `managedFields` that no server-side apply relies on.
    pub has_idle_managers: bool,
    pub labels: Arc<Table<SmolStr>>,
    /// Without the receipts.
    pub annotations: Annotations,
    pub free_players: Option<i64>,
    pub counters: Table<Counter>,
    pub lists: Table<List>,
    pub receipts: Result<Option<Arc<Ledger>>, Arc<Unreadable>>,
}

/// What no allocation changes, and so is shared between a record and the patches made from it.
#[derive(Debug, PartialEq)]
pub struct Identity {
    pub key: ObjectKey,
    pub uid: Box<str>,
    pub host: Arc<Host>,
    /// The Pod's addresses, which follow the host's, each with a blank after it. One IPv4 address needs no allocation.
    pod_addresses: SmolStr,
    pub ports: Arc<Box<[Port]>>,
}

const POD_IP: &str = "PodIP";

impl Identity {
    /// The type and value of each address, in their stored order.
    pub fn addresses(&self) -> impl Iterator<Item = (&str, &str)> {
        let of_host = self.host.addresses.iter().map(|a| (a.r#type.as_str(), a.address.as_str()));
        of_host.chain(self.pod_addresses.split_terminator(' ').map(|address| (POD_IP, address)))
    }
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

impl Server {
    pub fn key(&self) -> &ObjectKey {
        &self.identity.key
    }

    pub fn last_allocated(&self) -> &str {
        self.annotations.get(keys::LAST_ALLOCATED).unwrap_or_default()
    }

    /// Whether no selector or ranking can tell the two states of one server apart.
    pub fn ranks_like(&self, other: &Self) -> bool {
        (self.state, self.deleting, self.free_players) == (other.state, other.deleting, other.free_players)
            && self.pod_terminating == other.pod_terminating
            && self.identity.host.node == other.identity.host.node
            && self.labels == other.labels
            && self.counters == other.counters
            && self.lists == other.lists
    }

    pub fn ledger(&self) -> Option<&Arc<Ledger>> {
        self.receipts.as_ref().ok()?.as_ref()
    }

    pub fn receipt_held_by(&self, attempt: receipt::Digest) -> Option<&receipt::Receipt> {
        self.ledger()?.receipts.iter().find(|receipt| receipt.holders.contains(&attempt))
    }

    pub fn ledger_mut(&mut self) -> Option<&mut Ledger> {
        self.receipts.as_mut().ok()?.as_mut().map(Arc::make_mut)
    }

    pub fn fingerprint(&self) -> Fingerprint<'_> {
        let Self { generation, state, deleting, .. } = *self;
        Fingerprint { generation, last_allocated: self.last_allocated(), state, deleting }
    }
}

/// A [`Server`] as a watch delivers it: already behind its `Arc`, so that a long list is not copied again.
pub struct Watched(pub Arc<Server>);

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    metadata: Metadata<Table<SmolStr>, Table<Text<'a>>, IgnoredAny, IgnoredAny, IgnoredAny, Vec<Manager>>,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Manager {
    #[serde(default)]
    operation: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    state: Option<State>,
    node_name: Option<SmolStr>,
    address: Option<SmolStr>,
    addresses: Option<Vec<NodeAddress>>,
    ports: Option<Box<[Port]>>,
    players: Option<PlayerTotals>,
    counters: Table<Counter>,
    lists: Table<List>,
}

// Records are made by serde, which can be handed no context, so these are process-wide.
static LABELS: Recent<Table<SmolStr>> = Recent::new();
static HOSTS: Recent<Host> = Recent::new();
static PORTS: Recent<Box<[Port]>> = Recent::new();

/// A large table is most likely one match's own, and should not outlive its server.
fn shared_if_small(table: Table<SmolStr>) -> Arc<Table<SmolStr>> {
    let size: usize = table.iter().map(|(key, value)| key.len() + value.len()).sum();
    if size <= 512 { LABELS.share(table) } else { Arc::new(table) }
}

/// Takes the Pod's addresses off the end, which leaves what the node's other servers have too.
fn take_pod_addresses(addresses: &mut Vec<NodeAddress>) -> SmolStr {
    let of_pod =
        addresses.iter().rev().take_while(|a| a.r#type == POD_IP && !a.address.contains(' ')).count();
    let mut joined = SmolStrBuilder::new();
    for NodeAddress { address, .. } in addresses.drain(addresses.len() - of_pod..) {
        joined.push_str(&address);
        joined.push(' ');
    }
    joined.finish()
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Object { metadata, status } = Object::deserialize(input)?;
        let version = metadata.resource_version.parse();
        let status = status.unwrap_or_default();
        let mut annotations = metadata.annotations.unwrap_or_default();
        let stored_receipts = annotations.remove(receipt::ANNOTATION);
        let mut addresses = status.addresses.unwrap_or_default();
        let pod_addresses = take_pod_addresses(&mut addresses);
        let (node, address) = (status.node_name.unwrap_or_default(), status.address.unwrap_or_default());
        let labels = metadata.labels.unwrap_or_default();
        let is_idle = |managers: Vec<Manager>| managers.iter().all(|manager| manager.operation == "Update");
        let mut server = Server {
            identity: Arc::new(Identity {
                key: ObjectKey { namespace: metadata.namespace, name: metadata.name },
                uid: metadata.uid.as_str().into(),
                host: HOSTS.share(Host { node, address, addresses: addresses.into() }),
                pod_addresses,
                ports: PORTS.share(status.ports.unwrap_or_default()),
            }),
            version: version.map_err(|_| D::Error::custom("its resourceVersion is not a number"))?,
            generation: metadata.generation,
            state: status.state.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            pod_terminating: annotations.get(keys::POD_TERMINATING).is_some(),
            has_idle_managers: metadata.managed_fields.is_some_and(is_idle)
                && labels.get(keys::GAME_SERVER_SET).is_some(),
            labels: shared_if_small(labels),
            annotations: Annotations::pack(annotations, |text| &text.0),
            free_players: status.players.map(|players| players.capacity.saturating_sub(players.count)),
            counters: status.counters,
            lists: status.lists,
            receipts: Ok(None),
        };
        if let Some(annotation) = stored_receipts {
            let ledger = Ledger::read(&annotation.0, server.fingerprint());
            server.receipts = ledger.map(|ledger| Some(Arc::new(ledger))).map_err(Arc::new);
        }
        Ok(Self(Arc::new(server)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::bench::read;

    #[test]
    fn addresses_come_back_as_they_were_stored() {
        for stored in [
            &[][..],
            &[("ExternalIP", "203.0.113.7"), ("PodIP", "10.0.0.2"), ("PodIP", "2001:db8:1234:5678::2")],
            &[("PodIP", "10.0.0.2"), ("Hostname", "node")],
            &[("PodIP", "not one"), ("PodIP", ""), ("PodIP", "")],
        ] {
            let addresses: Vec<_> =
                stored.iter().map(|(kind, address)| json!({ "type": kind, "address": address })).collect();
            let server =
                read(json!({ "metadata": { "resourceVersion": "1" }, "status": { "addresses": addresses } }));
            assert_eq!(server.identity.addresses().collect::<Vec<_>>(), stored);
        }
    }
}
