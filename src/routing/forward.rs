//! One attempt at one remote gateway.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tonic::{Code, Response, Status, metadata::MetadataMap};

use super::{
    ATTEMPT_LABEL, Call, SendError,
    capabilities::Feature,
    directory::Target,
    discretion::with_discretion,
    link::{Link, send_error},
    outcome::{Failure, Outcome},
    remote::Remote,
    revocation::{Doubt, Revoker},
};
use crate::{
    allocation::{Attempt, Key, ValidRequest},
    resources::receipt,
    telemetry,
    wire::{
        allocation::{read_response, write_forward},
        headers,
        matchmaking::write_options,
        pb::{
            allocation::{AllocationResponse, allocation_service_client::AllocationServiceClient},
            usher::matchmaking_client::MatchmakingClient,
        },
    },
};

/// With nowhere else to go, a silent endpoint is given this much longer.
const LAST_CHANCE: Duration = Duration::from_millis(1500);
/// Running out of less time than this says more about the caller's deadline than about the cluster.
const FAIR_WAIT: Duration = Duration::from_secs(1);

pub struct Forward<'a> {
    pub target: &'a Arc<Target>,
    pub remote: &'a Arc<Remote>,
    pub request: &'a ValidRequest,
    pub call: &'a Call,
    pub key: &'a Key,
    pub deadline: Instant,
    /// Whether there is another endpoint to try after this one.
    pub has_fallback: bool,
    pub live_nodes_only: bool,
    pub revoker: &'a Revoker,
}

impl Forward<'_> {
    /// Also says whether the call went to usher, where an unknown outcome can be revoked.
    pub async fn send(&self, mut link: Arc<Link>) -> (Outcome, bool) {
        let mut reconnected = false;
        loop {
            match self.attempt(&link).await {
                Ok(outcome) => return (outcome, link.is_usher),
                // The replica behind this connection is draining. Another may be ready behind the same address.
                Err(reason) => {
                    link.retire();
                    let patience = Instant::now() + Link::patience(link.round_trip());
                    match timeout_at(patience.min(self.deadline), self.remote.link()).await {
                        Ok(Ok(fresh)) if !reconnected => (link, reconnected) = (fresh, true),
                        Ok(Err(reason)) => return (Outcome::NotWritten(Failure::of_cluster(reason)), false),
                        _ => return (Outcome::NotWritten(Failure::of_cluster(reason)), false),
                    }
                }
            }
        }
    }

    /// An error means that nothing was sent.
    async fn attempt(&self, link: &Arc<Link>) -> Result<Outcome, String> {
        let needs_usher = needs_usher(self.request, self.call);
        if let Some(reason) = needs_usher.filter(|_| !link.is_usher) {
            return Ok(Outcome::NotWritten(Failure::of_request(reason)));
        }
        if !link.is_usher
            && let Some(failure) = Box::pin(self.lacking_capability(link)).await?
        {
            return Ok(Outcome::NotWritten(failure));
        }
        let (attempt, began) = (Attempt::random(), Instant::now());
        let doubt = self.revoker.unless_settled(Doubt {
            target: self.target.clone(),
            remote: self.remote.clone(),
            attempt,
            went_to_usher: link.is_usher,
        });
        let hopeless = async {
            let reason = link.until_hopeless().await;
            sleep(if self.has_fallback { Duration::ZERO } else { LAST_CHANCE }).await;
            reason
        };
        let late = || {
            let reason = format!("it did not answer within {} ms", began.elapsed().as_millis());
            let fair_wait = FAIR_WAIT.max(link.round_trip() * 4) + self.call.time_to_acknowledge();
            let was_fair = began.elapsed() >= fair_wait || !link.is_usable();
            Outcome::Unknown(if was_fair { Failure::of_cluster(reason) } else { Failure::of_request(reason) })
        };
        let outcome = tokio::select! {
            biased;
            reply = self.call(link, attempt) => match reply {
                Ok(response) => {
                    link.note_reply(began);
                    self.allocated(link, response, attempt)
                }
                Err(status) => match send_error(&status) {
                    Some(SendError::NotSent(reason)) => {
                        doubt.settle();
                        return Err(reason.clone());
                    }
                    Some(SendError::Lost(reason)) => {
                        link.retire();
                        Outcome::Unknown(Failure::of_cluster(format!("the connection was lost: {reason}")))
                    }
                    None if status.code() == Code::DeadlineExceeded => late(),
                    None => {
                        link.note_reply(began);
                        match needs_usher.filter(|_| status.code() == Code::Unimplemented) {
                            Some(reason) => Outcome::NotWritten(Failure::of_request(reason)),
                            None => with_discretion(Outcome::of_status(&status), self.request),
                        }
                    }
                },
            },
            reason = hopeless => Outcome::Unknown(Failure::of_cluster(reason)),
            () = sleep_until(self.deadline) => late(),
        };
        // A refused key may have lost a race after it allocated, so that attempt is revoked too.
        if matches!(
            outcome,
            Outcome::Allocated(..) | Outcome::Full | Outcome::OnlySuspect | Outcome::NotWritten(_)
        ) {
            doubt.settle();
        }
        Ok(outcome)
    }

    /// Why stock Agones cannot be trusted with this request. An error means that nothing was sent.
    async fn lacking_capability(&self, link: &Arc<Link>) -> Result<Option<Failure>, String> {
        let namespace = &self.target.policy.connection.namespace;
        Ok(tokio::select! {
            biased;
            lacking = link.capabilities.lacking(link, namespace, self.request) => match lacking {
                Ok(feature) => feature.map(Feature::missing),
                Err(status) => match send_error(&status) {
                    Some(SendError::NotSent(reason)) => return Err(reason.clone()),
                    _ => Some(Failure::of_cluster(format!("{:?}: {}", status.code(), status.message()))),
                },
            },
            reason = link.until_hopeless() => Some(Failure::of_cluster(reason)),
            () = sleep_until(self.deadline) => Some(Failure::of_request("it did not say in time which fields it knows")),
        })
    }

    async fn call(&self, link: &Link, attempt: Attempt) -> Result<Response<AllocationResponse>, Status> {
        let (namespace, call) = (&self.target.policy.connection.namespace, self.call);
        // A gateway that does not know an option does not know this method either, so it cannot drop one.
        if needs_usher(self.request, call).is_some() {
            let message = write_options(namespace, self.request, call.acknowledge, call.actions_must_fit);
            let mut client = link.client(MatchmakingClient::with_origin);
            let reply = Box::pin(client.allocate(self.with_headers(message, attempt))).await?;
            return Ok(reply.map(|reply| reply.server.unwrap_or_default()));
        }
        let label = (ATTEMPT_LABEL, attempt.digest(namespace).to_string());
        let request = self.with_headers(write_forward(namespace, self.request, label), attempt);
        link.client(AllocationServiceClient::with_origin).allocate(request).await
    }

    fn with_headers<M>(&self, message: M, attempt: Attempt) -> tonic::Request<M> {
        let mut request = tonic::Request::new(message);
        *request.metadata_mut() = MetadataMap::from_headers(telemetry::trace_headers());
        request.set_timeout(self.deadline.saturating_duration_since(Instant::now()));
        let secret = attempt.secret();
        let switches =
            [(headers::FIT, self.call.actions_must_fit), (headers::LIVE_NODES_ONLY, self.live_nodes_only)];
        let switches = switches.into_iter().filter_map(|(name, is_on)| is_on.then_some((name, "true")));
        for (name, value) in
            [(headers::ATTEMPT, &*secret), (headers::KEY, self.key.as_str())].into_iter().chain(switches)
        {
            // All are printable ASCII, so none is ever left out.
            if let Ok(value) = value.parse() {
                request.metadata_mut().insert(name, value);
            }
        }
        request
    }

    fn allocated(&self, link: &Link, response: Response<AllocationResponse>, attempt: Attempt) -> Outcome {
        let has_receipt = response.metadata().contains_key(headers::VERSION);
        let mut allocation = read_response(response.into_inner());
        // Stock Agones can be set to answer "full" with an empty success.
        if allocation.name.is_empty() {
            return Outcome::Full;
        }
        if !has_receipt && let Some(feature) = link.capabilities.check(self.request, &allocation) {
            return Outcome::Unknown(feature.missing());
        }
        allocation.metadata.labels.remove(ATTEMPT_LABEL);
        allocation.metadata.annotations.remove(receipt::ANNOTATION);
        Outcome::Allocated(Box::new(allocation), has_receipt.then_some(attempt))
    }
}

/// Why a cluster that runs stock Agones or an older usher cannot serve this request.
pub fn needs_usher(request: &ValidRequest, call: &Call) -> Option<&'static str> {
    if call.acknowledge.is_some() {
        Some("it runs stock Agones or an older usher, and cannot wait for the game to acknowledge")
    } else if request.must_fit_new_capacity() {
        Some("it runs stock Agones or an older usher, and cannot tell whether actions fit a new capacity")
    } else {
        None
    }
}
