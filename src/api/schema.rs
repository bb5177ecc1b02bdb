//! The CustomResourceDefinitions. Their descriptions are what `kubectl explain` prints.
//!
//! They are written out, not derived from the types, because they differ on purpose: the types accept anything
//! that Agones ever stored, and the schemas state bounds, defaults and what is required.

mod allocation_policy;
mod autoscaler;
mod field;
mod fleet;
mod game_server;
mod kubernetes;
mod normalize;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use kube::Resource;
use serde_json::{Value, json};

use super::{Fleet, FleetAutoscaler, GameServer, GameServerAllocationPolicy, GameServerSet};
use field::Field;
pub use normalize::{MissingFields, coerce, normalize};

/// What the API server does with a Pod template's fields that are newer than usher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UnknownPodFields {
    /// Drops them with a warning, or refuses them if the client is strict, as `kubectl` is.
    #[default]
    Prune,
    Preserve,
}

/// Every CRD, with the default settings.
pub fn crds() -> Vec<Value> {
    crds_with(UnknownPodFields::default())
}

/// The OpenAPI schema of a custom kind, with the default settings.
pub fn schema_of(kind: &str) -> Option<&'static Value> {
    static CRDS: LazyLock<Vec<Value>> = LazyLock::new(crds);
    let crd = CRDS.iter().find(|crd| crd["spec"]["names"]["kind"] == kind)?;
    crd.pointer("/spec/versions/0/schema/openAPIV3Schema")
}

pub fn crds_with(unknown: UnknownPodFields) -> Vec<Value> {
    let spec = game_server::spec(kubernetes::pod_template(unknown));
    let column = |name, kind, path| json!({"name": name, "type": kind, "jsonPath": path});
    let age = column("Age", "date", ".metadata.creationTimestamp");
    let server = json!({
        "additionalPrinterColumns": [
            column("State", "string", ".status.state"),
            column("Address", "string", ".status.address"),
            column("Port", "string", ".status.ports[0].port"),
            column("Node", "string", ".status.nodeName"),
            age,
        ],
        "selectableFields": [{"jsonPath": ".status.state"}, {"jsonPath": ".status.nodeName"}],
        // No status subresource: an allocation changes metadata and status in one write. A disruption budget
        // can cover only Pods whose owner has a scale.
        "subresources": {"scale": {
            "specReplicasPath": ".spec.immutableReplicas",
            "statusReplicasPath": ".status.immutableReplicas",
        }},
    });
    let scalable = json!({
        "additionalPrinterColumns": [
            column("Scheduling", "string", ".spec.scheduling"),
            column("Desired", "integer", ".spec.replicas"),
            column("Current", "integer", ".status.replicas"),
            column("Allocated", "integer", ".status.allocatedReplicas"),
            column("Ready", "integer", ".status.readyReplicas"),
            age,
        ],
        "subresources": {"status": {}, "scale": {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.labelSelector",
        }},
    });
    vec![
        crd::<GameServer>(&["gs"], game_server::root(spec.clone()), server),
        crd::<GameServerSet>(&["gss", "gsset"], fleet::set(spec.clone()), scalable.clone()),
        crd::<Fleet>(&["flt"], fleet::fleet(spec), scalable),
        crd::<FleetAutoscaler>(&["fas"], autoscaler::root(), json!({"subresources": {"status": {}}})),
        crd::<GameServerAllocationPolicy>(&["gsap"], allocation_policy::root(), json!({})),
    ]
}

fn crd<K: Resource<DynamicType = ()>>(short_names: &[&str], schema: Field, mut version: Value) -> Value {
    let (kind, plural, group) = (K::kind(&()), K::plural(&()), K::group(&()));
    version["name"] = K::version(&()).into();
    version["served"] = true.into();
    version["storage"] = true.into();
    version["schema"] = json!({"openAPIV3Schema": schema.into_json()});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {
                "kind": kind,
                "listKind": format!("{kind}List"),
                "plural": plural,
                "singular": kind.to_lowercase(),
                "shortNames": short_names,
            },
            "versions": [version],
        },
    })
}
