//! Taking back attempts whose outcome is unknown, by asking their cluster until it confirms.

use std::{sync::Arc, time::Duration};

use tokio::{
    runtime::Handle,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::Code;
use tracing::warn;

use super::{
    ATTEMPT_LABEL, SUSPECTED_STRAY,
    directory::{Directory, Target},
    link::Link,
    metrics::Metrics,
    remote::Remote,
};
use crate::{
    allocation::Attempt,
    ambient,
    cluster::Events,
    safeguard::Safeguard,
    wire::pb::usher::{RevokeRequest, receipts_client::ReceiptsClient},
};

const MAX_PENDING: usize = 20_000;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Where usher and stock Agones share an address, this many connections are tried to reach an usher.
const CONNECTIONS_TO_TRY: u32 = 10;

/// An attempt that may have allocated.
pub struct Doubt {
    pub target: Arc<Target>,
    pub remote: Arc<Remote>,
    pub attempt: Attempt,
    pub went_to_usher: bool,
}

#[derive(Clone)]
pub struct Revoker(Arc<Shared>);

struct Shared {
    directory: Arc<Directory>,
    events: Events,
    metrics: Arc<Metrics>,
    /// After this the receipt is gone, and with it the means to undo.
    lifetime: Duration,
    places: Semaphore,
    tasks: TaskTracker,
    stop: CancellationToken,
    runtime: Handle,
}

/// Revokes its attempt when dropped, so that a caller who leaves is covered like any other unknown outcome.
pub struct Unsettled<'a> {
    revoker: &'a Revoker,
    doubt: Option<Doubt>,
}

impl Unsettled<'_> {
    pub fn settle(mut self) {
        self.doubt = None;
    }
}

impl Drop for Unsettled<'_> {
    fn drop(&mut self) {
        if let Some(doubt) = self.doubt.take().filter(|_| Safeguard::RevokeUnknown.is_on()) {
            let shared = &self.revoker.0;
            shared.tasks.spawn_on(shared.clone().pursue(doubt), &shared.runtime);
        }
    }
}

impl Revoker {
    pub fn new(directory: Arc<Directory>, events: Events, metrics: Arc<Metrics>, lifetime: Duration) -> Self {
        let (places, tasks, stop) =
            (Semaphore::new(MAX_PENDING), TaskTracker::new(), CancellationToken::new());
        Self(Arc::new(Shared {
            directory,
            events,
            metrics,
            lifetime,
            places,
            tasks,
            stop,
            runtime: Handle::current(),
        }))
    }

    pub fn unless_settled(&self, doubt: Doubt) -> Unsettled<'_> {
        Unsettled { revoker: self, doubt: Some(doubt) }
    }

    pub async fn idle(&self) {
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    /// Gives up those that are pending, and reports each as a suspected stray.
    pub fn stop(&self) {
        self.0.stop.cancel();
    }
}

impl Shared {
    async fn pursue(self: Arc<Self>, doubt: Doubt) {
        let policy = &doubt.target.policy;
        // A proxy can pass calls on one connection to both kinds, so usher is asked if it has ever been seen.
        if !doubt.went_to_usher {
            self.give_up(&doubt, "stock Agones cannot revoke an allocation");
            if !doubt.remote.has_been_usher() {
                return;
            }
        }
        self.metrics.revocations_pending(policy, 1);
        let outcome = match self.places.try_acquire() {
            Err(_) => Err("too many revocations are pending"),
            Ok(_place) => {
                match self.stop.run_until_cancelled(timeout(self.lifetime, self.insist(&doubt))).await {
                    None => Err("the gateway stopped before the cluster confirmed"),
                    Some(Err(_)) => Err("the cluster did not confirm within a receipt's lifetime"),
                    Some(Ok(outcome)) => outcome,
                }
            }
        };
        self.metrics.revocations_pending(policy, -1);
        match outcome {
            _ if !doubt.went_to_usher => {}
            Ok(()) => self.metrics.revocation(policy, "done"),
            Err(reason) => self.give_up(&doubt, reason),
        }
    }

    async fn insist(&self, doubt: &Doubt) -> Result<(), &'static str> {
        let namespace = doubt.target.policy.connection.namespace.clone();
        let request = RevokeRequest { namespace, attempt: doubt.attempt.secret() };
        let (mut pause, mut reached_stock) = (FIRST_PAUSE, 0);
        let mut round = 0_usize;
        loop {
            let remote = self.remote_for(doubt, round);
            round = round.wrapping_add(1);
            let link = if reached_stock == 0 { remote.link().await } else { remote.open_link().await };
            if let Ok(link) = link {
                match call(&link, request.clone()).await {
                    Ok(false) => return Ok(()),
                    Ok(true) => {
                        return Err("the game has acted since, so the allocation cannot be undone safely");
                    }
                    Err(Code::Unimplemented) if reached_stock + 1 == CONNECTIONS_TO_TRY => {
                        return Err("only stock Agones answers there, and it cannot revoke an allocation");
                    }
                    Err(Code::Unimplemented) => (reached_stock, pause) = (reached_stock + 1, FIRST_PAUSE),
                    Err(_) => {}
                }
            }
            sleep(ambient::jitter(pause, 0.5..1.0)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Each of the cluster's endpoints in turn, with the credentials that its policy has now.
    fn remote_for(&self, doubt: &Doubt, round: usize) -> Arc<Remote> {
        let same_policy = |target: &Arc<Target>| target.policy.key == doubt.target.policy.key;
        let current = self.directory.all_targets().into_iter().find(same_policy);
        let remotes = current.as_ref().map_or(&[][..], |target| target.remotes());
        match remotes.iter().position(|remote| remote.endpoint == doubt.remote.endpoint) {
            Some(first) => remotes[(first + round % remotes.len()) % remotes.len()].clone(),
            None => doubt.remote.clone(),
        }
    }

    fn give_up(&self, doubt: &Doubt, reason: &str) {
        let (policy, endpoint) = (&doubt.target.policy, &doubt.remote.endpoint);
        let (cluster, namespace) = (&*policy.cluster, &policy.connection.namespace);
        let attempt = doubt.attempt.digest(namespace);
        self.metrics.revocation(policy, "impossible");
        warn!(cluster, %endpoint, namespace, %attempt, reason, "suspected stray");
        let message = format!(
            "{ATTEMPT_LABEL}={attempt} may have allocated a server in namespace {namespace} of {cluster} \
             that no caller received: {reason}"
        );
        self.events.warning(policy.subject.clone(), SUSPECTED_STRAY, &message);
    }
}

/// Returns whether the allocation is stranded.
async fn call(link: &Arc<Link>, request: RevokeRequest) -> Result<bool, Code> {
    let mut client = link.client(ReceiptsClient::with_origin);
    tokio::select! {
        biased;
        reply = client.revoke(request) => reply.map(|reply| reply.get_ref().stranded).map_err(|status| status.code()),
        _ = timeout(CALL_TIMEOUT, link.until_hopeless()) => Err(Code::Unavailable),
    }
}
