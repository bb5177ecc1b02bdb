//! One test's corner of a control plane.

use futures::{StreamExt, TryStreamExt, stream};

use crate::{Api, ControlPlane, Kind, Output, Result, Value, ensure, eventually, json};

/// A namespace that nothing else uses. Cheap to clone.
#[derive(Clone)]
pub struct Namespace {
    name: String,
    plane: ControlPlane,
}

impl Namespace {
    pub(crate) async fn new(plane: &ControlPlane, name: &str) -> Result<Self> {
        plane
            .api()
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await?;
        Ok(Self { name: name.to_owned(), plane: plane.clone() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    pub fn api(&self) -> &Api {
        self.plane.api()
    }

    /// A new namespace on a second shared control plane of the same kind: another region.
    pub async fn elsewhere(&self) -> Result<Self> {
        ControlPlane::shared(self.plane.store(), self.plane.usher(), 1).await?.namespace().await
    }

    /// Creates `object` here, and returns it as stored.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        self.api().post(&Kind::collection_of(object, Some(&self.name))?, object).await
    }

    /// Creates many objects, several at a time, and returns them in the order given.
    pub async fn create_all(&self, objects: Vec<Value>) -> Result<Vec<Value>> {
        stream::iter(objects)
            .map(|object| async move { self.create(&object).await })
            .buffered(32)
            .try_collect()
            .await
    }

    pub async fn get(&self, kind: Kind<'_>, name: &str) -> Result<Value> {
        self.api().get(&kind.object(&self.name, name)).await
    }

    pub async fn list(&self, kind: Kind<'_>) -> Result<Vec<Value>> {
        self.api().list(&kind.collection(Some(&self.name))).await
    }

    /// A JSON merge patch. `name` may end in a subresource, such as `arena/scale`.
    pub async fn patch(&self, kind: Kind<'_>, name: &str, patch: &Value) -> Result<Value> {
        self.api().patch(&kind.object(&self.name, name), patch).await
    }

    pub async fn delete(&self, kind: Kind<'_>, name: &str) -> Result<Value> {
        self.api().delete(&kind.object(&self.name, name), &Value::Null).await
    }

    /// The sorted names of the GameServers in `state`.
    pub async fn servers_in(&self, state: &str) -> Result<Vec<String>> {
        let servers = self.list(Kind::GAME_SERVER).await?;
        let in_state = servers.iter().filter(|server| server["status"]["state"] == state);
        let mut names: Vec<_> =
            in_state.filter_map(|server| Some(server["metadata"]["name"].as_str()?.to_owned())).collect();
        names.sort();
        Ok(names)
    }

    /// Waits until exactly `count` GameServers are in `state`, and returns their names.
    pub async fn await_servers(&self, state: &str, count: usize) -> Result<Vec<String>> {
        eventually(&format!("{count} servers are {state}"), || async {
            let names = self.servers_in(state).await?;
            ensure!(names.len() == count, "{} are", names.len());
            Ok(names)
        })
        .await
    }

    /// Waits until the object has `value` at the JSON `pointer`, such as `/status/state`, and returns it.
    pub async fn await_field(
        &self,
        kind: Kind<'_>,
        name: &str,
        pointer: &str,
        value: impl Into<Value>,
    ) -> Result<Value> {
        let value = value.into();
        eventually(&format!("{pointer} of {name} is {value}"), || async {
            let object = self.get(kind, name).await?;
            let found = object.pointer(pointer).unwrap_or(&Value::Null);
            ensure!(*found == value, "it is {found}");
            Ok(object)
        })
        .await
    }

    /// Runs kubectl in this namespace, with `input` for `-f -`.
    pub async fn kubectl(&self, args: &[&str], input: &str) -> Result<Output> {
        self.plane.kubectl(&[&["--namespace", &self.name], args].concat(), input).await
    }
}
