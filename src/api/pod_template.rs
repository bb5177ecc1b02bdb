//! A Pod template, held as JSON so that fields newer than usher reach the Pod.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::equivalence::canonical;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PodTemplate(pub Value);

impl PodTemplate {
    pub fn containers(&self) -> &[Value] {
        self.list("containers")
    }

    pub fn init_containers(&self) -> &[Value] {
        self.list("initContainers")
    }

    /// The names of the containers that are not init containers.
    pub fn container_names(&self) -> impl Iterator<Item = &str> {
        self.containers().iter().filter_map(|container| container["name"].as_str())
    }

    /// The names of the init containers that run for as long as the Pod does.
    pub fn sidecar_names(&self) -> impl Iterator<Item = &str> {
        let sidecars =
            self.init_containers().iter().filter(|container| container["restartPolicy"] == "Always");
        sidecars.filter_map(|container| container["name"].as_str())
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    fn list(&self, field: &str) -> &[Value] {
        self.0["spec"][field].as_array().map_or(&[], Vec::as_slice)
    }
}

/// The paths of the fields that the spec of the Pod `sent` sets, and that of the Pod `stored` lacks.
///
/// Paths have no list indexes, because admission may add items and reorder them.
pub fn dropped_fields(sent: &Value, stored: &Value) -> BTreeSet<String> {
    fn collect(sent: &Value, stored: &[&Value], path: &str, dropped: &mut BTreeSet<String>) {
        match sent {
            _ if stored.is_empty() => _ = dropped.insert(path.to_owned()),
            Value::Object(fields) => {
                for (name, field) in fields {
                    let stored: Vec<_> = stored.iter().filter_map(|it| it.get(name)).collect();
                    collect(field, &stored, &format!("{path}.{name}"), dropped);
                }
            }
            Value::Array(items) => {
                let stored: Vec<_> = stored.iter().filter_map(|it| it.as_array()).flatten().collect();
                for item in items {
                    collect(item, &stored, path, dropped);
                }
            }
            _ => {}
        }
    }
    let mut dropped = BTreeSet::new();
    let sent = canonical("spec", sent["spec"].clone()).unwrap_or_default();
    collect(&sent, &[&stored["spec"]], "spec", &mut dropped);
    dropped
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_dropped_only_if_it_said_something_and_no_item_has_it() {
        let sent = json!({"spec": {
            "hostNetwork": false, "tolerations": [], "subdomain": "", "hostUsers": false, "future": {"a": 1},
            "containers": [{"name": "game", "tty": true, "novel": 0, "resources": {"limits": {"cpu": "0.5"}}}],
        }});
        let stored = json!({"spec": {"dnsPolicy": "ClusterFirst", "containers": [
            {"name": "injected"},
            {"name": "game", "tty": true, "resources": {"limits": {"cpu": "500m"}}},
        ]}});
        let dropped = Vec::from_iter(dropped_fields(&sent, &stored));
        assert_eq!(dropped, ["spec.containers.novel", "spec.future", "spec.hostUsers"]);
    }
}
