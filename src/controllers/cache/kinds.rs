//! How each kind is filed in a [`Store`](super::Store).

use kube::core::ObjectMeta;

use super::Record;
use crate::{
    cluster::ObjectKey,
    controllers::records::{Node, Pod, Server},
    resources::{Fleet, GameServerSet},
};

pub fn uid(metadata: &ObjectMeta) -> &str {
    metadata.uid.as_deref().unwrap_or_default()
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
            if self.state == earlier.state {
                self.entered = earlier.entered;
            }
        }
    }
}

impl Record for Pod {
    fn key(&self) -> ObjectKey {
        self.key.clone()
    }

    fn version(&self) -> &str {
        &self.version
    }
}

impl Record for Node {
    fn key(&self) -> ObjectKey {
        self.key.clone()
    }

    fn version(&self) -> &str {
        &self.version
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

impl Record for Fleet {
    fn key(&self) -> ObjectKey {
        ObjectKey::of(self)
    }

    fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}
