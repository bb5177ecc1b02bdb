//! One attempt of a forward, on one connection.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};
use tonic::{Code, Response, Status, metadata::MetadataMap};
use usher_allocation::{Attempt, Failure, FailureKind, Key};
use usher_api::receipt;

use super::{
    Allocated, Connection, Endpoint, Responder, SendError, UpstreamRequest, capabilities::Feature,
    channel::send_error,
};
use crate::{
    routing::{ATTEMPT_LABEL, request::Request},
    telemetry,
    wire::{
        allocation::{read_response, write_forward},
        failure::read_failure,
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

/// What an attempt failed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The connection takes no new call, so nothing was sent.
    NotSent,
    /// The connection broke or failed its health check, or a proxy answered for the gateway.
    Transit,
    /// Some replica behind a proxy is silent, and may be the one that has the call.
    SilentReplica,
    /// The gateway's own answer.
    Gateway,
    Deadline,
}

pub struct Exchange<'a> {
    pub call: UpstreamRequest<'a>,
    pub endpoint: &'a Endpoint,
    pub connection: &'a Arc<Connection>,
    pub key: &'a Key,
    pub attempt: Attempt,
    /// How many came before it in this forward.
    pub retries: u32,
    /// Whether there is another endpoint to try after this one.
    pub has_fallback: bool,
}

impl Exchange<'_> {
    /// Fails if stock Agones cannot be trusted with this request. It allocates nothing.
    pub async fn check_capabilities(&self) -> Result<(), (Origin, Failure)> {
        let (UpstreamRequest { namespace, request, deadline, .. }, connection) = (self.call, self.connection);
        let known = || self.endpoint.ignored().lacking(&request.spec).map(Feature::missing);
        if let Some(failure) = needs_usher(request).map(Failure::declined).or_else(known) {
            return Err((Origin::Gateway, failure));
        }
        Err(tokio::select! {
            biased;
            lacking = connection.capabilities().lacking(connection, namespace, &request.spec) => match lacking {
                Ok(None) => return Ok(()),
                Ok(Some(feature)) => (Origin::Gateway, feature.missing()),
                Err(status) => {
                    let (origin, failure) = self.read_status(&status);
                    (origin, Failure::unavailable(failure.message))
                }
            },
            reason = connection.until_unhealthy(self.patience()) => (Origin::Transit, Failure::unavailable(reason)),
            () = sleep_until(deadline) => {
                (Origin::Deadline, Failure::declined("it did not say in time which fields it knows"))
            }
        })
    }

    pub async fn run(&self) -> Result<Allocated, (Origin, Failure)> {
        let (connection, began) = (self.connection, Instant::now());
        tokio::select! {
            biased;
            reply = self.rpc() => match reply {
                Ok(response) => {
                    connection.note_reply(began, response.metadata());
                    self.read(response).map_err(|failure| (Origin::Gateway, failure))
                }
                Err(status) if status.code() == Code::DeadlineExceeded => Err(self.late(began)),
                Err(status) => {
                    if send_error(&status).is_none() {
                        connection.note_reply(began, status.metadata());
                    }
                    Err(self.read_status(&status))
                }
            },
            given_up = self.until_given_up() => Err(given_up),
            () = sleep_until(self.call.deadline) => Err(self.late(began)),
        }
    }

    async fn until_given_up(&self) -> (Origin, Failure) {
        // What stock Agones allocates cannot be taken back, so a suspicion is not enough to leave it.
        let patience = if self.connection.is_usher() { self.patience() } else { Duration::MAX };
        let reason = self.connection.until_unhealthy(patience).await;
        let origin = if self.connection.is_usable() { Origin::SilentReplica } else { Origin::Transit };
        if !self.has_fallback && self.endpoint.last_error().is_some() {
            sleep(LAST_CHANCE).await;
        }
        (origin, Failure::unconfirmed(reason))
    }

    /// It grows with each retry, so that a call which is only slow is served in the end.
    fn patience(&self) -> Duration {
        Connection::check_timeout(self.connection.round_trip()) * (2 + self.retries) / 2
            + self.call.request.options.time_to_acknowledge()
    }

    fn late(&self, began: Instant) -> (Origin, Failure) {
        let (connection, options) = (self.connection, self.call.request.options);
        let fair_wait = FAIR_WAIT.max(connection.round_trip() * 4) + options.time_to_acknowledge();
        let was_fair = began.elapsed() >= fair_wait || !connection.is_open();
        let kind = if was_fair { FailureKind::Unavailable } else { FailureKind::Declined };
        let message = format!("it did not answer within {} ms", began.elapsed().as_millis());
        (Origin::Deadline, Failure::new(kind, message).maybe_written(true))
    }

    fn read_status(&self, status: &Status) -> (Origin, Failure) {
        let lacking = needs_usher(self.call.request).filter(|_| status.code() == Code::Unimplemented);
        let (origin, failure) = match (send_error(status), lacking) {
            (Some(SendError::NotSent(reason)), _) => (Origin::NotSent, Failure::unavailable(reason.as_str())),
            (Some(SendError::Lost(reason)), _) => {
                (Origin::Transit, Failure::unconfirmed(format!("the connection was lost: {reason}")))
            }
            (None, Some(reason)) => return (Origin::Gateway, Failure::declined(reason)),
            (None, None) => {
                let is_own = Responder::usher(status.metadata()).is_some() || !self.connection.is_usher();
                return (if is_own { Origin::Gateway } else { Origin::Transit }, read_failure(status));
            }
        };
        self.connection.retire();
        (origin, failure)
    }

    async fn rpc(&self) -> Result<Response<AllocationResponse>, Status> {
        let UpstreamRequest { namespace, request: request @ Request { spec, options, .. }, .. } = self.call;
        // A gateway that does not know an option does not know this method either, so it cannot drop one.
        if needs_usher(request).is_some() {
            let message = write_options(namespace, spec, options.acknowledge, options.actions_must_fit);
            let mut client = self.connection.client(MatchmakingClient::with_origin);
            let reply = Box::pin(client.allocate(self.with_headers(message))).await?;
            return Ok(reply.map(|reply| reply.server.unwrap_or_default()));
        }
        let label = (ATTEMPT_LABEL, self.attempt.digest(namespace).to_string());
        let request = self.with_headers(write_forward(namespace, spec, label));
        self.connection.client(AllocationServiceClient::with_origin).allocate(request).await
    }

    fn with_headers<M>(&self, message: M) -> tonic::Request<M> {
        let mut request = tonic::Request::new(message);
        *request.metadata_mut() = MetadataMap::from_headers(telemetry::trace_headers());
        request.set_timeout(self.call.deadline.saturating_duration_since(Instant::now()));
        let secret = self.attempt.secret();
        let switches = [
            (headers::FIT, self.call.request.options.actions_must_fit),
            (headers::LIVE_NODES_ONLY, self.call.live_nodes_only),
        ];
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

    fn read(&self, response: Response<AllocationResponse>) -> Result<Allocated, Failure> {
        let has_receipt = response.metadata().contains_key(headers::VERSION);
        let mut allocation = read_response(response.into_inner());
        // Stock Agones can be set to answer "full" with an empty success.
        if allocation.name.is_empty() {
            return Err(FailureKind::Full.into());
        }
        if !has_receipt
            && let Some(feature) = self.endpoint.ignored().check(&self.call.request.spec, &allocation)
        {
            return Err(feature.missing().maybe_written(true));
        }
        allocation.metadata.labels.remove(ATTEMPT_LABEL);
        allocation.metadata.annotations.remove(receipt::ANNOTATION);
        Ok(Allocated { allocation, attempt: has_receipt.then_some(self.attempt) })
    }
}

/// Why a cluster without `usher.v1.Matchmaking` cannot serve this request.
pub fn needs_usher(request: &Request<'_>) -> Option<&'static str> {
    if request.options.acknowledge.is_some() {
        Some("it runs stock Agones, and cannot wait for the game to acknowledge")
    } else if request.spec.must_fit_new_capacity() {
        Some("it runs stock Agones, and cannot tell whether actions fit a new capacity")
    } else {
        None
    }
}
