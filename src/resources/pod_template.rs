//! A Pod template, held as JSON so that fields newer than usher reach the Pod.

use serde::{Deserialize, Serialize};
use serde_json::Value;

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
