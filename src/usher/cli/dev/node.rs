//! `usher dev node`: the node that runs Pods as processes, for tests on a real API server.

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::Game;
use crate::{
    cli::runtime::{self, Signals},
    connect,
    embedded::processes,
    telemetry::LogArgs,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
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
    game: Game,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.log.install();
    runtime::multi_threaded(async {
        let mut signals = Signals::listen()?;
        let cluster = connect::cluster(Some(&args.kubeconfig), None).await?;
        let stop = CancellationToken::new();
        let mut node =
            std::pin::pin!(processes::run(cluster, args.game.on(args.node, args.logs)?, stop.clone()));
        tokio::select! {
            outcome = &mut node => return Ok(outcome?),
            () = signals.next() => stop.cancel(),
        }
        Ok(node.await?)
    })
}
