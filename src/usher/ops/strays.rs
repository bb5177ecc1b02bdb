//! Finds the servers that a stock Agones cluster allocated for attempts that a gateway gave up.
//!
//! Agones cannot take an allocation back, so the gateway labels each attempt and records the ones whose outcome
//! it never learnt. This module joins the two. It changes nothing: only the operator can tell that a server is
//! really empty.

use std::path::Path;

use anyhow::Context;
use k8s_openapi::api::core::v1::Event;
use serde::Serialize;
use usher_api::{GameServer, State, keys};
use usher_kube::Collection;

use crate::{
    connect,
    routing::{ATTEMPT_LABEL, ATTEMPTS_ANNOTATION, SUSPECTED_STRAY},
};

/// Keeps a label selector well inside the limits that proxies put on a URL.
const ATTEMPTS_PER_LIST: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stray {
    pub namespace: String,
    pub name: String,
    pub last_allocated: String,
    pub attempt: String,
}

pub fn attempt_in(message: &str) -> Option<&str> {
    let rest = message.split_once(ATTEMPT_LABEL)?.1.strip_prefix('=')?;
    rest.split(|c: char| !c.is_ascii_hexdigit()).next().filter(|id| !id.is_empty())
}

pub async fn given_up(kubeconfig: Option<&Path>) -> anyhow::Result<Vec<String>> {
    let warnings = Collection::of::<Event>().with_fields(&format!("reason={SUSPECTED_STRAY}"));
    let cluster = connect::cluster(kubeconfig, None).await?;
    let events: Vec<Event> = cluster.list(&warnings).await.context("cannot list the gateway's Events")?;
    Ok(events.iter().flat_map(attempts_of).map(String::from).collect())
}

/// An older gateway's Event has no annotation, and names its one attempt in its message.
fn attempts_of(event: &Event) -> Vec<&str> {
    // They go into a label selector, and anyone can write an Event.
    let is_attempt = |id: &&str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    match event.metadata.annotations.as_ref().and_then(|all| all.get(ATTEMPTS_ANNOTATION)) {
        Some(attempts) => attempts.split(',').filter(is_attempt).collect(),
        None => event.message.as_deref().and_then(attempt_in).into_iter().collect(),
    }
}

pub async fn allocated_for(attempts: &[String], kubeconfig: &Path) -> anyhow::Result<Vec<Stray>> {
    let cluster = connect::cluster(Some(kubeconfig), None).await?;
    let mut strays = Vec::new();
    for batch in attempts.chunks(ATTEMPTS_PER_LIST) {
        let labelled =
            Collection::of::<GameServer>().labelled(&format!("{ATTEMPT_LABEL} in ({})", batch.join(",")));
        let servers: Vec<GameServer> =
            cluster.list(&labelled).await.context("cannot list the remote cluster's GameServers")?;
        let is_held = |server: &&GameServer| {
            server.status.state == State::Allocated && server.metadata.deletion_timestamp.is_none()
        };
        strays.extend(servers.iter().filter(is_held).map(|server| Stray {
            namespace: server.metadata.namespace.clone().unwrap_or_default(),
            name: server.metadata.name.clone().unwrap_or_default(),
            last_allocated: server.annotation(keys::LAST_ALLOCATED).unwrap_or_default().to_owned(),
            attempt: server.label(ATTEMPT_LABEL).unwrap_or_default().to_owned(),
        }));
    }
    strays.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(strays)
}
