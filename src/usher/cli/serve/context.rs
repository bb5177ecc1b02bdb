//! What a role is given to run on, and the order in which everything stops.

use std::{
    any::Any,
    collections::BTreeMap,
    io,
    net::SocketAddr,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::anyhow;
use futures::FutureExt;
use http::{Request, Response};
use opentelemetry::{KeyValue, metrics::Meter};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use usher_api::Gates;
use usher_kube::Cluster;

use crate::{
    admin::Admin,
    net::{Body, Incoming, Listener},
    telemetry::Metrics,
    tls::ServerTls,
};

/// One cluster's worth of running roles. `usher serve` has one, and `usher dev` one for each region.
#[derive(Clone)]
pub struct Context {
    pub cluster: Cluster,
    pub meter: Meter,
    pub gates: Gates,
    /// Takes readiness checks, and what the status page shows.
    pub admin: Admin,
    /// Cancelled first: say that we are going, but keep serving.
    pub draining: CancellationToken,
    /// Cancelled second: take no new work, and finish what was begun.
    pub stop: CancellationToken,
    owner: Arc<Owner>,
}

#[derive(Default)]
struct Owner {
    started: Arc<AtomicBool>,
    /// Shutdown waits for these.
    tasks: TaskTracker,
    /// Shutdown waits for these next, having cancelled `drained`.
    closers: TaskTracker,
    drained: CancellationToken,
    /// These last until the end.
    background: Mutex<JoinSet<()>>,
    kept: Mutex<Vec<Box<dyn Any + Send>>>,
    addresses: Mutex<BTreeMap<&'static str, SocketAddr>>,
    failure: Mutex<Option<anyhow::Error>>,
    has_failed: CancellationToken,
}

impl Context {
    pub fn new(cluster: Cluster, metrics: Metrics, gates: Gates) -> Self {
        let (meter, admin) = (metrics.meter(), Admin::new(metrics));
        cluster.report_to(&meter);
        let (owner, draining) = (Arc::<Owner>::default(), CancellationToken::new());
        let (started, leaving) = (owner.started.clone(), draining.clone());
        admin.ready_when("serving", move || match (started.load(Relaxed), leaving.is_cancelled()) {
            (_, true) => Err("shutting down".to_owned()),
            (false, _) => Err("starting".to_owned()),
            _ => Ok(()),
        });
        Self { cluster, meter, gates, admin, draining, stop: CancellationToken::new(), owner }
    }

    /// Every role has registered its checks, so readiness is now theirs to decide.
    pub fn started(&self) {
        self.owner.started.store(true, Relaxed);
    }

    /// Runs a task that ends after `stop`, and that shutdown waits for. If it ends sooner or panics, the process
    /// drains and exits with an error, rather than run on with a part missing.
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let this = self.clone();
        self.owner.tasks.spawn(async move {
            if AssertUnwindSafe(task).catch_unwind().await.is_err() || !this.stop.is_cancelled() {
                this.fail(anyhow!("the {name} task ended unexpectedly"));
            }
        });
    }

    /// Runs `closer` once the listeners have drained and every task has ended. Shutdown waits for it too.
    pub fn after_drain(&self, closer: impl Future<Output = ()> + Send + 'static) {
        self.owner.closers.spawn(self.owner.drained.clone().cancelled_owned().then(|()| closer));
    }

    /// Holds `value`, such as a watch, until shutdown is over.
    pub fn keep(&self, value: impl Send + 'static) {
        self.owner.kept.lock().push(Box::new(value));
    }

    /// Binds `address`, and answers its requests with `handler` until shutdown has drained them.
    pub async fn listen<H, F>(
        &self,
        name: &'static str,
        address: SocketAddr,
        tls: Option<ServerTls>,
        handler: H,
    ) -> io::Result<SocketAddr>
    where
        H: Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let listener = self.bind(name, address).await?;
        let address = listener.address();
        if let Some(tls) = tls.clone() {
            self.admin.certificates("listener", move || vec![(name.to_owned(), tls.expiries())]);
        }
        self.spawn(name, listener.serve(tls, handler, self.stop.clone()));
        Ok(address)
    }

    /// Serves the probes. They outlast the drain, or a failed liveness probe would cut it short.
    pub async fn serve_admin(&self, address: SocketAddr, expose_status: bool) -> io::Result<SocketAddr> {
        let listener = self.bind("admin", address).await?;
        let (address, admin) = (listener.address(), self.admin.clone());
        let handler = move |request| std::future::ready(admin.answer(&request, expose_status));
        self.owner.background.lock().spawn(listener.serve(None, handler, CancellationToken::new()));
        Ok(address)
    }

    async fn bind(&self, name: &'static str, address: SocketAddr) -> io::Result<Listener> {
        let listener = Listener::bind(address).await?.announce(name);
        let budget = listener.budget();
        self.meter
            .u64_observable_counter("usher_listener_refusals_total")
            .with_description("Connections, handshakes and calls that a listener had no room for, by limit")
            .with_callback(move |counter| {
                for (limit, count) in budget.refusals() {
                    counter.observe(count, &[KeyValue::new("listener", name), KeyValue::new("limit", limit)]);
                }
            })
            .build();
        self.owner.addresses.lock().insert(name, listener.address());
        Ok(listener)
    }

    /// Where the listener of this name was bound.
    pub fn address_of(&self, name: &str) -> Option<SocketAddr> {
        self.owner.addresses.lock().get(name).copied()
    }

    /// Asks for the process to drain and exit with `error`. The first error wins.
    pub fn fail(&self, error: anyhow::Error) {
        self.owner.failure.lock().get_or_insert(error);
        self.owner.has_failed.cancel();
    }

    pub async fn failed(&self) -> anyhow::Error {
        tokio::select! {
            () = self.owner.has_failed.cancelled() => {}
            name = self.cluster.tasks().until_one_dies() => self.fail(anyhow!("the {name} task ended unexpectedly")),
        }
        self.owner.failure.lock().take().unwrap_or_else(|| anyhow!("a task failed"))
    }

    /// Fails readiness, keeps serving for `notice`, stops accepting, and waits up to `limit` for work in hand.
    pub async fn shut_down(&self, notice: Duration, limit: Duration) -> anyhow::Result<()> {
        self.draining.cancel();
        if self.owner.started.load(Relaxed) {
            tracing::info!(?notice, "draining");
            tokio::time::sleep(notice).await;
        }
        self.stop.cancel();
        let Owner { tasks, closers, drained, .. } = &*self.owner;
        let finished = tokio::time::timeout(limit, async {
            tasks.close();
            tasks.wait().await;
            drained.cancel();
            closers.close();
            closers.wait().await;
        });
        let finished = finished.await;
        self.owner.background.lock().abort_all();
        self.owner.kept.lock().clear();
        finished.map_err(|_| anyhow!("work was still in flight after a drain of {limit:?}"))
    }
}
