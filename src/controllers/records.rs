//! What the controllers remember of each GameServer, Pod and Node: only what their decisions read, taken
//! straight from the watch's JSON.

mod node;
mod pod;
mod server;

use std::collections::BTreeMap;

use jiff::Timestamp;
pub use node::Node;
pub use pod::{Exit, Phase, Pod};
use serde::{Deserialize, de::IgnoredAny};
pub use server::{FAILURE, Server};
use smol_str::SmolStr;

use crate::cluster::ObjectKey;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: SmolStr,
    name: SmolStr,
    uid: SmolStr,
    resource_version: SmolStr,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<IgnoredAny>,
    labels: Option<BTreeMap<SmolStr, SmolStr>>,
    annotations: Option<BTreeMap<SmolStr, SmolStr>>,
    finalizers: Option<Vec<SmolStr>>,
    owner_references: Option<Vec<Owner>>,
    managed_fields: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Owner {
    kind: SmolStr,
    controller: Option<bool>,
    pub name: SmolStr,
    pub uid: SmolStr,
}

impl Metadata {
    fn key(&self) -> ObjectKey {
        ObjectKey { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    fn label(&self, key: &str) -> Option<SmolStr> {
        self.labels.as_ref()?.get(key).cloned()
    }

    fn annotation(&self, key: &str) -> Option<SmolStr> {
        self.annotations.as_ref()?.get(key).cloned()
    }

    fn controller(&self, kind: &str) -> Option<Owner> {
        let mut owners = self.owner_references.iter().flatten();
        owners.find(|owner| owner.controller == Some(true) && owner.kind == kind).cloned()
    }
}
