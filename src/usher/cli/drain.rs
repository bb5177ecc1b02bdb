//! `usher drain`: keeps new matches off a cluster, or lets them back.

use std::path::PathBuf;

use anyhow::Context;
use usher_api::syntax;

use crate::{connect, ops::drain, routing::WHOLE_CLUSTER, runtime, terminal::print};

#[derive(clap::Args)]
#[command(after_help = "\
Run it against the cluster that is to be drained. Its gateways then refuse new matches from every front door, and
still serve replays, revocations and releases. Running matches are left alone. Agones' allocator ignores a drain.

Examples:
  usher drain --context eu
  usher drain --context eu --status
  usher drain --context eu --undo
  usher drain --kubeconfig eu.yaml --namespace shooter")]
pub struct Args {
    /// The kubeconfig [default: KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Only the game servers of this namespace [default: the whole cluster]
    #[arg(short, long, value_parser = |name: &str| syntax::dns_label(name.trim()).map(|()| name.trim().to_owned()))]
    namespace: Option<String>,

    /// Take new matches again
    #[arg(long)]
    undo: bool,

    /// Change nothing: say what is drained, and how many servers are still in use
    #[arg(long, conflicts_with = "undo")]
    status: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    anyhow::ensure!(
        args.namespace.as_deref() != Some(WHOLE_CLUSTER),
        "--namespace: {WHOLE_CLUSTER} stands for the whole cluster; leave the flag out for that"
    );
    print(runtime::single_threaded(async {
        let cluster = connect::cluster(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
        let namespace = args.namespace.as_deref().unwrap_or(WHOLE_CLUSTER);
        if args.undo {
            drain::remove_mark(&cluster, namespace).await.context("cannot remove the drain")?;
        } else if !args.status {
            drain::add_mark(&cluster, namespace).await.context("cannot drain")?;
        }
        drain::describe(&cluster, args.namespace.as_deref()).await
    })?)
}
