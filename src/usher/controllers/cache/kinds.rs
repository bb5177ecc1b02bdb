//! How each kind is keyed and indexed in the cache.

use k8s_openapi::api::core::v1 as core;
use serde::de::DeserializeOwned;
use usher_api::{Fleet, GameServer, GameServerSet};
use usher_kube::ObjectKey;

use super::{Record, Store, Stores};
use crate::controllers::records::{Node, Pod, Server};

/// A record that the cache holds, and the resource that it is read from.
pub trait Kind: Record + DeserializeOwned + Send + Sync + 'static {
    type Resource: kube::Resource<DynamicType = ()>;

    fn uid(&self) -> &str;

    fn store(stores: &mut Stores) -> &mut Store<Self>;
}

/// The name and UID of the Fleet that controls `set`.
pub fn fleet_of(set: &GameServerSet) -> Option<(ObjectKey, &str)> {
    let mut owners = set.metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true) && owner.kind == "Fleet")?;
    Some((ObjectKey::new(set.metadata.namespace.as_deref()?, &owner.name), &owner.uid))
}

impl Record for Server {
    fn key(&self) -> ObjectKey {
        self.key.clone()
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn owner(&self) -> Option<&str> {
        self.set.as_ref().map(|set| set.uid.as_str())
    }

    fn inherit(&mut self, earlier: &Self) {
        if self.uid == earlier.uid {
            self.first_seen = earlier.first_seen;
            self.started = earlier.started.or(self.started);
            self.displaced = earlier.displaced;
            if self.state == earlier.state {
                self.entered = earlier.entered;
                self.replacement.clone_from(&earlier.replacement);
            }
        }
    }
}

impl Kind for Server {
    type Resource = GameServer;

    fn uid(&self) -> &str {
        &self.uid
    }

    fn store(stores: &mut Stores) -> &mut Store<Self> {
        &mut stores.servers
    }
}

impl Record for Pod {
    fn key(&self) -> ObjectKey {
        self.key.clone()
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn inherit(&mut self, earlier: &Self) {
        if self.uid == earlier.uid && !earlier.node.is_empty() {
            self.seen_bound = earlier.seen_bound;
        }
    }
}

impl Kind for Pod {
    type Resource = core::Pod;

    fn uid(&self) -> &str {
        &self.uid
    }

    fn store(stores: &mut Stores) -> &mut Store<Self> {
        &mut stores.pods
    }
}

impl Record for Node {
    fn key(&self) -> ObjectKey {
        self.key.clone()
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn inherit(&mut self, earlier: &Self) {
        self.succeed(earlier);
    }
}

impl Kind for Node {
    type Resource = core::Node;

    fn uid(&self) -> &str {
        &self.uid
    }

    fn store(stores: &mut Stores) -> &mut Store<Self> {
        &mut stores.nodes
    }
}

impl Record for GameServerSet {
    fn key(&self) -> ObjectKey {
        ObjectKey::of(self)
    }

    fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }

    fn owner(&self) -> Option<&str> {
        fleet_of(self).map(|(_, uid)| uid)
    }
}

impl Kind for GameServerSet {
    type Resource = Self;

    fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    fn store(stores: &mut Stores) -> &mut Store<Self> {
        &mut stores.sets
    }
}

impl Record for Fleet {
    fn key(&self) -> ObjectKey {
        ObjectKey::of(self)
    }

    fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}

impl Kind for Fleet {
    type Resource = Self;

    fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    fn store(stores: &mut Stores) -> &mut Store<Self> {
        &mut stores.fleets
    }
}
