//! `usher drain`: keeps new matches off a cluster, or lets them back.

use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, de::IgnoredAny};
use usher_api::{GameServer, GameServerAllocationPolicy as Policy, State, syntax};
use usher_kube::{ApiError, Cluster, Collection, ObjectKey, ObjectPath, Preconditions};

use super::{output::print, runtime};
use crate::{
    connect,
    routing::{MARK_LABEL, MARK_NAME, WHOLE_CLUSTER, mark},
};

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

#[derive(Deserialize)]
struct Named {
    metadata: ObjectKey,
}

#[derive(Deserialize)]
struct Server {
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Status {
    state: Option<State>,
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
            let path = ObjectPath::of::<Policy>(&ObjectKey::new(namespace, MARK_NAME));
            match cluster.delete(&path, Preconditions::default()).await {
                Ok(()) | Err(ApiError::NotFound(_)) => {}
                Err(error) => return Err(error).context("cannot remove the drain"),
            }
        } else if !args.status {
            add_mark(&cluster, namespace).await.context("cannot drain")?;
        }
        describe(&cluster, args.namespace.as_deref()).await
    })?)
}

async fn add_mark(cluster: &Cluster, namespace: &str) -> Result<IgnoredAny, ApiError> {
    let (policies, mark) = (Collection::of::<Policy>().in_namespace(namespace), mark(namespace));
    match cluster.create(&policies, &mark).await {
        Err(ApiError::Conflict(_)) => {
            cluster.merge_patch(&ObjectPath::of::<Policy>(&ObjectKey::new(namespace, MARK_NAME)), &mark).await
        }
        outcome => outcome,
    }
}

async fn describe(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<String> {
    let marks = Collection::of::<Policy>().labelled(MARK_LABEL).named(MARK_NAME);
    let marks: Vec<Named> = match (cluster.list(&marks).await, namespace) {
        // Someone who may drain only their own namespace may not be able to see further.
        (Err(ApiError::Refused { code: 403, .. }), Some(own)) => cluster.list(&marks.in_namespace(own)).await,
        (listed, _) => listed,
    }
    .context("cannot list the drains")?;
    let mut lines: Vec<_> = (marks.iter().map(|mark| mark.metadata.namespace.as_str()))
        .map(|marked| match marked {
            WHOLE_CLUSTER => "The cluster is drained, and takes no new match.".to_owned(),
            marked => format!("Namespace {marked} is drained, and takes no new match."),
        })
        .collect();
    if lines.is_empty() {
        lines.push("Nothing is drained.".to_owned());
    }
    let servers = Collection::of::<GameServer>().in_namespace(namespace.unwrap_or_default());
    let is_in_use =
        |server: &&Server| server.status.as_ref().and_then(|s| s.state).is_some_and(State::is_in_use);
    lines.push(match cluster.list::<Server>(&servers).await {
        Ok(servers) => {
            format!("Servers that are Allocated or Reserved: {}", servers.iter().filter(is_in_use).count())
        }
        Err(error) => format!("The servers in use could not be counted: {error}"),
    });
    Ok(lines.join("\n"))
}
