//! `usher purge`: deletes the CRDs, and with them every game server. The chart runs it on an uninstall that was
//! asked to keep nothing.

use std::path::PathBuf;

use crate::{connect, ops::purge::purge, runtime, terminal::print};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  usher purge --end-every-match --kubeconfig test-cluster.yaml")]
pub struct Args {
    /// Confirms that matches in play are to end too
    #[arg(long, required = true)]
    end_every_match: bool,

    /// The cluster [default: KUBECONFIG, then ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    runtime::single_threaded(async {
        let cluster = connect::cluster(args.kubeconfig.as_deref(), None).await?;
        purge(&cluster, |name| print(format_args!("deleted {name}"))).await
    })
}
