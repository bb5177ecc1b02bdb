//! The handle that both front doors call, and its life from start to flush.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use opentelemetry::metrics::Meter;
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use tracing::Instrument as _;

use super::{
    Call, Caller, Error, Network, Pass, Routed,
    admission::Admission,
    directory::{Directory, Target, Way},
    drain::Drains,
    metrics::{self, Metrics},
    resolver::Resolver,
    revocation::Revoker,
    waiting::Waiting,
};
use crate::{
    allocation::{self, Allocator, Inquiry},
    cluster::{ApiError, Cluster, Watch},
};

#[derive(Clone, Debug)]
pub struct Settings {
    /// What this cluster is called when no policy names it.
    pub cluster_name: Arc<str>,
    /// Whether a request that has no `multiClusterSetting` is routed by policy.
    pub route_by_policy: bool,
    /// The most for one call to one cluster, when routing by policy.
    pub call_timeout: Duration,
    /// The most for a whole request.
    pub total_timeout: Duration,
    pub max_in_flight: usize,
    /// Requests that wait for a server count against this limit instead.
    pub max_waiting: usize,
    /// Whether requests are kept from setting the labels and annotations that the controllers own.
    pub protect_agones_metadata: bool,
    /// Without it, everything about counters and lists is dropped from requests, as Agones does.
    pub counts_and_lists: bool,
    pub allocator: allocation::Settings,
}

#[derive(Clone)]
pub struct Router(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub settings: Settings,
    pub allocator: Allocator,
    pub directory: Arc<Directory>,
    pub revoker: Revoker,
    pub admission: Arc<Admission>,
    /// As for each remote, so that a slow API server here leaves places for requests that go elsewhere.
    pub local_places: Semaphore,
    pub metrics: Arc<Metrics>,
    pub cluster: Cluster,
    pub waiting: Waiting,
    pub stop: CancellationToken,
    /// Keyed requests, and the work that is done for those that wait.
    pub tasks: TaskTracker,
    has_been_ready: AtomicBool,
    _resolver: AbortOnDropHandle<()>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.revoker.stop();
    }
}

impl Router {
    /// At `stop`, the requests that wait for a server are told to ask again.
    pub fn start(
        cluster: &Cluster,
        settings: Settings,
        network: Arc<dyn Network>,
        meter: &Meter,
        stop: CancellationToken,
    ) -> Self {
        let (directory, events) = (Directory::new(cluster), cluster.events("usher-gateway"));
        let (metrics, places) = (Arc::new(Metrics::new(meter)), settings.max_in_flight.div_ceil(2));
        let resolver = Resolver::new(directory.clone(), cluster.clone(), events.clone(), network, places);
        let shared = Arc::new(Shared {
            allocator: Allocator::start(cluster, settings.allocator, meter),
            revoker: Revoker::new(
                directory.clone(),
                events,
                metrics.clone(),
                settings.allocator.receipt_lifetime,
            ),
            admission: Admission::new(settings.max_in_flight),
            local_places: Semaphore::new(places),
            cluster: cluster.clone(),
            waiting: Waiting::new(settings.max_waiting, meter),
            stop,
            tasks: TaskTracker::new(),
            has_been_ready: AtomicBool::new(false),
            _resolver: AbortOnDropHandle::new(tokio::spawn(resolver.run())),
            settings,
            directory,
            metrics,
        });
        let observed = Arc::downgrade(&shared);
        metrics::observe(meter, move || observed.upgrade().map(Router));
        Self(shared)
    }

    /// Takes a place for one request. Do it before reading the body, so that overload is refused cheaply.
    pub fn admit(&self, caller: Caller) -> Result<Pass, Error> {
        self.0.admission.admit(caller).ok_or_else(|| {
            self.0.metrics.shed();
            Error::not_written("the gateway is overloaded: too many requests are in flight")
        })
    }

    /// Dropping the future of an unkeyed request undoes its allocation. A caller with a key can come back for
    /// its answer, so that call to a cluster runs to its end.
    pub fn allocate(
        &self,
        inquiry: Inquiry,
        call: Call,
        pass: Pass,
    ) -> impl Future<Output = Result<Routed, Error>> {
        // Each future that it passes through would keep room for it, for as long as the request waits.
        let inquiry = Box::new(inquiry);
        async move {
            if call.key.is_none() || call.forwarded.is_some() {
                return self.dispatch(inquiry, &call, pass).await;
            }
            let (router, _leaving) = (self.clone(), call.left.clone().drop_guard());
            let task = async move { router.dispatch(inquiry, &call, pass).await };
            let ended = self.0.tasks.spawn(task.in_current_span()).await;
            ended.unwrap_or_else(|error| {
                Err(Error::Unavailable { message: error.to_string(), certainty: None })
            })
        }
    }

    /// Ready once servers, nodes and policies have been listed, or one has and the other is not to be had.
    /// It then stays ready: through an outage of the API server, other clusters can still serve.
    pub fn readiness(&self) -> Result<(), String> {
        let is_refused = |watch: &Watch| {
            matches!(
                watch.condition().failure,
                Some(ApiError::NotFound(_) | ApiError::Refused { code: 403, .. })
            )
        };
        let (servers, policies) = (&self.0.allocator.vitals().watch, &self.0.directory.policy_watch);
        let is_ready = || match (servers.is_synced(), self.0.directory.is_settled()) {
            (true, true) => self.0.allocator.knows_nodes(),
            (true, false) => is_refused(policies),
            (false, true) => is_refused(servers),
            (false, false) => false,
        };
        if self.0.has_been_ready.load(Relaxed) || is_ready() {
            self.0.has_been_ready.store(true, Relaxed);
            return Ok(());
        }
        let failure = servers.condition().failure.or(policies.condition().failure);
        Err(failure.map_or_else(
            || "listing GameServers, Nodes and policies".to_owned(),
            |failure| failure.to_string(),
        ))
    }

    /// Finishes what callers have left behind, for at most `limit`.
    pub async fn flush(&self, limit: Duration) {
        let finished = async {
            self.0.tasks.close();
            self.0.tasks.wait().await;
            tokio::join!(self.0.allocator.flush(), self.0.revoker.idle());
        };
        let _ = timeout(limit, finished).await;
        self.0.revoker.stop();
        self.0.revoker.idle().await;
    }

    /// For each way to a cluster: its target, its endpoint, and what is wrong with it.
    pub fn ways(&self) -> Vec<(Arc<Target>, String, Option<String>)> {
        let mut ways = Vec::new();
        for target in self.0.directory.all_targets() {
            let mut add = |endpoint: String, trouble| ways.push((target.clone(), endpoint, trouble));
            match &target.way {
                Way::Local => add("local".into(), self.trouble_here()),
                Way::Remote(remotes) => remotes.iter().for_each(|r| add(r.endpoint.to_string(), r.trouble())),
                Way::Pending => {}
                Way::Broken(reason) => add("none".into(), Some(reason.clone())),
            }
        }
        ways
    }

    pub fn cluster_name(&self) -> &str {
        &self.0.settings.cluster_name
    }

    pub fn waiting(&self) -> usize {
        self.0.waiting.count()
    }

    /// Those of this cluster.
    pub fn drains(&self) -> Arc<Drains> {
        self.0.directory.drains()
    }

    pub fn allocator(&self) -> &Allocator {
        &self.0.allocator
    }
}
