//! Finds the old server whose removal would give a blocked new server its room.
//!
//! Nothing reserves that room, so no server is given up while another owner's Pod waits that could take it.
//!
//! The cache has neither other Pods nor what they request. A blocked rollout is rare, so they are read when needed.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{Node, Pod};
use rand::seq::SliceRandom as _;
use smol_str::SmolStr;
use tokio::time::Instant;
use usher_api::Fleet;
use usher_kube::{ApiError, Collection, ObjectKey, ObjectPath};

use super::{
    fit,
    rollout::Rollout,
    version::{Blocker, Versions},
};
use crate::controllers::{cache::Object as _, context::Context, records::Server};

const FIRST_SEARCH: Duration = Duration::from_secs(1);
/// If the old version has given up servers already, their room may do. The scheduler retries within 10 s.
const FIRST_SEARCH_AFTER_A_CUT: Duration = Duration::from_secs(12);
const NEXT_SEARCH: Duration = Duration::from_secs(10);
const NODES_PER_SEARCH: usize = 5;

/// The server's name, if the rollout has been blocked for long enough and there is one.
pub async fn find(
    ctx: &Context,
    fleet: &Fleet,
    versions: &Versions,
    rollout: &Rollout<'_>,
) -> Option<SmolStr> {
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
    let mut search = Search { ctx, versions, blocker, unbound: None, rival: None };
    for (node, servers) in nodes.iter().take(NODES_PER_SEARCH) {
        match search.on_node(node, servers).await {
            Ok(None) => {}
            Ok(victim) => return victim,
            // The sets must be sized all the same, and the next search is due soon.
            Err(error) => {
                tracing::warn!(%node, %error, "cannot tell whether an old server is in a rollout's way");
            }
        }
    }
    let (rival, fleet) = (search.rival?, fleet.key());
    // Whoever reads this Fleet's Events need not be allowed to see other namespaces.
    let rival = if rival.namespace == fleet.namespace { &rival.name } else { "in another namespace" };
    let message = format!(
        "no old server is given up, because the Pending Pod {rival} could take its room; the rollout waits until \
         there is more room or that Pod is gone"
    );
    ctx.warn_fleet(&fleet, "PreemptionBlocked", &message);
    None
}

fn due_blocker<'a>(ctx: &Context, versions: &'a Versions, rollout: &Rollout<'_>) -> Option<&'a Blocker> {
    let (active, now) = (versions.active.as_ref()?, Instant::now());
    let is_moving = active.is_starting
        || active.is_settling()
        || versions.old.iter().any(|version| version.is_freeing_room);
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

/// One search, over several nodes.
struct Search<'a> {
    ctx: &'a Context,
    versions: &'a Versions,
    blocker: &'a Blocker,
    /// The Pods of other owners that have no node, once they have been read.
    unbound: Option<Vec<Pod>>,
    /// One of those, on whose account a server was spared.
    rival: Option<ObjectKey>,
}

impl Search<'_> {
    async fn on_node(&mut self, node: &str, servers: &[Arc<Server>]) -> Result<Option<SmolStr>, ApiError> {
        let (cluster, name) = (&self.ctx.cluster, |pod: &Pod| ObjectKey::of(pod).name);
        let pods = self.pods_on(node).await?;
        let mut candidates =
            servers.iter().filter_map(|server| pods.iter().find(|pod| ObjectKey::of(*pod) == server.key));
        let key = match self.blocker {
            Blocker::Quota(refusal) => {
                return Ok(candidates.find(|victim| fit::frees_quota(victim, refusal)).map(name));
            }
            Blocker::Unschedulable(key) => key,
        };
        let new: Pod = cluster.get(&ObjectPath::of::<Pod>(key)).await?;
        // The controllers may list Nodes, but not get them.
        let nodes: Vec<Node> = cluster.list(&Collection::of::<Node>().named(node)).await?;
        let is_waiting = new.spec.as_ref().is_some_and(|spec| spec.node_name.is_none());
        let Some(node) = nodes.first().filter(|_| is_waiting) else { return Ok(None) };
        for victim in candidates {
            if fit::makes_room(victim, &new, node, &pods) {
                let Some(rival) = fit::rival(victim, &new, node, &pods, self.unbound().await?) else {
                    return Ok(Some(name(victim)));
                };
                self.rival = Some(ObjectKey::of(rival));
            }
        }
        Ok(None)
    }

    async fn unbound(&mut self) -> Result<&[Pod], ApiError> {
        if self.unbound.is_none() {
            let mut pods = self.pods_on("").await?;
            let stores = self.ctx.cache.lock();
            pods.retain(|pod| {
                let set = stores.servers.get(&ObjectKey::of(pod)).and_then(|server| server.set.as_ref());
                !set.is_some_and(|set| self.versions.all().any(|version| version.set.uid() == set.uid))
            });
            self.unbound = Some(pods);
        }
        Ok(self.unbound.as_deref().unwrap_or_default())
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        self.ctx.cluster.list(&Collection::of::<Pod>().with_fields(&format!("spec.nodeName={node}"))).await
    }
}
