//! Doing from outside the damage that each of the soak's checks looks for, to show that they can fail.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use rig::{Kind, Protocol, Value, eventually, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    matches::MATCH_LABEL,
    region::{ARENA, NAMESPACE, Region},
    report_step,
    world::World,
};

const PERIOD: Duration = Duration::from_millis(500);

pub async fn run(world: &World, over: &CancellationToken) -> Result<()> {
    report_step("Sabotage: every check should fail.");
    let region = &world.regions[0];
    leave_a_stray(region).await?;
    let damage = async { tokio::try_join!(refuse_calls(world), recall_matches(world), leak(world, region)) };
    over.run_until_cancelled(damage).await.transpose().map(drop)
}

/// Without policies, a front door refuses calls for good.
async fn refuse_calls(world: &World) -> Result<()> {
    let region = &world.regions[0];
    region.ns.api().delete(&Kind::POLICY.collection(Some(NAMESPACE)), &Value::Null).await?;
    sleep(PERIOD * 6).await;
    region.route_to(&world.regions).await
}

async fn leave_a_stray(region: &Region) -> Result<()> {
    eventually("a server is allocated for no one", || async {
        let ready = region.ns.servers_in("Ready").await?;
        let name = ready.iter().find(|name| name.starts_with(ARENA)).context("none is Ready")?;
        let patch = json!({"metadata": {"labels": {MATCH_LABEL: null}}, "status": {"state": "Allocated"}});
        region.ns.patch(Kind::GAME_SERVER, name, &patch).await.map(drop)
    })
    .await
}

/// Makes arenas Ready in the middle of their matches. That ends the match and its key, and the server is given
/// out again.
async fn recall_matches(world: &World) -> Result<()> {
    let played = format!("{}?labelSelector={MATCH_LABEL}", Kind::GAME_SERVER.collection(Some(NAMESPACE)));
    let patch = json!({"metadata": {"labels": {MATCH_LABEL: null}}, "status": {"state": "Ready"}});
    for region in world.regions.iter().cycle() {
        sleep(PERIOD / 2).await;
        for server in region.ns.api().list(&played).await? {
            // A server that has just gone needs no recalling.
            let name = server["metadata"]["name"].as_str().unwrap_or_default();
            let _ = region.ns.patch(Kind::GAME_SERVER, name, &patch).await;
        }
    }
    Ok(())
}

/// Each connection that is left open costs the steady replica a task, a file descriptor and its buffers.
async fn leak(world: &World, region: &Region) -> Result<()> {
    let mut open = Vec::new();
    while open.len() < 400 {
        let connect = async |_| {
            let client = world.certificates().client(Protocol::Grpc, region.steady.gateway)?;
            Ok::<_, anyhow::Error>(client.is_serving("").await.is_ok().then_some(client))
        };
        open.extend(try_join_all((0..10).map(connect)).await?.into_iter().flatten());
        sleep(PERIOD).await;
    }
    std::future::pending().await
}
