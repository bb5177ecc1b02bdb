//! Finds the old server whose removal would give a blocked new server its room.
//!
//! The cache has neither other Pods nor what they request. A blocked rollout is rare, so they are read when needed.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{Node, Pod};
use rand::seq::SliceRandom as _;
use smol_str::SmolStr;
use tokio::time::Instant;
use usher_kube::{ApiError, Collection, ObjectKey, ObjectPath};

use super::{
    fit,
    rollout::Rollout,
    version::{Blocker, Versions},
};
use crate::controllers::{cache::Kind as _, context::Context, records::Server};

const FIRST_SEARCH: Duration = Duration::from_secs(1);
/// If the old version has given up servers already, their room may do. The scheduler retries within 10 s.
const FIRST_SEARCH_AFTER_A_CUT: Duration = Duration::from_secs(12);
const NEXT_SEARCH: Duration = Duration::from_secs(10);
const NODES_PER_SEARCH: usize = 5;

/// The server's name, if the rollout has been blocked for long enough and there is one.
pub async fn find(ctx: &Context, versions: &Versions, rollout: &Rollout<'_>) -> Option<SmolStr> {
    let blocker = due_blocker(ctx, versions, rollout)?;
    let mut by_node = BTreeMap::<SmolStr, Vec<Arc<Server>>>::new();
    {
        // A match plays on, but is not replaced. That is the only way forward when no server is spare.
        let may_be_in_use = rollout.wanted_ready() == 0;
        let stores = ctx.cache.lock();
        let sets = versions.old.iter().filter(|version| version.counted.size > 0);
        for server in sets.flat_map(|version| stores.members(&version.set)) {
            if (may_be_in_use || !server.state.is_in_use()) && !server.is_leaving() && !server.node.is_empty()
            {
                by_node.entry(server.node.clone()).or_default().push(server.clone());
            }
        }
    }
    let mut nodes: Vec<_> = by_node.into_iter().collect();
    // Those that are not Ready cost least. Among equals, each search tries other nodes.
    let has_started = |server: &Arc<Server>| !server.state.is_before_ready();
    nodes.iter_mut().for_each(|(_, servers)| servers.sort_by_key(has_started));
    nodes.shuffle(&mut rand::rng());
    nodes.sort_by_key(|(_, servers)| servers.iter().all(has_started));
    for (node, servers) in nodes.iter().take(NODES_PER_SEARCH) {
        match search(ctx, blocker, node, servers).await {
            Ok(None) => {}
            Ok(victim) => return victim,
            // The sets must be sized all the same, and the next search is due soon.
            Err(error) => {
                tracing::warn!(%node, %error, "cannot tell whether an old server is in a rollout's way");
            }
        }
    }
    None
}

fn due_blocker<'a>(ctx: &Context, versions: &'a Versions, rollout: &Rollout<'_>) -> Option<&'a Blocker> {
    let (active, now) = (versions.active.as_ref()?, Instant::now());
    let is_moving = active.is_starting || versions.old.iter().any(|version| version.is_freeing_room);
    let blocker = active.blocker.as_ref().filter(|_| !is_moving);
    let stores = &mut *ctx.cache.lock();
    let due = &mut stores.owner_state(active.set.uid())?.victim_search;
    let wait = if rollout.ready() < rollout.wanted_ready() { FIRST_SEARCH_AFTER_A_CUT } else { FIRST_SEARCH };
    *due = blocker.map(|_| due.unwrap_or(now + wait));
    if (*due)? > now {
        return None;
    }
    *due = Some(now + NEXT_SEARCH);
    blocker
}

async fn search(
    ctx: &Context,
    blocker: &Blocker,
    node: &str,
    servers: &[Arc<Server>],
) -> Result<Option<SmolStr>, ApiError> {
    let on_node = Collection::of::<Pod>().with_fields(&format!("spec.nodeName={node}"));
    let pods: Vec<Pod> = ctx.cluster.list(&on_node).await?;
    let mut candidates =
        servers.iter().filter_map(|server| pods.iter().find(|pod| ObjectKey::of(*pod) == server.key));
    let victim = match blocker {
        Blocker::Quota(refusal) => candidates.find(|victim| fit::frees_quota(victim, refusal)),
        Blocker::Unschedulable(key) => {
            let new: Pod = ctx.cluster.get(&ObjectPath::of::<Pod>(key)).await?;
            // The controllers may list Nodes, but not get them.
            let nodes: Vec<Node> = ctx.cluster.list(&Collection::of::<Node>().named(node)).await?;
            let is_waiting = new.spec.as_ref().is_some_and(|spec| spec.node_name.is_none());
            let Some(node) = nodes.first().filter(|_| is_waiting) else { return Ok(None) };
            candidates.find(|victim| fit::makes_room(victim, &new, node, &pods))
        }
    };
    Ok(victim.and_then(|pod| pod.metadata.name.as_deref()).map(SmolStr::from))
}
