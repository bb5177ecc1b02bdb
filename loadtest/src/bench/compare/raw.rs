//! The limit: an allocation's one write, sent straight to the API server while one watch is open.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use http::header::{ACCEPT, CONTENT_TYPE};
use http_body_util::BodyExt;
use rig::{Api, ControlPlane, Kind, Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::load::{Answer, Failure, Load, Sample};

/// The cheapest reply that the API server can give.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// Marks `servers` Allocated in order, each by a conditional merge patch over HTTP/2.
pub async fn write(plane: &ControlPlane, servers: &[Value], load: Load) -> Result<Vec<Sample>> {
    let _watch = watch(&Api::connect(plane.kubeconfig()).await?).await?;
    let target = |server: &Value| {
        let text = |field: &str| server["metadata"][field].as_str().unwrap_or_default();
        (Kind::GAME_SERVER.object(text("namespace"), text("name")), text("resourceVersion").to_owned())
    };
    let targets: Arc<[_]> = servers.iter().map(target).collect();
    let api = plane.api().clone();
    let call = move |number: usize| {
        let (api, (path, version)) = (api.clone(), targets[number].clone());
        async move {
            let written = allocate(&api, &path, &version).await;
            written.map(|()| Answer::default()).map_err(|error| Failure::new("WRITE", format!("{error:#}")))
        }
    };
    let samples = Load { calls: load.calls.min(servers.len() as u64), ..load }.drive(call).await;
    match samples.iter().find_map(|sample| sample.outcome.as_ref().err()) {
        Some(failure) => anyhow::bail!("a raw write failed: {}", failure.message),
        None => Ok(samples),
    }
}

async fn allocate(api: &Api, path: &str, version: &str) -> Result<()> {
    let patch = json!({
        "metadata": {"resourceVersion": version, "annotations": {"agones.dev/last-allocated": jiff::Timestamp::now()}},
        "status": {"state": "Allocated"},
    });
    let request = http::Request::patch(path)
        .header(CONTENT_TYPE, "application/merge-patch+json")
        .header(ACCEPT, METADATA_ONLY);
    let reply = api.client().send(request.body(serde_json::to_vec(&patch)?.into())?).await?;
    ensure!(reply.status().is_success(), "{}", reply.status());
    reply.into_body().collect().await?;
    Ok(())
}

/// A watch whose events are read and thrown away, undecoded.
async fn watch(api: &Api) -> Result<AbortOnDropHandle<()>> {
    let collection = Kind::GAME_SERVER.collection(None);
    let list = api.get(&format!("{collection}?limit=1")).await?;
    let version = list["metadata"]["resourceVersion"].as_str().context("a list with no version")?;
    let request = http::Request::get(format!("{collection}?watch=true&resourceVersion={version}"));
    let reply = api.client().send(request.body(Vec::new().into())?).await?;
    ensure!(reply.status().is_success(), "the watch was refused: {}", reply.status());
    let mut events = reply.into_body();
    Ok(AbortOnDropHandle::new(tokio::spawn(async move { while let Some(Ok(_)) = events.frame().await {} })))
}
