//! Adds, removes and reports the marker policy that keeps new matches off a namespace or a cluster.

use anyhow::Context;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use usher_api::{GameServer, GameServerAllocationPolicy as Policy, State};
use usher_kube::{ApiError, Cluster, Collection, ObjectKey, ObjectPath, Preconditions};

use super::installation::text;
use crate::routing::{MARK_LABEL, MARK_NAME, WHOLE_CLUSTER, mark};

#[derive(Deserialize)]
struct Server {
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Status {
    state: Option<State>,
}

pub async fn remove_mark(cluster: &Cluster, namespace: &str) -> Result<(), ApiError> {
    let path = ObjectPath::of::<Policy>(&ObjectKey::new(namespace, MARK_NAME));
    match cluster.delete(&path, Preconditions::default()).await {
        Err(ApiError::NotFound(_)) => Ok(()),
        outcome => outcome,
    }
}

pub async fn add_mark(cluster: &Cluster, namespace: &str) -> Result<IgnoredAny, ApiError> {
    let (policies, mark) = (Collection::of::<Policy>().in_namespace(namespace), mark(namespace));
    match cluster.create(&policies, &mark).await {
        Err(ApiError::Conflict(_)) => {
            cluster.merge_patch(&ObjectPath::of::<Policy>(&ObjectKey::new(namespace, MARK_NAME)), &mark).await
        }
        outcome => outcome,
    }
}

pub async fn describe(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<String> {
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
