//! One watcher: a task for each cluster in its scope, and the one stream that their events go into.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt as _, Stream, stream};
use tokio::{
    sync::{Semaphore, mpsc},
    task::{AbortHandle, JoinSet},
    time::timeout,
};
use tokio_util::task::TaskTracker;
use tonic::Status;
use usher_allocation::Selection;
use usher_kube::{Tasks, resume_panic};

use super::{
    cluster_watch::{ClusterWatch, Events},
    fanout::Fanouts,
    list::origin_of,
    scope::Scope,
};
use crate::{
    routing::{
        Permit,
        table::{Location, Route, RouteTable},
    },
    wire::{
        failure::write_failure,
        pb::usher::{ServerEvent, server_event::Type},
        servers::write_cluster_event,
    },
};

/// Well within the 60 s for which proxies let a stream be quiet.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub struct Watcher {
    pub table: Arc<RouteTable>,
    pub fanouts: Arc<Fanouts>,
    pub watched_servers: Arc<Semaphore>,
    pub scope: Scope,
    pub selection: Arc<Selection>,
    pub _permit: Permit,
}

impl Watcher {
    pub fn start(self, tasks: &Tasks) -> impl Stream<Item = Result<ServerEvent, Status>> + use<> {
        let (events, unsent) = mpsc::channel(8);
        let task = tasks.spawn("watcher", async move {
            let status = self.run(&events).await;
            let _ = events.send(Box::new(Err(status))).await;
        });
        stream::unfold((unsent, task), |(mut unsent, task)| async {
            let event = match timeout(HEARTBEAT, unsent.recv()).await {
                Ok(event) => *event?,
                Err(_) => Ok(marker(Type::Heartbeat)),
            };
            Some((event, (unsent, task)))
        })
    }

    /// Follows the policies as they change, until a cluster's task fails the watch.
    async fn run(self, events: &Events) -> Status {
        let (mut clusters, syncing) = (Clusters::default(), TaskTracker::new());
        let mut synced = pin!(syncing.wait().fuse());
        loop {
            let mut table_changed = pin!(self.table.next_change());
            // Boxed, so that a watcher holds no memory for it in between.
            if let Err(status) = Box::pin(self.follow_policies(&mut clusters, events, &syncing)).await {
                return status;
            }
            syncing.close();
            loop {
                tokio::select! {
                    () = &mut table_changed => break,
                    () = &mut synced => drop(events.send(Box::new(Ok(marker(Type::Synced)))).await),
                    Some(ended) = clusters.tasks.join_next() => match resume_panic(ended) {
                        Some(status) => return status,
                        None => continue,
                    },
                }
            }
        }
    }

    async fn follow_policies(
        &self,
        clusters: &mut Clusters,
        events: &Events,
        syncing: &TaskTracker,
    ) -> Result<(), Status> {
        let routes = self.scope.remaining_routes(&self.table).await.map_err(write_failure)?;
        let key_of = |route: &Route| (route.location(), route.policy.destination);
        let (is_routed, mut gone) = (self.scope.policies.is_some(), std::mem::take(&mut clusters.by_route));
        let kept = routes.iter().filter_map(|route| gone.remove_entry(&key_of(route)));
        clusters.by_route = kept.collect();
        for (route, task) in gone.into_values() {
            task.abort();
            // Or an event of that cluster could follow.
            while !task.is_finished() {
                clusters.tasks.join_next().await.and_then(resume_panic).map_or(Ok(()), Err)?;
            }
            let event = write_cluster_event(
                Type::Removed,
                origin_of(&route, is_routed),
                "its policy has changed or gone".to_owned(),
            );
            let _ = events.send(Box::new(Ok(event))).await;
        }
        for route in routes {
            clusters.by_route.entry(key_of(&route)).or_insert_with(|| {
                let watch = ClusterWatch::new(self, route.clone(), events.clone(), syncing.token());
                (route, clusters.tasks.spawn(watch.run()))
            });
        }
        Ok(())
    }
}

#[derive(Default)]
struct Clusters {
    tasks: JoinSet<Status>,
    by_route: HashMap<(Location, u64), (Arc<Route>, AbortHandle)>,
}

fn marker(kind: Type) -> ServerEvent {
    ServerEvent { r#type: kind.into(), ..ServerEvent::default() }
}
