//! What the controllers remember of each GameServer, Pod and Node: only what their decisions read, taken
//! straight from the watch's JSON.

mod node;
mod pod;
mod server;

use std::collections::BTreeMap;

use jiff::Timestamp;
pub use node::Node;
pub use pod::{Exit, Phase, Pod};
use serde::Deserialize;
pub use server::{FAILURE, Server};
use smol_str::SmolStr;

use crate::cluster;

type Texts = BTreeMap<SmolStr, SmolStr>;
type Metadata = cluster::Metadata<Texts, Texts, Timestamp, Vec<SmolStr>, Vec<Owner>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Owner {
    kind: SmolStr,
    controller: Option<bool>,
    pub name: SmolStr,
    pub uid: SmolStr,
}

impl Metadata {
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
