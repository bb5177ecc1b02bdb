//! Leader election on a Lease, by client-go's rules, so that usher and Agones can contend for the same one.
//!
//! A Lease does not fence: a paused holder can still write after another has taken over.
//! Its calls bypass the client's limits, or a leader with a long queue of work would lose it for being busy.

use std::time::Duration;

use futures::FutureExt as _;
use k8s_openapi::{
    api::coordination::v1::{self as api, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{info, warn};

use super::{ApiError, Cluster, Collection, ObjectKey, ObjectPath};
use crate::{clock, random, resume_panic};

pub struct Lease {
    cluster: Cluster,
    key: ObjectKey,
    /// Where to go if the namespace does not exist.
    fallback: Option<ObjectKey>,
    identity: String,
    duration: Duration,
    /// The Lease as last read or written, and since when it has been so. Only this process's clock is trusted.
    observed: Option<(api::Lease, Instant)>,
}

impl Lease {
    /// A holder renews about seven times in `duration`, and steps down after failing for two thirds of it.
    pub fn new(cluster: &Cluster, key: ObjectKey, duration: Duration) -> Self {
        let identity = format!("usher-{:032x}", random::draw::<u128>());
        Self { cluster: cluster.clone(), key, fallback: None, identity, duration, observed: None }
    }

    pub fn or_in_namespace(self, namespace: &str) -> Self {
        Self { fallback: Some(ObjectKey::new(namespace, &self.key.name)), ..self }
    }

    /// Until `stop`, runs `lead` for each term in which the Lease is ours. Its token is cancelled when the term must
    /// end, and the Lease is given up only after it has returned.
    pub async fn while_held<F: Future<Output = ()> + Send + 'static>(
        mut self,
        stop: &CancellationToken,
        lead: impl Fn(CancellationToken) -> F,
    ) {
        while let Some(renewed) = stop.run_until_cancelled(self.acquire()).await {
            info!(lease = %self.key, identity = self.identity, "leading");
            let term = stop.child_token();
            // On its own task, so that a renewal never waits for the work to yield.
            let mut work = AbortOnDropHandle::new(tokio::spawn(lead(term.clone()))).map(resume_panic);
            tokio::select! {
                _ = &mut work => break,
                () = self.renew_until_lost(renewed) => warn!(lease = %self.key, "lost the Lease, and standing by"),
            }
            term.cancel();
            work.await;
        }
        if let Ok(Err(error)) = timeout(self.duration / 3, self.release()).await {
            warn!(lease = %self.key, %error, "could not give up the Lease, so it will have to expire");
        }
    }

    async fn acquire(&mut self) -> Instant {
        let mut reported = None;
        loop {
            let sent = Instant::now();
            let outcome = self.try_to_hold().await;
            match &outcome {
                Ok(true) => return sent,
                _ if reported.as_ref() == Some(&outcome) => {}
                Ok(false) | Err(ApiError::Conflict(_)) => info!(lease = %self.key, "standing by"),
                Err(error) => warn!(lease = %self.key, %error, "cannot take part in the election"),
            }
            reported = Some(outcome);
            sleep(random::jitter(self.retry_period(), 0.4..0.6)).await;
        }
    }

    /// Returns when the Lease is lost, or too near its expiry to act on.
    async fn renew_until_lost(&mut self, mut renewed: Instant) {
        loop {
            let deadline = renewed + self.duration * 2 / 3;
            let attempt = async {
                sleep(self.retry_period()).await;
                (Instant::now(), self.try_to_hold().await)
            };
            match timeout_at(deadline, attempt).await {
                Ok((sent, Ok(true))) => renewed = sent,
                Ok((_, Err(error))) => warn!(lease = %self.key, %error, "could not renew the Lease"),
                Ok((_, Ok(false))) | Err(_) => return,
            }
        }
    }

    fn retry_period(&self) -> Duration {
        self.duration * 2 / 15
    }

    async fn try_to_hold(&mut self) -> Result<bool, ApiError> {
        let Some(mut lease) = self.read().await? else { return self.create().await };
        let spec = lease.spec.take().unwrap_or_default();
        let held_for = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).try_into().unwrap_or(0));
        let is_fresh = self.observed.as_ref().is_some_and(|(_, since)| since.elapsed() < held_for);
        lease.spec = Some(match spec.holder_identity.as_deref().unwrap_or_default() {
            holder if holder == self.identity => {
                LeaseSpec { renew_time: Some(MicroTime(clock::now())), ..spec }
            }
            holder if is_fresh && !holder.is_empty() => return Ok(false),
            _ => self.claim(spec.lease_transitions.unwrap_or(0).saturating_add(1)),
        });
        self.cluster.urgent_permit().replace::<api::Lease>(&self.path(), &lease).await.map(|_| true)
    }

    async fn read(&mut self) -> Result<Option<api::Lease>, ApiError> {
        let lease: api::Lease = match self.cluster.urgent_permit().get(&self.path()).await {
            Err(ApiError::NotFound(_)) => return Ok(None),
            other => other?,
        };
        if self.observed.as_ref().is_none_or(|(seen, _)| seen.spec != lease.spec) {
            self.observed = Some((lease.clone(), Instant::now()));
        }
        Ok(Some(lease))
    }

    async fn create(&mut self) -> Result<bool, ApiError> {
        let mut lease = api::Lease { spec: Some(self.claim(0)), ..api::Lease::default() };
        lease.metadata.name = Some(self.key.name.to_string());
        let leases = Collection::of::<api::Lease>().in_namespace(&self.key.namespace);
        let created = self.cluster.urgent_permit().create::<api::Lease>(&leases, &lease).await;
        if let Err(ApiError::NotFound(_)) = created
            && let Some(fallback) = self.fallback.take()
        {
            info!(missing = %self.key.namespace, lease = %fallback, "the usual namespace does not exist");
            self.key = fallback;
            return Box::pin(self.try_to_hold()).await;
        }
        created.map(|_| true)
    }

    fn claim(&self, transitions: i32) -> LeaseSpec {
        let now = Some(MicroTime(clock::now()));
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            acquire_time: now.clone(),
            renew_time: now,
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        }
    }

    /// Lets a standby take over without waiting for the Lease to expire.
    async fn release(&mut self) -> Result<(), ApiError> {
        let Some(mut lease) = self.read().await? else { return Ok(()) };
        if let Some(spec) =
            lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
        {
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
            self.cluster.urgent_permit().replace::<api::Lease>(&self.path(), &lease).await?;
        }
        Ok(())
    }

    fn path(&self) -> ObjectPath {
        ObjectPath::of::<api::Lease>(&self.key)
    }
}
