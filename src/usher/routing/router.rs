//! The handle that both front doors call, and the one loop that takes a request to its answer.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{Stream, stream};
use opentelemetry::metrics::Meter;
use smol_str::SmolStr;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::{AbortOnDropHandle, TaskTracker},
};
use tonic::Status;
use tracing::Instrument as _;
use usher_allocation::{
    Allocator, Failure, FailureKind, Key, Released, SelectorKey, ValidRequest, Violation,
};
use usher_api::demand::Announcement;
use usher_kube::{ApiError, Cluster, ObjectKey, Watch};

use super::{
    Caller, Network, Options, Overview, Permit, ReleaseToken, Routed, Settings,
    demand::{self, Announcer, DemandTracker, Stage},
    describe, explain,
    failover::{Failover, Failures, GeneratedKeys},
    limiter::Limiter,
    metrics::{self, Metrics},
    overview,
    queue::{Queue, Turn, Waiter},
    receipts::{self, KeyLock, RecentKeys},
    release,
    report::{LocalFleets, Publisher},
    request::{self, Request},
    retry::{self, Budget, Retry},
    revoke::Revoker,
    servers::{Search, Servers},
    table::{Plan, Policies, Resolver, Route, RouteTable, drain::Drains},
    upstream::{Limits, Local},
};
use crate::{
    telemetry::ObjectMeters,
    tls::Expiry,
    wire::{allocation::Envelope, pb::usher as pb},
};

/// A request stops waiting for a stalled cluster this long before its deadline, and so can still be told why.
const TIME_TO_ALLOCATE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Router(Arc<Inner>);

struct Inner {
    settings: Settings,
    cluster: Cluster,
    limiter: Arc<Limiter>,
    table: Arc<RouteTable>,
    queue: Arc<Queue>,
    servers: Servers,
    demand: Arc<DemandTracker>,
    recent_keys: Arc<RecentKeys>,
    revoker: Arc<Revoker>,
    stop_revoking: DropGuard,
    metrics: Arc<Metrics>,
    /// Keyed requests, the work that is done for those that wait, and the announcer.
    tasks: TaskTracker,
    has_been_ready: AtomicBool,
    _background: [AbortOnDropHandle<()>; 3],
}

impl Router {
    /// At `stop`, the requests that wait for a server are told to ask again.
    pub fn start(
        cluster: &Cluster,
        settings: Settings,
        network: Arc<dyn Network>,
        meter: &Meter,
        objects: &ObjectMeters,
        stop: CancellationToken,
    ) -> Self {
        // One upstream can hold half, so that a slow one leaves room for requests that go elsewhere.
        let per_upstream = settings.max_in_flight.div_ceil(2);
        let (policies, events) = (Policies::watch(cluster), cluster.events("usher-gateway"));
        let allocator = Allocator::start(cluster, settings.allocator(), meter);
        let name = settings.cluster_name.clone();
        let local = Local::new(
            name,
            allocator,
            LocalFleets::watch(cluster),
            policies.clone(),
            per_upstream,
            stop.clone(),
        );
        let table = RouteTable::new(policies, local);
        let limits = Limits { max_in_flight: per_upstream, max_connection_age: settings.max_connection_age };
        let resolver = Resolver::new(table.clone(), cluster.clone(), events.clone(), network, limits);
        let metrics = Arc::new(Metrics::new(meter, objects, table.clone(), settings.match_id_labels.clone()));
        let tasks = TaskTracker::new();
        let limiter = Limiter::new(settings.max_in_flight);
        let (lifetime, supervisor) = (settings.receipt_lifetime, cluster.tasks());
        let (demand, recent_keys) =
            (DemandTracker::new(table.clone()), RecentKeys::new(table.clone(), metrics.clone()));
        let announcer = Announcer::new(demand.clone(), cluster.clone());
        tasks.spawn(supervisor.supervised("demand announcer", announcer.run(stop.clone())));
        let queue = Queue::new(
            settings.max_waiting,
            table.clone(),
            demand.clone(),
            supervisor.clone(),
            tasks.clone(),
            stop,
            meter,
        );
        metrics::observe(meter, &limiter, &queue, &table, &demand);
        let stop_revoking = CancellationToken::new();
        Self(Arc::new(Inner {
            revoker: Revoker::new(
                table.clone(),
                events,
                metrics.clone(),
                lifetime,
                supervisor.clone(),
                stop_revoking.clone(),
            ),
            stop_revoking: stop_revoking.drop_guard(),
            servers: Servers::new(table.clone(), settings.clone(), supervisor.clone(), meter),
            has_been_ready: AtomicBool::new(false),
            _background: [
                supervisor.spawn("policy resolver", resolver.run()),
                supervisor.spawn("recent keys", recent_keys.clone().keep_sweeping()),
                supervisor.spawn("metric sweeper", metrics.clone().keep_sweeping()),
            ],
            cluster: cluster.clone(),
            settings,
            limiter,
            table,
            queue,
            demand,
            recent_keys,
            metrics,
            tasks,
        }))
    }

    /// Takes a permit for one request. Do it before reading the body, so that overload is refused cheaply.
    pub fn admit(&self, caller: Caller) -> Result<Permit, Failure> {
        self.0.limiter.acquire(caller).ok_or_else(|| {
            self.0.metrics.shed();
            Failure::unavailable("the gateway is overloaded: too many requests are in flight")
        })
    }

    /// Dropping the future of an unkeyed request undoes its allocation. A caller with a key can come back for
    /// its answer, so that call to a cluster runs to its end.
    pub fn allocate(
        &self,
        envelope: Envelope,
        options: Options,
        permit: Permit,
    ) -> impl Future<Output = Result<Routed, Failure>> {
        // Each future that it passes through would keep room for it, for as long as the request waits.
        let envelope = Box::new(envelope);
        async move {
            if options.key.is_none() || options.forwarded.is_some() {
                return self.handle(envelope, &options, permit).await;
            }
            let (router, _leaving) = (self.clone(), options.left.clone().drop_guard());
            let task = async move { router.handle(envelope, &options, permit).await };
            let ended = self.0.tasks.spawn(task.in_current_span()).await;
            ended.unwrap_or_else(|error| Err(Failure::unconfirmed(error.to_string())))
        }
    }

    /// Checks a request, serves it, and records how it ended.
    async fn handle(
        &self,
        envelope: Box<Envelope>,
        options: &Options,
        permit: Permit,
    ) -> Result<Routed, Failure> {
        let Envelope { namespace, multi_cluster, request: spec } = *{ envelope };
        let is_routed =
            matches!(request::policies_for(multi_cluster.clone(), options, &self.0.settings), Ok(Some(_)));
        let mut timer = self.0.metrics.time_request(is_routed, options.forwarded.is_some(), spec.scheduling);
        let request = Request::new(&namespace, spec, multi_cluster, options, &self.0.settings);
        let result = match &request {
            Ok(request) => {
                let mut waiter = Waiter::new(&self.0.queue, request, permit);
                let result = self.route(request, &mut waiter).await;
                waiter.finish(&result);
                result
            }
            Err(failure) => Err(failure.clone()),
        };
        let spec = request.as_ref().ok().map(|request| &request.spec);
        timer.finish(&result, &namespace, spec);
        if let (Some(hook), Ok(routed)) = (&options.audit, &result) {
            hook(routed);
        }
        result
    }

    /// The retry loop. The large futures are boxed, so that a request which waits holds no memory for them.
    async fn route(&self, request: &Request<'_>, waiter: &mut Waiter<'_>) -> Result<Routed, Failure> {
        let mut plan = Box::pin(self.first_plan(request, waiter)).await?;
        let (mut turn, mut maybe_written, mut keys) = (None, false, GeneratedKeys::new());
        loop {
            let (result, is_repeat) = Box::pin(self.pass(request, &mut plan, turn.take(), &mut keys)).await?;
            // The gateway that made the plan counts a request, once. The wait queue does so for those that wait.
            let is_demand = request.options.forwarded.is_none() && !is_repeat && !waiter.has_waited();
            let count = |plan: &Plan, served: Option<&Routed>| {
                is_demand.then(|| self.0.demand.count(&request.spec, plan, Stage::Answered, served));
            };
            let failure = match result {
                Ok(routed) => {
                    count(&plan, Some(&routed));
                    return Ok(routed);
                }
                Err(failures) => waiter.note(&plan, failures).maybe_written(maybe_written),
            };
            maybe_written = failure.maybe_written;
            plan = match retry::decide(&failure, budget(request)) {
                Retry::No if failure.refuses_key() => return Err(failure),
                Retry::No => {
                    count(&plan, None);
                    return Err(failure);
                }
                Retry::After(pause) => {
                    sleep(pause).await;
                    Box::pin(self.first_plan(request, waiter)).await?
                }
                Retry::WhenRecovered => {
                    let last_start =
                        request.deadline.checked_sub(TIME_TO_ALLOCATE).unwrap_or(request.deadline);
                    let recovery = self.allocator().health().recovers_by(last_start);
                    if Box::pin(request.options.left.run_until_cancelled(recovery)).await != Some(true) {
                        return Err(failure);
                    }
                    plan
                }
                Retry::WhenCapacity => {
                    drop((plan, failure));
                    let next = Box::pin(waiter.next_turn()).await;
                    let (plan, next) = next.map_err(|failure| failure.maybe_written(maybe_written))?;
                    turn = Some(next);
                    plan
                }
            };
        }
    }

    /// A request that may wait does not pass those that wait already.
    async fn first_plan(&self, request: &Request<'_>, waiter: &Waiter<'_>) -> Result<Plan, Failure> {
        match self.0.table.plan(request).await {
            Ok(plan) => Ok(waiter.without_lines(plan).await),
            // A retry gets its server even if no region is fit for it any more.
            Err(refusal @ Failure { kind: FailureKind::Invalid(_), .. }) => {
                let mut plan = Plan::new();
                drop(self.0.recent_keys.lock(request, &mut plan).await);
                if plan.is_empty() { Err(refusal) } else { Ok(plan) }
            }
            Err(failure) => Err(failure),
        }
    }

    /// One failover along `plan`, which begins at any cluster that has the key's receipt. Also says whether one had.
    async fn pass(
        &self,
        request: &Request<'_>,
        plan: &mut Plan,
        turn: Option<Turn>,
        keys: &mut GeneratedKeys,
    ) -> Result<(Result<Routed, Failures>, bool), Failure> {
        let Inner { settings, recent_keys, revoker, metrics, .. } = &*self.0;
        let lock = recent_keys.lock(request, plan).await?;
        let is_repeat =
            lock.as_ref().map_or_else(|| receipts::is_at_first(request, plan), KeyLock::is_repeat);
        let failover = Failover::new(request, plan, revoker, metrics, settings.call_timeout, keys, is_repeat);
        let result = Turn::spend(turn, || failover.run()).await;
        if let (Some(lock), Ok(routed)) = (lock, &result) {
            lock.answered(routed);
        }
        Ok((result, is_repeat))
    }

    /// Everything that is done to a spec before a cluster is asked.
    pub fn check(
        &self,
        spec: usher_allocation::Request,
        options: &Options,
    ) -> Result<ValidRequest, Vec<Violation>> {
        request::check(spec, options, &self.0.settings)
    }

    /// A dry run. It writes nothing, and changes no circuit breaker.
    pub async fn explain(&self, envelope: Envelope, options: &Options) -> Result<pb::Explanation, Failure> {
        let Envelope { namespace, multi_cluster, request: spec } = envelope;
        let request = Request::new(&namespace, spec, multi_cluster, options, &self.0.settings)?;
        explain::explain(&self.0.table, &request).await
    }

    pub async fn release(
        &self,
        token: &ReleaseToken,
        deadline: Option<Instant>,
    ) -> Result<(Released, Arc<Route>), Status> {
        let longest = Instant::now() + self.0.settings.total_timeout;
        let deadline = deadline.map_or(longest, |deadline| deadline.min(longest));
        let late = |_| Status::deadline_exceeded("the release was not confirmed in time; ask again");
        timeout_at(deadline, release::release(&self.0.table, token)).await.map_err(late)?
    }

    pub fn servers(&self) -> &Servers {
        &self.0.servers
    }

    /// The servers that `text` names, in this cluster and in those of every policy.
    pub async fn search(&self, text: &str) -> Search {
        self.0.servers.search(text).await
    }

    /// The regions of a namespace's policies, by name.
    pub async fn regions(&self, namespace: &str) -> Result<Vec<pb::Region>, Failure> {
        Ok(describe::regions(&self.0.table.routes_in(namespace).await?))
    }

    /// For each of `keys`, some servers of this cluster that match. It waits a while for there to be any.
    pub async fn vacancies(
        &self,
        namespace: &str,
        keys: &[SelectorKey],
    ) -> Result<Vec<Vec<SmolStr>>, Failure> {
        self.0.table.local().vacancies(namespace, keys).await
    }

    /// Whether a forward to this cluster would be told that there is no server.
    pub async fn is_full(
        &self,
        namespace: &str,
        request: &ValidRequest,
        key: Option<&Key>,
    ) -> Result<bool, Failure> {
        let is_drained = self.0.table.policies().settled_drains().await.cover(namespace);
        Ok(!is_drained && self.allocator().is_full(namespace, request, key).await?)
    }

    /// Stores one gateway's demand in this cluster, in place of what it last said.
    pub async fn announce(&self, namespace: &str, source: &str, all: &Announcement) -> Result<(), ApiError> {
        demand::store_demand(&self.0.cluster, namespace, source, all).await
    }

    /// This cluster's report on `namespace`, for another gateway.
    pub fn report(
        &self,
        namespace: String,
        max_keys: usize,
    ) -> impl Stream<Item = pb::ClusterReport> + use<> {
        let publisher = Publisher::new(self.0.table.local().clone(), namespace, max_keys);
        stream::unfold(publisher, |mut publisher| async { Some((publisher.next().await, publisher)) })
    }

    pub fn overview(&self) -> Overview {
        let Inner { table, demand, metrics, limiter, queue, .. } = &*self.0;
        overview::overview(table, demand, &metrics.recorder, limiter.in_flight(), queue.len())
    }

    /// Puts on the status page a request that never came here. Only the caller in `usher dev` can tell of one.
    pub fn record_lost_request(&self, reason: &str, took: Duration) {
        self.0.metrics.unanswered(reason, false, Some(took));
    }

    /// By policy, those of the certificates by which its cluster is reached.
    pub fn expiries(&self) -> Vec<(ObjectKey, Vec<Expiry>)> {
        let of = |route: &Route| route.endpoints().iter().flat_map(|endpoint| endpoint.expiries()).collect();
        self.0.table.all_routes().iter().map(|route| (route.policy.key.clone(), of(route))).collect()
    }

    /// Ready once servers, nodes and policies have been listed, or those that are to be had.
    /// It then stays ready: through an outage of the API server, other clusters can still serve.
    pub fn readiness(&self) -> Result<(), String> {
        let is_refused = |watch: &Watch| {
            let failure = watch.condition().failure;
            matches!(failure, Some(ApiError::NotFound(_) | ApiError::Refused { code: 403, .. }))
        };
        let (servers, policies) = (self.allocator().health().watch(), self.0.table.policies().informer());
        let is_ready = || match (servers.is_synced(), self.0.table.is_settled()) {
            (true, true) => self.allocator().knows_nodes(),
            (true, false) => is_refused(policies),
            (false, true) => is_refused(servers),
            (false, false) => false,
        };
        if self.0.has_been_ready.load(Relaxed) || is_ready() {
            self.0.has_been_ready.store(true, Relaxed);
            return Ok(());
        }
        let failure = servers.condition().failure.or(policies.condition().failure);
        Err(failure.map_or_else(|| "listing GameServers, Nodes and policies".into(), |it| it.to_string()))
    }

    /// Finishes what callers have left behind, for at most `limit`.
    pub async fn flush(&self, limit: Duration) {
        let finished = async {
            self.0.tasks.close();
            self.0.tasks.wait().await;
            tokio::join!(self.allocator().flush(), self.0.revoker.idle());
        };
        let _ = timeout(limit, finished).await;
    }

    /// Records every attempt whose outcome is still unknown as a suspected stray. The process must be about to exit.
    pub async fn abandon_attempts(&self) {
        self.0.stop_revoking.token().cancel();
        self.0.revoker.abandon().await;
    }

    pub fn cluster_name(&self) -> &str {
        &self.0.settings.cluster_name
    }

    /// Those of this cluster.
    pub fn drains(&self) -> Arc<Drains> {
        self.0.table.policies().drains()
    }

    pub fn allocator(&self) -> &Allocator {
        self.0.table.local().allocator()
    }
}

fn budget(request: &Request<'_>) -> Budget {
    Budget {
        may_queue: !request.options.wait.is_zero(),
        is_routed: request.is_routed(),
        is_forwarded: request.options.forwarded.is_some(),
        has_left: request.options.left.is_cancelled(),
        spent: request.began.elapsed(),
        left: request.deadline.saturating_duration_since(Instant::now()),
    }
}
