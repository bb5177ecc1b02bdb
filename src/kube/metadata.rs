//! An object's `metadata`, for readers that want little of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use smol_str::SmolStr;

use super::ObjectKey;

/// The fields that take work to read are each skipped, unless the reader names a type for them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<
    Labels = IgnoredAny,
    Annotations = IgnoredAny,
    Created = IgnoredAny,
    Finalizers = IgnoredAny,
    Owners = IgnoredAny,
    Managers = IgnoredAny,
> {
    pub namespace: SmolStr,
    pub name: SmolStr,
    pub uid: SmolStr,
    pub resource_version: SmolStr,
    pub generation: i64,
    pub labels: Option<Labels>,
    pub annotations: Option<Annotations>,
    pub creation_timestamp: Option<Created>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub finalizers: Option<Finalizers>,
    pub owner_references: Option<Owners>,
    pub managed_fields: Option<Managers>,
}

impl<Labels, Annotations, Created, Finalizers, Owners, Managers>
    Metadata<Labels, Annotations, Created, Finalizers, Owners, Managers>
{
    pub fn key(&self) -> ObjectKey {
        ObjectKey { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

type Texts = BTreeMap<SmolStr, SmolStr>;

/// With everything but `managedFields`.
pub type FullMetadata = Metadata<Texts, Texts, Timestamp, Vec<SmolStr>, Vec<Owner>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Owner {
    kind: SmolStr,
    controller: Option<bool>,
    pub name: SmolStr,
    pub uid: SmolStr,
}

impl FullMetadata {
    pub fn label(&self, key: &str) -> Option<SmolStr> {
        self.labels.as_ref()?.get(key).cloned()
    }

    pub fn annotation(&self, key: &str) -> Option<SmolStr> {
        self.annotations.as_ref()?.get(key).cloned()
    }

    pub fn controller(&self, kind: &str) -> Option<Owner> {
        let mut owners = self.owner_references.iter().flatten();
        owners.find(|owner| owner.controller == Some(true) && owner.kind == kind).cloned()
    }
}

/// An object of any kind, read for its name and version.
#[derive(Deserialize)]
pub struct Head {
    pub metadata: Metadata,
}

/// In a patch, it stops the API server from tracking who set each field, which is about a quarter of its work on
/// this write and every later one. An empty list would be ignored.
pub fn no_managed_fields() -> serde_json::Value {
    serde_json::json!([{}])
}
