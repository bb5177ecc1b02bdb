//! One attempt at one remote gateway.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tonic::{Status, metadata::MetadataMap};

use super::{
    ATTEMPT_LABEL, SendError,
    directory::Target,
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
        pb::allocation::{AllocationResponse, allocation_service_client::AllocationServiceClient},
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
    pub key: &'a Key,
    pub deadline: Instant,
    /// Whether there is another endpoint to try after this one.
    pub has_fallback: bool,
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
            let was_fair = began.elapsed() >= FAIR_WAIT.max(link.round_trip() * 4) || !link.is_usable();
            Outcome::Unknown(if was_fair { Failure::of_cluster(reason) } else { Failure::of_request(reason) })
        };
        let outcome = tokio::select! {
            biased;
            reply = self.call(link, attempt) => match reply {
                Ok(response) => {
                    link.note_reply(began);
                    allocated(response)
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
                    None if status.code() == tonic::Code::DeadlineExceeded => late(),
                    None => {
                        link.note_reply(began);
                        Outcome::of_status(&status)
                    }
                },
            },
            reason = hopeless => Outcome::Unknown(Failure::of_cluster(reason)),
            () = sleep_until(self.deadline) => late(),
        };
        // A refused key may have lost a race after it allocated, so that attempt is revoked too.
        if matches!(outcome, Outcome::Allocated(_) | Outcome::Full | Outcome::NotWritten(_)) {
            doubt.settle();
        }
        Ok(outcome)
    }

    async fn call(&self, link: &Link, attempt: Attempt) -> Result<AllocationResponse, Status> {
        let namespace = &self.target.policy.connection.namespace;
        let label = (ATTEMPT_LABEL, attempt.digest(namespace).to_string());
        let mut request = tonic::Request::new(write_forward(namespace, self.request, label));
        *request.metadata_mut() = MetadataMap::from_headers(telemetry::trace_headers());
        request.set_timeout(self.deadline.saturating_duration_since(Instant::now()));
        for (name, value) in [(headers::ATTEMPT, &*attempt.secret()), (headers::KEY, self.key.as_str())] {
            // Both are printable ASCII, so neither is ever left out.
            if let Ok(value) = value.parse() {
                request.metadata_mut().insert(name, value);
            }
        }
        Ok(link.client(AllocationServiceClient::with_origin).allocate(request).await?.into_inner())
    }
}

fn allocated(response: AllocationResponse) -> Outcome {
    // Stock Agones can be set to answer "full" with an empty success.
    if response.game_server_name.is_empty() {
        return Outcome::Full;
    }
    let mut allocation = read_response(response);
    allocation.metadata.labels.remove(ATTEMPT_LABEL);
    allocation.metadata.annotations.remove(receipt::ANNOTATION);
    Outcome::Allocated(Box::new(allocation))
}
