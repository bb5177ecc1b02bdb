//! Taking back attempts whose outcome is unknown, by asking their cluster until it confirms.

mod strays;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::Code;
use tracing::warn;
use usher_allocation::Attempt;
use usher_kube::{Backoff, Events, Tasks};

use self::strays::{Incident, StrayRecorder};
use super::{
    metrics::Metrics,
    table::{Route, RouteTable},
    upstream::{Connection, Endpoint},
};
use crate::wire::pb::usher::{RevokeRequest, receipts_client::ReceiptsClient};

const MAX_PENDING: usize = 20_000;
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Where usher and stock Agones share an address, this many connections are tried to reach an usher.
const CONNECTIONS_TO_TRY: u32 = 10;

/// An attempt that may have allocated.
pub struct UnconfirmedAttempt {
    pub route: Arc<Route>,
    pub endpoint: Arc<Endpoint>,
    pub attempt: Attempt,
    pub connection: Arc<Connection>,
}

pub struct Revoker {
    table: Arc<RouteTable>,
    strays: StrayRecorder,
    /// Those whose guards are armed.
    in_flight: Mutex<HashMap<Attempt, UnconfirmedAttempt>>,
    metrics: Arc<Metrics>,
    /// After this the receipt is gone, and with it the means to undo.
    lifetime: Duration,
    permits: Semaphore,
    tasks: TaskTracker,
    supervisor: Tasks,
    stop: CancellationToken,
    runtime: Handle,
}

/// Revokes its attempt when dropped, so that a caller who leaves is covered like any other unknown outcome.
pub struct RevokeGuard<'a> {
    revoker: &'a Arc<Revoker>,
    attempt: Attempt,
}

impl RevokeGuard<'_> {
    pub fn disarm(self) {
        self.take();
    }

    fn take(&self) -> Option<UnconfirmedAttempt> {
        self.revoker.in_flight.lock().remove(&self.attempt)
    }
}

impl Drop for RevokeGuard<'_> {
    fn drop(&mut self) {
        if let Some(unconfirmed) = self.take() {
            let Revoker { tasks, supervisor, runtime, .. } = &**self.revoker;
            tasks.spawn_on(
                supervisor.supervised("revocation", self.revoker.clone().revoke(unconfirmed)),
                runtime,
            );
        }
    }
}

impl Revoker {
    /// At `stop`, it gives up those that are pending, and reports each as a suspected stray.
    pub fn new(
        table: Arc<RouteTable>,
        events: Events,
        metrics: Arc<Metrics>,
        lifetime: Duration,
        supervisor: Tasks,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (permits, tasks, runtime) = (Semaphore::new(MAX_PENDING), TaskTracker::new(), Handle::current());
        let (strays, in_flight) = (StrayRecorder::start(events, &supervisor), Mutex::default());
        Arc::new(Self {
            table,
            strays,
            in_flight,
            metrics,
            lifetime,
            permits,
            tasks,
            supervisor,
            stop,
            runtime,
        })
    }

    pub fn guard(self: &Arc<Self>, unconfirmed: UnconfirmedAttempt) -> RevokeGuard<'_> {
        let attempt = unconfirmed.attempt;
        self.in_flight.lock().insert(attempt, unconfirmed);
        RevokeGuard { revoker: self, attempt }
    }

    pub async fn idle(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// After `stop`: gives up the calls in flight too, and waits until every suspected stray has its Event.
    pub async fn abandon(&self) {
        let in_flight = std::mem::take(&mut *self.in_flight.lock());
        in_flight
            .values()
            .for_each(|call| self.give_up(call, "the gateway stopped before the cluster answered"));
        self.idle().await;
        self.strays.flush().await;
    }

    async fn revoke(self: Arc<Self>, unconfirmed: UnconfirmedAttempt) {
        let policy = &unconfirmed.route.policy;
        // A proxy can pass calls on one connection to both kinds, so usher is asked if it has ever been seen.
        if !unconfirmed.connection.is_usher() {
            self.give_up(&unconfirmed, "stock Agones cannot revoke an allocation");
            if !unconfirmed.endpoint.has_been_usher() {
                return;
            }
        }
        self.metrics.revocations_pending(policy, 1);
        let outcome = match self.permits.try_acquire() {
            Err(_) => Err("too many revocations are pending"),
            Ok(_permit) => {
                let confirming = timeout(self.lifetime, self.until_confirmed(&unconfirmed));
                match self.stop.run_until_cancelled(confirming).await {
                    None => Err("the gateway stopped before the cluster confirmed"),
                    Some(Err(_)) => Err("the cluster did not confirm within a receipt's lifetime"),
                    Some(Ok(outcome)) => outcome,
                }
            }
        };
        self.metrics.revocations_pending(policy, -1);
        match outcome {
            _ if !unconfirmed.connection.is_usher() => {}
            Ok(()) => self.metrics.revocation(policy, "done"),
            Err(reason) => self.give_up(&unconfirmed, reason),
        }
    }

    async fn until_confirmed(&self, unconfirmed: &UnconfirmedAttempt) -> Result<(), &'static str> {
        let namespace = unconfirmed.route.namespace().to_owned();
        let request = RevokeRequest { namespace, attempt: unconfirmed.attempt.secret() };
        let (mut retries, mut reached_stock) = (0_u32, 0);
        let mut round = 0_usize;
        loop {
            let endpoint = self.endpoint_for(unconfirmed, round);
            let connection = match (round, reached_stock) {
                // While a name is moving, the endpoint's other connections lead to another cluster.
                (0, _) if unconfirmed.connection.is_open() => Ok(unconfirmed.connection.clone()),
                (_, 0) => endpoint.connection().await,
                _ => endpoint.open_connection().await,
            };
            round = round.wrapping_add(1);
            if let Ok(connection) = connection {
                match call(&connection, request.clone()).await {
                    Ok(false) => return Ok(()),
                    Ok(true) => {
                        return Err("the game has acted since, so the allocation cannot be undone safely");
                    }
                    Err(Code::Unimplemented) if reached_stock + 1 == CONNECTIONS_TO_TRY => {
                        return Err("only stock Agones answers there, and it cannot revoke an allocation");
                    }
                    Err(Code::Unimplemented) => (reached_stock, retries) = (reached_stock + 1, 0),
                    Err(_) => {}
                }
            }
            sleep(RETRY.jittered(retries)).await;
            retries = retries.saturating_add(1);
        }
    }

    /// Each of the cluster's endpoints in turn, with the credentials that its policy has now.
    fn endpoint_for(&self, unconfirmed: &UnconfirmedAttempt, round: usize) -> Arc<Endpoint> {
        let current = self.table.route(&unconfirmed.route.policy.key);
        let endpoints = current.as_ref().map_or(&[][..], |route| route.endpoints());
        match endpoints.iter().position(|endpoint| endpoint.address() == unconfirmed.endpoint.address()) {
            Some(first) => endpoints[(first + round % endpoints.len()) % endpoints.len()].clone(),
            None => unconfirmed.endpoint.clone(),
        }
    }

    fn give_up(&self, unconfirmed: &UnconfirmedAttempt, reason: &'static str) {
        let (policy, endpoint) = (&unconfirmed.route.policy, unconfirmed.endpoint.address());
        let (cluster, namespace) = (&*policy.cluster, unconfirmed.route.namespace());
        let attempt = unconfirmed.attempt.digest(namespace);
        self.metrics.revocation(policy, "impossible");
        warn!(cluster, %endpoint, namespace, %attempt, reason, "suspected stray");
        let (cluster, namespace) = (policy.cluster.clone(), namespace.to_owned());
        self.strays.record(&Incident { policy: policy.subject.clone(), cluster, namespace, reason }, attempt);
    }
}

/// Returns whether the allocation is stranded.
async fn call(connection: &Arc<Connection>, request: RevokeRequest) -> Result<bool, Code> {
    let mut client = connection.client(ReceiptsClient::with_origin);
    let reply = timeout(CALL_TIMEOUT, connection.while_healthy(client.revoke(request))).await;
    Ok(reply.or(Err(Code::Unavailable))?.map_err(|status| status.code())?.stranded)
}
