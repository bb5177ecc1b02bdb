//! `usher purge`: deletes the CRDs, and with them every game server. The chart runs it on an uninstall that was
//! asked to keep nothing.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::de::IgnoredAny;
use tokio::time::{sleep, timeout};
use usher_api::crds;
use usher_kube::{ApiError, Cluster, ObjectKey, ObjectPath, Preconditions};

use crate::{connect, terminal::print};

const GAME_SERVERS: &str = "gameservers.agones.dev";
const TIMEOUT: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  usher purge --end-every-match --kubeconfig test-cluster.yaml")]
pub struct Config {
    /// Confirms that matches in play are to end too
    #[arg(long, required = true)]
    end_every_match: bool,

    /// The cluster [default: KUBECONFIG, then ~/.kube/config, then the Pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub async fn run(config: &Config) -> anyhow::Result<()> {
    let cluster = connect::cluster(config.kubeconfig.as_deref(), None).await?;
    let crds = crds();
    let mut names: Vec<_> = crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str()).collect();
    // Servers first: the controllers release their finalizers, and need the other kinds to keep running.
    names.sort_by_key(|&name| name != GAME_SERVERS);
    for name in names {
        timeout(TIMEOUT, delete(&cluster, name))
            .await
            .with_context(|| format!("{name} still has objects. Are the controllers running?"))?
            .with_context(|| format!("cannot delete {name}"))?;
        print(format_args!("deleted {name}"))?;
    }
    Ok(())
}

/// Returns once the definition is gone, which is after the last of its objects.
async fn delete(cluster: &Cluster, name: &str) -> Result<(), ApiError> {
    let path = ObjectPath::of::<CustomResourceDefinition>(&ObjectKey::new("", name));
    let mut found = cluster.delete(&path, Preconditions::default()).await;
    while found.is_ok() {
        sleep(POLL).await;
        found = cluster.permit().await.metadata_only().get::<IgnoredAny>(&path).await.map(drop);
    }
    found.or_else(|error| if matches!(error, ApiError::NotFound(_)) { Ok(()) } else { Err(error) })
}
