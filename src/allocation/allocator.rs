//! The handle through which everything allocates.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Node;
use opentelemetry::metrics::Meter;
use tokio::time::timeout;
use tokio_util::{sync::DropGuard, task::AbortOnDropHandle};

use super::{
    Allocation, Error, Funnel, Key, Request, Terms, ValidRequest,
    desk::{Desk, Search},
    engine::{Engine, Settings},
    funnel::funnel,
    metrics::{self, Metrics},
    record::{Server, Watched},
    vitals::Vitals,
};
use crate::{
    cluster::{ApiError, Cluster, Collection, Events, Subject, Watch},
    resources::GameServer,
};

/// The longest that a call through the public interface takes.
const DEADLINE: Duration = Duration::from_secs(30);
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(120);

/// Allocates GameServers in one cluster. Make one and clone it: clones share a watch and an index.
///
/// It needs `list`, `watch` and `patch` on GameServers in all namespaces, and uses `create` on Events if it
/// may. With `list` and `watch` on Nodes, it avoids those that are dead or about to go.
///
/// Dropping the future of a call gives the call up, and undoes its allocation if that was stored.
#[derive(Clone)]
pub struct Allocator(Arc<Parts>);

struct Parts {
    vitals: Arc<Vitals>,
    nodes: Watch,
    events: Events,
    _nurse: AbortOnDropHandle<()>,
    _stop_writers: DropGuard,
}

impl Allocator {
    /// Starts to watch the cluster's GameServers, and returns once it has them all.
    ///
    /// Metrics go to the global OpenTelemetry meter provider, if one was set before this call.
    pub async fn new(client: kube::Client) -> Result<Self, Error> {
        let meter = opentelemetry::global::meter("usher");
        let allocator = Self::start(&Cluster::new(client), Settings::default(), &meter);
        let listed = async {
            allocator.vitals().watch.first_list().await?;
            // Without the right to see Nodes, all count as healthy.
            allocator.0.nodes.first_list().await.or(Ok::<_, ApiError>(()))
        };
        let cause = match timeout(FIRST_LIST_TIMEOUT, listed).await {
            Ok(Ok(())) => return Ok(allocator),
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        Err(Error::Unavailable(format!("could not list GameServers: {cause}")))
    }

    /// Allocates a server in `namespace`.
    pub async fn allocate(&self, namespace: &str, request: &Request) -> Result<Allocation, Error> {
        let request = request.clone().validate().map_err(Error::Invalid)?;
        within_deadline(self.allocate_unkeyed(namespace, &request, false)).await
    }

    /// Allocates a server in `namespace`, or returns the one that `key` was given in the last ten minutes.
    ///
    /// This makes a retry safe, through any allocator or gateway of the cluster. A key is 1 to 256 printable
    /// ASCII characters, and must always come with the same request.
    pub async fn allocate_with_key(
        &self,
        namespace: &str,
        key: &str,
        request: &Request,
    ) -> Result<Allocation, Error> {
        let key = Key::parse(key.as_bytes()).map_err(|violation| Error::Invalid(vec![violation]))?;
        let request = request.clone().validate().map_err(Error::Invalid)?;
        within_deadline(self.allocate_keyed(namespace, &request, &key, Terms::new())).await
    }

    /// Waits until every write has been made, such as those that undo calls which were given up.
    ///
    /// Call it, with a time limit, before the process exits.
    pub async fn flush(&self) {
        let writers = &self.engine().writers;
        writers.close();
        writers.wait().await;
    }

    /// Returns at once. Requests are refused as unavailable until the first list has arrived.
    pub(crate) fn start(cluster: &Cluster, settings: Settings, meter: &Meter) -> Self {
        let engine = Engine::new(cluster.clone(), settings, Metrics::new(meter));
        metrics::observe(meter, Arc::downgrade(&engine));
        let (holder, observer) = (engine.clone(), engine.clone());
        let watch = cluster.watch_reusing(
            Collection::of::<GameServer>(),
            move |Watched(listed)| Watched(holder.read(|desk| desk.reuse(listed))),
            move |change| observer.observe(change),
        );
        let observer = engine.clone();
        let nodes = cluster.watch(Collection::of::<Node>(), move |change| {
            observer.update(|desk, _| desk.nodes_changed(change));
        });
        let vitals = Arc::new(Vitals::new(engine, watch));
        Self(Arc::new(Parts {
            nodes,
            events: cluster.events("GameServerAllocation-Allocator"),
            _nurse: AbortOnDropHandle::new(tokio::spawn(vitals.clone().nurse())),
            _stop_writers: vitals.engine.stop.clone().drop_guard(),
            vitals,
        }))
    }

    pub(crate) async fn allocate_unkeyed(
        &self,
        namespace: &str,
        request: &ValidRequest,
        live_nodes_only: bool,
    ) -> Result<Allocation, Error> {
        let mut search = Search::new(namespace, request, None);
        search.live_nodes_only = live_nodes_only;
        loop {
            if let Some((_, server)) = self.try_to_claim(&mut search, Desk::select).await? {
                self.announce(request, &server, &search);
                return Ok(Allocation::of(&server));
            }
        }
    }

    /// How each of the request's selectors narrows the servers of `namespace`.
    pub(crate) async fn funnels(
        &self,
        namespace: &str,
        request: &ValidRequest,
    ) -> Result<Vec<Funnel>, Error> {
        self.until_current().await?;
        let is_here = |server: &&Arc<Server>| server.key().namespace == namespace;
        let (servers, on_dead_nodes) = self.engine().read(|desk| {
            let servers: Vec<_> = desk.servers().filter(is_here).cloned().collect();
            let unusable = servers.iter().filter(|server| !desk.is_on_usable_node(server));
            let on_dead_nodes = unusable.map(|server| server.key().name.clone()).collect();
            (servers, on_dead_nodes)
        });
        let mut funnels = Vec::new();
        for selector in &request.selectors {
            funnels.push(funnel(request, selector, &servers, &on_dead_nodes));
            // Each is a pass over the whole namespace, and allocations come first.
            tokio::task::yield_now().await;
        }
        Ok(funnels)
    }

    /// Whether the Nodes have been listed, or cannot be.
    pub(crate) fn knows_nodes(&self) -> bool {
        self.0.nodes.is_synced() || self.0.nodes.condition().failure.is_some()
    }

    pub(crate) fn vitals(&self) -> &Vitals {
        &self.0.vitals
    }

    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.0.vitals.engine
    }

    /// Records a new allocation.
    pub(super) fn announce(&self, request: &Request, server: &Server, search: &Search<'_>) {
        self.engine().metrics.allocated(search.conflicts);
        let subject = || Subject::new::<GameServer>(server.key(), &server.identity.uid);
        let counters = request.counters.keys().filter(|name| server.counters.get(name).is_none());
        let lists = request.lists.keys().filter(|name| server.lists.get(name).is_none());
        let skipped: [(_, _, Vec<_>); 2] = [
            ("CounterActionError", "counter", counters.collect()),
            ("ListActionError", "list", lists.collect()),
        ];
        for (reason, kind, names) in skipped.iter().filter(|(_, _, names)| !names.is_empty()) {
            let lines: Vec<_> =
                names.iter().map(|name| format!("there is no {kind} {name:?} to act on")).collect();
            self.0.events.routine_warning(subject(), reason, &lines.join("\n"));
        }
        self.0.events.routine(subject(), "Allocated", "Allocated");
    }
}

async fn within_deadline(call: impl Future<Output = Result<Allocation, Error>>) -> Result<Allocation, Error> {
    let late = |_| Error::Unconfirmed(format!("no allocation was confirmed within {DEADLINE:?}"));
    timeout(DEADLINE, call).await.map_err(late)?
}
