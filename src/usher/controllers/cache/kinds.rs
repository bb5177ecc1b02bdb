//! How each kind is keyed and indexed in the cache.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde::de::DeserializeOwned;
use usher_api::{Fleet, FleetAutoscaler, GameServer, GameServerSet};
use usher_kube::ObjectKey;

use super::{Object, Record, Store, Stores};
use crate::controllers::records::{Node, Pod, Server};

/// A record that the cache holds, and the resource that it is read from.
pub trait Kind: Record + DeserializeOwned + Send + Sync + 'static {
    type Resource: kube::Resource<DynamicType = ()>;

    fn store(stores: &mut Stores) -> &mut Store<Self>;
}

macro_rules! kinds {
    ($($store:ident: $record:ty => $resource:ty),+ $(,)?) => {$(
        impl Kind for $record {
            type Resource = $resource;

            fn store(stores: &mut Stores) -> &mut Store<Self> {
                &mut stores.$store
            }
        }
    )+};
}

kinds! {
    servers: Server => GameServer,
    pods: Pod => core::Pod,
    nodes: Node => core::Node,
    sets: GameServerSet => GameServerSet,
    fleets: Fleet => Fleet,
}

impl<K: kube::Resource> Object for K {
    fn key(&self) -> ObjectKey {
        ObjectKey::of(self)
    }

    fn uid(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    fn version(&self) -> &str {
        self.meta().resource_version.as_deref().unwrap_or_default()
    }
}

/// For the records that keep these as fields, in place of an `ObjectMeta`.
macro_rules! objects {
    ($($record:ty),+) => {$(
        impl Object for $record {
            fn key(&self) -> ObjectKey {
                self.key.clone()
            }

            fn uid(&self) -> &str {
                &self.uid
            }

            fn version(&self) -> &str {
                &self.version
            }
        }
    )+};
}

objects!(Server, Pod, Node);

impl Record for Server {
    fn owner(&self) -> Option<&str> {
        self.set.as_ref().map(|set| set.uid.as_str())
    }

    fn inherit(&mut self, earlier: &Self) {
        if self.uid == earlier.uid {
            self.first_seen = earlier.first_seen;
            self.started = earlier.started.or(self.started);
            self.displaced = earlier.displaced;
            self.emptied = match (earlier.is_in_play(), earlier.is_empty) {
                (false, _) => Timestamp::MIN,
                (true, false) => self.entered,
                (true, true) => earlier.emptied,
            };
            if self.state == earlier.state {
                self.entered = earlier.entered;
                self.replacement.clone_from(&earlier.replacement);
            }
        }
    }
}

impl Record for Pod {
    fn inherit(&mut self, earlier: &Self) {
        if self.uid == earlier.uid && !earlier.node.is_empty() {
            self.seen_bound = earlier.seen_bound;
        }
    }
}

impl Record for Node {
    fn inherit(&mut self, earlier: &Self) {
        self.succeed(earlier);
    }
}

impl Record for GameServerSet {
    fn owner(&self) -> Option<&str> {
        fleet_of(self).map(|(_, uid)| uid)
    }
}

impl Record for Fleet {}

impl Record for FleetAutoscaler {
    fn owner(&self) -> Option<&str> {
        Some(&self.spec.fleet_name)
    }
}

/// The name and UID of the Fleet that controls `set`.
pub fn fleet_of(set: &GameServerSet) -> Option<(ObjectKey, &str)> {
    let mut owners = set.metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true) && owner.kind == "Fleet")?;
    Some((ObjectKey::new(set.metadata.namespace.as_deref()?, &owner.name), &owner.uid))
}
