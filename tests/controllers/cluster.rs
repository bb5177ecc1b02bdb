//! The two clusters that these tests run on, and what most of them do there.

use std::sync::Arc;

use rig::{
    ApiError, Context as _, ControlPlane, Kind, Launch, Namespace, Nodes, NodesOptions, Result, Store, Usher,
    Value, ensure, eventually, fixtures, json,
};
use tokio::sync::{Mutex, OwnedMutexGuard};

/// The controllers and webhooks that most tests share.
pub async fn shared(ns: &Namespace) -> Result<Arc<Usher>> {
    let plane = ns.plane().clone();
    rig::shared("controllers", async move {
        add_kubernetes(&plane, "nodes").await?;
        let webhooks = Usher::serve(&plane, "extensions").start().await?;
        plane.register_webhooks(webhooks.listener("extensions").await?).await?;
        rig::shared("webhooks", async { Ok(webhooks) }).await?;
        Usher::serve(&plane, "controllers")
            .flag("--match-id-labels", "match")
            .flag("--additional-port-ranges", r#"{"voice":[9000,9009]}"#)
            .start()
            .await
    })
    .await
}

async fn add_kubernetes(plane: &ControlPlane, name: &str) -> Result {
    tokio::try_join!(plane.start_controller_manager(), plane.start_scheduler())?;
    let (api, options) = (plane.api().clone(), NodesOptions { bind: false, ..NodesOptions::default() });
    rig::shared(name, async move { Nodes::start(&api, options).await }).await.map(drop)
}

/// A cluster with no webhooks and no controllers, for one test at a time to start its own on.
pub struct Vacant {
    pub ns: Namespace,
    _turn: OwnedMutexGuard<()>,
}

impl Vacant {
    pub async fn take(beside: &Namespace) -> Result<Self> {
        let turn = rig::shared("turn", async { Ok(Mutex::new(())) }).await?.lock_owned().await;
        let plane = ControlPlane::shared(Store::Real, beside.plane().usher(), 1).await?;
        add_kubernetes(&plane, "vacant nodes").await?;
        Ok(Self { ns: plane.namespace().await?, _turn: turn })
    }

    /// Their Lease is in this test's namespace, so they need not wait for the last test's to expire.
    pub fn controllers(&self) -> Launch {
        Usher::serve(self.ns.plane(), "controllers").flag("--pod-namespace", self.ns.name())
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// A standalone GameServer, with `change` merged into its spec.
pub fn server(name: &str, change: &Value) -> Value {
    let spec = fixtures::merged(fixtures::fleet(name, 0)["spec"]["template"]["spec"].take(), change);
    json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"name": name}, "spec": spec})
}

/// The change to a server's spec that makes it run `image`.
pub fn running(image: &str) -> Value {
    json!({"template": {"spec": {"containers": [{"name": "game", "image": image}]}}})
}

/// The Fleet `arena`, with `change` merged into its spec.
pub fn arena(replicas: usize, change: &Value) -> Value {
    fixtures::merged(fixtures::fleet("arena", replicas), &json!({"spec": change}))
}

pub async fn scale(ns: &Namespace, replicas: usize) -> Result {
    ns.patch(Kind::FLEET, "arena/scale", &json!({"spec": {"replicas": replicas}})).await.map(drop)
}

pub async fn roll_out(ns: &Namespace, image: &str) -> Result {
    ns.patch(Kind::FLEET, "arena", &json!({"spec": {"template": {"spec": running(image)}}})).await.map(drop)
}

pub async fn set_state(ns: &Namespace, server: &str, state: &str) -> Result<Value> {
    ns.patch(Kind::GAME_SERVER, server, &json!({"status": {"state": state}})).await
}

/// Moves a server as it was listed into `state`, as an allocator does. False if it has changed since.
pub async fn try_take(ns: &Namespace, server: &Value, state: &str) -> Result<bool> {
    let patch = json!({"metadata": {"resourceVersion": server["metadata"]["resourceVersion"]}, "status": {"state": state}});
    match ns.patch(Kind::GAME_SERVER, name(server), &patch).await {
        Err(error) if matches!(ApiError::code_of(&error), Some(404 | 409)) => Ok(false),
        other => other.map(|_| true),
    }
}

pub async fn await_state(ns: &Namespace, server: &str, state: &str) -> Result<Value> {
    ns.await_field(Kind::GAME_SERVER, server, "/status/state", state).await
}

pub async fn await_count(ns: &Namespace, kind: Kind<'_>, count: usize) -> Result<Vec<Value>> {
    eventually(&format!("there are {count} {}", kind.1), || async {
        let all = ns.list(kind).await?;
        ensure!(all.len() == count, "there are {}", all.len());
        Ok(all)
    })
    .await
}

/// Waits for an event with `reason` about an object of `kind`, and returns its message.
pub async fn await_event(ns: &Namespace, kind: &str, reason: &str) -> Result<String> {
    eventually(&format!("a {kind} has a {reason} event"), || async {
        let events = ns.list(Kind::EVENT).await?;
        let event =
            events.iter().find(|event| event["involvedObject"]["kind"] == kind && event["reason"] == reason);
        Ok(event.context("none has")?["message"].as_str().unwrap_or_default().to_owned())
    })
    .await
}

/// Waits until the Fleet `arena` has a problem of `kind` in its annotation, and returns the reason.
pub async fn await_problem(ns: &Namespace, kind: &str) -> Result<String> {
    eventually(&format!("the Fleet has a problem of kind {kind}"), || async {
        let fleet = ns.get(Kind::FLEET, "arena").await?;
        let text = fleet["metadata"]["annotations"]["usher.dev/problems"].as_str().context("it has none")?;
        let problems: Vec<Value> = serde_json::from_str(text)?;
        let problem = problems.iter().find(|problem| problem["kind"] == kind).context(text.to_owned())?;
        Ok(problem["reason"].as_str().unwrap_or_default().to_owned())
    })
    .await
}

/// Checks that each of these servers is still in use, on a Pod that nothing is deleting.
pub async fn assert_in_play(ns: &Namespace, servers: &[String]) -> Result {
    for name in servers {
        let (server, pod) = (ns.get(Kind::GAME_SERVER, name).await?, ns.get(Kind::POD, name).await?);
        assert!(matches!(server["status"]["state"].as_str(), Some("Allocated" | "Reserved")), "{server}");
        assert!(
            [server, pod].iter().all(|object| object["metadata"]["deletionTimestamp"].is_null()),
            "{name}"
        );
    }
    Ok(())
}
