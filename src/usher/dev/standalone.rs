//! A store or a node alone, so that the same tests can run on the store and on a real API server.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use futures::FutureExt as _;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use usher_kube::random;

use super::{
    node::{Game, GameConfig, Host},
    ports,
    region::kubeconfig,
    store::{self, Store},
};
use crate::{connect, net::Listener, runtime::Signals, telemetry::LogArgs};

/// Serves an empty store on loopback, and writes a kubeconfig for it to `path`.
pub async fn serve_store(path: &Path) -> anyhow::Result<()> {
    let listener = Listener::bind(ports::ANY).await?;
    let cluster = json!({"server": format!("http://{}", listener.address())});
    let written = fs::write(path, kubeconfig("store", &cluster, &json!({})));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    let store = Store::seeded(random::draw());
    listener
        .serve(None, move |request| store::answer(store.clone(), request), CancellationToken::new())
        .await;
    Ok(())
}

#[derive(clap::Args)]
#[group(skip)]
pub struct NodeConfig {
    /// The cluster whose game Pods to run
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,

    /// Where each game's output goes
    #[arg(long, value_name = "DIR")]
    logs: PathBuf,

    /// The name of the Node to create
    #[arg(long, value_name = "NAME", default_value = "local")]
    node: String,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten)]
    game: GameConfig,
}

pub async fn run_node(NodeConfig { kubeconfig, logs, node, log, game }: NodeConfig) -> anyhow::Result<()> {
    log.install();
    let (mut signals, stop) = (Signals::listen()?, CancellationToken::new());
    let cluster = connect::cluster(Some(&kubeconfig), None).await?;
    let host = Host::new(cluster, node, Game::new(&game, logs)?, stop.clone()).await?;
    tokio::join!(host.run(), signals.next().map(|()| stop.cancel()));
    Ok(())
}
