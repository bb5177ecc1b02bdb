//! Where each kind of object lives in the API.

use crate::{Context, Result, Value};

/// A kind of object, by API version and plural name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

impl Kind<'_> {
    pub const GAME_SERVER: Kind<'static> = Kind("agones.dev/v1", "gameservers");
    pub const GAME_SERVER_SET: Kind<'static> = Kind("agones.dev/v1", "gameserversets");
    pub const FLEET: Kind<'static> = Kind("agones.dev/v1", "fleets");
    pub const AUTOSCALER: Kind<'static> = Kind("autoscaling.agones.dev/v1", "fleetautoscalers");
    pub const POLICY: Kind<'static> = Kind("multicluster.agones.dev/v1", "gameserverallocationpolicies");
    pub const POD: Kind<'static> = Kind("v1", "pods");
    pub const NODE: Kind<'static> = Kind("v1", "nodes");
    pub const SECRET: Kind<'static> = Kind("v1", "secrets");
    pub const EVENT: Kind<'static> = Kind("v1", "events");
    pub const LEASE: Kind<'static> = Kind("coordination.k8s.io/v1", "leases");

    /// The path of the collection in `namespace`, or across the cluster.
    pub fn collection(self, namespace: Option<&str>) -> String {
        let Self(version, plural) = self;
        let root = if version.contains('/') { "apis" } else { "api" };
        match namespace {
            Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
            None => format!("/{root}/{version}/{plural}"),
        }
    }

    /// The path of one namespaced object.
    pub fn object(self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(Some(namespace)))
    }

    pub(crate) fn collection_of(object: &Value, namespace: Option<&str>) -> Result<String> {
        let version = object["apiVersion"].as_str().context("the object has no apiVersion")?;
        let kind = object["kind"].as_str().context("the object has no kind")?.to_lowercase();
        let plural = match kind.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if kind.ends_with("ss") => format!("{kind}es"),
            None if kind.ends_with('s') => kind,
            None => format!("{kind}s"),
        };
        Ok(Kind(version, &plural).collection(namespace))
    }
}
