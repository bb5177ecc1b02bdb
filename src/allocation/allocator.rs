//! The handle through which everything allocates.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Node;
use opentelemetry::metrics::Meter;
use smol_str::SmolStr;
use tokio::{
    task::yield_now,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::{sync::DropGuard, task::AbortOnDropHandle};
use usher_api::GameServer;
use usher_kube::{ApiError, Cluster, Collection, ObjectKey, Watch, clock};

use super::{
    Allocation, Attempt, Error, Failure, Funnel, Key, Options, Page, PageRequest, ReleaseError, Released,
    Request, Revoked, SelectorKey, Settings, ValidRequest,
    cache::{Budget, Cache, Changes, First, KeyChanges},
    context::Context,
    health::Health,
    metrics,
    ops::{self, Backend},
};

/// The longest that a call through the public interface takes.
const DEADLINE: Duration = Duration::from_secs(30);
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(120);

/// Allocates GameServers in one cluster. Make one and clone it: clones share a watch and a cache.
///
/// It needs `list`, `watch` and `patch` on GameServers in all namespaces, and uses `create` on Events if it
/// may. With `list` and `watch` on Nodes, it avoids those that are dead or about to go.
///
/// Dropping the future of a call gives the call up, and undoes its allocation if that was stored.
#[derive(Clone)]
pub struct Allocator(Arc<Inner>);

struct Inner {
    backend: Backend,
    nodes: Watch,
    _monitor: AbortOnDropHandle<()>,
    _writers: DropGuard,
}

impl Allocator {
    /// Starts to watch the cluster's GameServers, and returns once it has them all.
    ///
    /// Metrics go to the global OpenTelemetry meter provider, if one was set before this call.
    pub async fn new(client: kube::Client) -> Result<Self, Error> {
        let meter = opentelemetry::global::meter("usher");
        let allocator = Self::start(&Cluster::new(client), Settings::default(), &meter);
        let listed = async {
            allocator.health().watch().first_list().await?;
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
        self.allocate_checked(namespace, request, None).await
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
        self.allocate_checked(namespace, request, Some((&key, Attempt::random()))).await
    }

    /// Waits until every write has been made, such as those that undo calls which were given up.
    ///
    /// Call it, with a time limit, before the process exits.
    pub async fn flush(&self) {
        self.0.backend.context.flush().await;
    }

    async fn allocate_checked(
        &self,
        namespace: &str,
        request: &Request,
        key: Option<(&Key, Attempt)>,
    ) -> Result<Allocation, Error> {
        let request = request.clone().validate().map_err(Error::Invalid)?;
        let call = self.allocate_with(namespace, &request, Options { key, ..Options::default() });
        let late = |_| Error::Unconfirmed(format!("no allocation was confirmed within {DEADLINE:?}"));
        timeout(DEADLINE, call).await.map_err(late)?.map_err(Error::of)
    }
}

/// What usher's own gateway uses.
#[doc(hidden)]
impl Allocator {
    /// Returns at once. Requests are refused as unavailable until the first list has arrived.
    pub fn start(cluster: &Cluster, settings: Settings, meter: &Meter) -> Self {
        let context = Context::new(cluster.clone(), settings, meter);
        metrics::observe(meter, Arc::downgrade(&context));
        let servers = cluster.watch_with(Collection::of::<GameServer>(), context.observer());
        let of_nodes = context.clone();
        let nodes = cluster.watch(Collection::of::<Node>(), move |change| {
            of_nodes.update(|cache, _| cache.observe_nodes(change));
        });
        let health = Arc::new(Health::new(context.clone(), servers));
        Self(Arc::new(Inner {
            nodes,
            _monitor: cluster.tasks().spawn("API server monitor", health.clone().monitor()),
            _writers: context.stop_writers_on_drop(),
            backend: Backend::new(context, health),
        }))
    }

    pub fn health(&self) -> &Health {
        &self.0.backend.health
    }

    /// Whether the Nodes have been listed, or cannot be.
    pub fn knows_nodes(&self) -> bool {
        self.0.nodes.is_synced() || self.0.nodes.condition().failure.is_some()
    }

    pub async fn allocate_with(
        &self,
        namespace: &str,
        request: &ValidRequest,
        options: Options<'_>,
    ) -> Result<Allocation, Failure> {
        ops::allocate(&self.0.backend, namespace, request, options).await
    }

    /// Gives up another gateway's attempt. After an error it is remembered all the same, unless too many are.
    pub async fn revoke(&self, namespace: &str, attempt: Attempt) -> Result<Revoked, Failure> {
        ops::revoke(&self.0.backend, attempt.digest(namespace)).await
    }

    /// When `key` was given a receipt here, in Unix milliseconds.
    pub async fn find_receipt(&self, namespace: &str, key: &Key) -> Result<Option<i64>, Failure> {
        let Backend { context, health, .. } = &self.0.backend;
        health.until_current().await?;
        let key = key.digest(namespace);
        Ok(context.read(|cache| match cache.receipts().first(key, clock::now()) {
            First::None => None,
            First::Is(_, receipt) => Some(receipt.issued),
            First::Hidden => Some(0),
        }))
    }

    /// Whether a request with this key would be told that there is no server. Nothing is written.
    pub async fn is_full(
        &self,
        namespace: &str,
        request: &ValidRequest,
        key: Option<&Key>,
    ) -> Result<bool, Failure> {
        ops::is_full(&self.0.backend, namespace, request, key.map(|key| key.digest(namespace))).await
    }

    /// Whether the cache holds a receipt for `key`. It may lag, and the receipt may have expired.
    pub fn may_have_receipt(&self, namespace: &str, key: &Key) -> bool {
        let key = key.digest(namespace);
        self.0.backend.context.read(|cache| cache.receipts().has(key))
    }

    /// How the keys with a receipt in `namespace` have changed since an earlier answer's cursor, or else all of them.
    pub fn key_changes(&self, namespace: &str, cursor: Option<u64>) -> KeyChanges {
        self.0.backend.context.update(|cache, _| cache.key_changes(namespace, cursor))
    }

    /// Gives back an allocation at its holder's request.
    pub async fn release(&self, namespace: &str, attempt: Attempt) -> Result<Released, ReleaseError> {
        ops::release(&self.0.backend, attempt.digest(namespace)).await
    }

    /// For each of `keys`, some servers that match. It waits for there to be any, and at `until` returns none.
    pub async fn vacancies(
        &self,
        namespace: &str,
        keys: &[SelectorKey],
        until: Instant,
    ) -> Result<Vec<Vec<SmolStr>>, Failure> {
        let Backend { context, health, .. } = &self.0.backend;
        loop {
            let vacancy = context.next_vacancy();
            health.usable()?;
            let (mut offers, mut budget) = (Vec::new(), Budget::default());
            loop {
                context.update(|cache, now| {
                    let rest = keys.iter().skip(offers.len());
                    offers.extend(rest.map_while(|key| cache.vacancies(namespace, key, &mut budget, now)));
                });
                if offers.len() == keys.len() {
                    break;
                }
                budget.renew();
                yield_now().await;
            }
            if offers.iter().any(|servers| !servers.is_empty()) {
                return Ok(offers);
            }
            let nothing_comes = async {
                // A stalled watch would show nothing for a minute and more.
                while !health.is_current().await? {}
                sleep_until(until).await;
                Ok(Vec::new())
            };
            tokio::select! {
                biased;
                () = vacancy => {}
                nothing = nothing_comes => return nothing,
            }
        }
    }

    pub async fn list(&self, namespace: &str, request: PageRequest<'_>) -> Result<Page, Failure> {
        ops::list(&self.0.backend, namespace, request).await
    }

    /// Every change to the servers of `namespace` from now on.
    pub fn follow(&self, namespace: &str) -> Changes {
        self.0.backend.context.update(|cache, _| cache.follow_namespace(namespace))
    }

    /// How each of the request's selectors narrows the servers of `namespace`.
    pub async fn explain(&self, namespace: &str, request: &ValidRequest) -> Result<Vec<Funnel>, Failure> {
        ops::explain(&self.0.backend, namespace, request).await
    }

    /// How many servers of each Fleet are Ready, and how many Allocated.
    pub fn census(&self) -> Vec<(ObjectKey, [i32; 2])> {
        self.0.backend.context.read(Cache::census)
    }
}
