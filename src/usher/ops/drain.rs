//! `usher drain`: adds, removes and reports the marker policy that keeps new matches off a namespace or a cluster.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use usher_api::{GameServer, GameServerAllocationPolicy as Policy, State, syntax};
use usher_kube::{ApiError, Cluster, Collection, ObjectKey, ObjectPath, Preconditions};

use super::installation::text;
use crate::{
    connect,
    routing::{MARK_LABEL, MARK_NAME, WHOLE_CLUSTER, mark},
    terminal::print,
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
pub struct Config {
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
struct Server {
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Status {
    state: Option<State>,
}

pub async fn run(config: &Config) -> anyhow::Result<()> {
    let given = config.namespace.as_deref();
    ensure!(
        given != Some(WHOLE_CLUSTER),
        "--namespace: {WHOLE_CLUSTER} stands for the whole cluster; leave the flag out for that"
    );
    let cluster = connect::cluster(config.kubeconfig.as_deref(), config.context.as_deref()).await?;
    let namespace = given.unwrap_or(WHOLE_CLUSTER);
    let path = ObjectPath::of::<Policy>(&ObjectKey::new(namespace, MARK_NAME));
    if config.undo {
        match cluster.delete(&path, Preconditions::default()).await {
            Err(ApiError::NotFound(_)) => {}
            deleted => deleted.context("cannot remove the drain")?,
        }
    } else if !config.status {
        let (policies, mark) = (Collection::of::<Policy>().in_namespace(namespace), mark(namespace));
        let marked = match cluster.create::<IgnoredAny>(&policies, &mark).await {
            Err(ApiError::Conflict(_)) => cluster.merge_patch(&path, &mark).await,
            created => created,
        };
        marked.context("cannot drain")?;
    }
    print(describe(&cluster, given).await?)
}

async fn describe(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<String> {
    let marks = Collection::of::<Policy>().labelled(MARK_LABEL).named(MARK_NAME);
    let marks: Vec<Value> = match (cluster.list(&marks).await, namespace) {
        // Someone who may drain only their own namespace may not be able to see further.
        (Err(ApiError::Refused { code: 403, .. }), Some(own)) => cluster.list(&marks.in_namespace(own)).await,
        (listed, _) => listed,
    }
    .context("cannot list the drains")?;
    let describe = |mark| match text(mark, "/metadata/namespace") {
        WHOLE_CLUSTER => "The cluster is drained, and takes no new match.".to_owned(),
        marked => format!("Namespace {marked} is drained, and takes no new match."),
    };
    let mut lines: Vec<_> = marks.iter().map(describe).collect();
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
