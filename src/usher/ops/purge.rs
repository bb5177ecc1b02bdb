//! Deletes the CRDs, and with them every game server.

use std::time::Duration;

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::de::IgnoredAny;
use tokio::time::{sleep, timeout};
use usher_api::crds;
use usher_kube::{ApiError, Cluster, ObjectKey, ObjectPath, Preconditions};

const GAME_SERVERS: &str = "gameservers.agones.dev";
const TIMEOUT: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(500);

/// Calls `deleted` with the name of each CRD once it is gone.
pub async fn purge(cluster: &Cluster, deleted: impl Fn(&str) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let crds = crds();
    let mut names: Vec<_> = crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str()).collect();
    // Servers first: the controllers release their finalizers, and need the other kinds to keep running.
    names.sort_by_key(|&name| name != GAME_SERVERS);
    for name in names {
        timeout(TIMEOUT, delete(cluster, name))
            .await
            .with_context(|| format!("{name} still has objects. Are the controllers running?"))?
            .with_context(|| format!("cannot delete {name}"))?;
        deleted(name)?;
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
