//! FleetAutoscalers, with the real controllers behind them and simulated nodes under those.

mod demand;
mod endpoint;
mod fleet;
mod pacing;
mod policies;
mod remote;

use std::sync::Arc;

use rig::{Kind, Namespace, Nodes, NodesOptions, Result, Usher, Value, ensure, eventually, fixtures, json};

/// Long enough that a test sees only the first evaluation.
const NEVER: u32 = 3600;

struct Running {
    usher: Usher,
    _nodes: Nodes,
}

/// The gateway and controllers of the shared control plane.
async fn running(ns: &Namespace) -> Result<Arc<Running>> {
    let plane = ns.plane().clone();
    rig::shared(&format!("controllers on {:?}", plane.store()), async move {
        let is_real = matches!(plane.store(), rig::Store::Real);
        if is_real {
            tokio::try_join!(plane.start_controller_manager(), plane.start_scheduler())?;
        }
        let nodes =
            Nodes::start(plane.api(), NodesOptions { bind: !is_real, ..NodesOptions::default() }).await?;
        let launch =
            Usher::serve(&plane, "gateway,controllers").flag("--feature-gates", "WasmAutoscaler=true");
        Ok(Running { usher: launch.start().await?, _nodes: nodes })
    })
    .await
}

/// Starts a Fleet called `arena`, and waits until its servers are Ready.
async fn arena(ns: &Namespace, replicas: usize, server_spec: Value) -> Result<Arc<Running>> {
    let running = running(ns).await?;
    let patch = json!({"spec": {"template": {"spec": server_spec}}});
    ns.create(&fixtures::merged(fixtures::fleet("arena", replicas), &patch)).await?;
    ns.await_servers("Ready", replicas).await?;
    Ok(running)
}

/// An autoscaler called `auto`, for `arena`.
fn autoscaler(seconds: u32, policy: &Value) -> Value {
    let sync = json!({"type": "FixedInterval", "fixedInterval": {"seconds": seconds}});
    json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": "auto"},
        "spec": {"fleetName": "arena", "policy": policy, "sync": sync},
    })
}

fn buffer(size: u32, max: u32) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size, "maxReplicas": max}})
}

async fn replicas(ns: &Namespace) -> Result<Value> {
    Ok(ns.get(Kind::FLEET, "arena").await?["spec"]["replicas"].take())
}

/// Waits until the autoscaler's status has every field of `expected`, and returns all of it.
async fn await_status(ns: &Namespace, expected: Value) -> Result<Value> {
    eventually("the autoscaler's status", || async {
        let status = ns.get(Kind::AUTOSCALER, "auto").await?["status"].take();
        ensure!(fixtures::merged(status.clone(), &expected) == status, "it is {status}, not {expected}");
        Ok(status)
    })
    .await
}

async fn events(ns: &Namespace) -> Result<Vec<String>> {
    let all = ns.list(Kind::EVENT).await?;
    let ours = all.iter().filter(|event| event["involvedObject"]["kind"] == "FleetAutoscaler");
    let line = |event: &Value| {
        ["type", "reason", "message"].map(|key| event[key].as_str().unwrap_or_default()).join(" ")
    };
    Ok(ours.map(line).collect())
}

/// Waits for an event whose type, reason and message contain `text`.
async fn await_event(ns: &Namespace, text: &str) -> Result {
    eventually(text, || async {
        let events = events(ns).await?;
        ensure!(events.iter().any(|event| event.contains(text)), "the events are {events:#?}");
        Ok(())
    })
    .await
}
