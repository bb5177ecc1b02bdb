//! One request's call to one endpoint of a remote gateway.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tonic::{Code, Response, Status, metadata::MetadataMap};
use usher_allocation::{Attempt, Failure, FailureKind, Key};
use usher_api::receipt;

use super::{
    Allocated, Connection, Endpoint, SendError, UpstreamRequest, breaker::State, capabilities::Feature,
    connection::send_error, too_busy,
};
use crate::{
    routing::{
        ATTEMPT_LABEL,
        request::Request,
        revoke::{Revoker, UnconfirmedAttempt},
        table::Route,
    },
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

/// Why an endpoint is moved to the back of a plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deferral {
    BreakerOpen,
    /// Its connection is still being opened, and may be there by the time all else has failed.
    Connecting,
}

pub struct Forward<'a> {
    pub call: UpstreamRequest<'a>,
    pub route: &'a Arc<Route>,
    pub endpoint: &'a Arc<Endpoint>,
    pub key: &'a Key,
    pub revoker: &'a Arc<Revoker>,
    /// Why it has been moved to the back already.
    pub deferred: Option<Deferral>,
    pub may_have_receipt: bool,
    /// Whether there is another endpoint to try after this one.
    pub has_fallback: bool,
    /// Whether one of those has not been deferred.
    pub has_prompt_fallback: bool,
    /// Set if the call went to usher, where an unknown outcome can be revoked.
    pub reached_usher: bool,
}

/// Nothing was sent, because the connection takes no new call.
struct NotSent(String);

impl Forward<'_> {
    /// Passes the circuit breaker, connects, calls, and tells the breaker how it went.
    pub async fn send(&mut self) -> Result<Result<Allocated, Failure>, Deferral> {
        let (endpoint, request) = (self.endpoint, self.call.request);
        let admitted = endpoint.admit();
        // A retry's receipt may be there, so it does not step aside for a trial that is under way.
        let must_call = self.may_have_receipt && endpoint.last_error().is_none();
        let _alone = match admitted.state() {
            State::Closed | State::HalfOpen => None,
            State::Open if self.deferred.is_none() && !must_call => return Err(Deferral::BreakerOpen),
            State::Open => {
                let turn =
                    timeout(Connection::usual_call(endpoint.round_trip()) * 2, endpoint.take_turn()).await;
                // If the caller ahead has found that it works, there is no need to take turns any more.
                match (turn, endpoint.last_error()) {
                    (_, None) => None,
                    (Ok(turn), Some(_)) => Some(turn),
                    (Err(_), Some(reason)) => return Ok(Err(Failure::unavailable(reason))),
                }
            }
        };
        let Some(_permit) = endpoint.try_acquire() else { return Ok(Err(too_busy())) };

        let may_defer = self.deferred.is_none() && self.has_prompt_fallback;
        // A silent endpoint would otherwise cost every request that nothing else can serve a whole connect time-out.
        let fails_fast = may_defer || self.deferred == Some(Deferral::BreakerOpen);
        let overdue = Instant::now() + Connection::check_timeout(endpoint.round_trip());
        let limit = if fails_fast { self.call.deadline.min(overdue) } else { self.call.deadline };
        let connected = timeout_at(limit, endpoint.connection()).await;
        let is_connecting = connected.is_err();
        let result = match connected {
            Ok(Ok(connection)) => self.call_with_reconnect(connection).await,
            Ok(Err(reason)) => Err(Failure::unavailable(reason)),
            Err(_) => {
                let kind =
                    if Instant::now() >= overdue { FailureKind::Unavailable } else { FailureKind::Declined };
                Err(Failure::new(kind, format!("connecting to {} is taking too long", endpoint.address())))
            }
        };
        admitted.report(result.as_ref().err(), &request.spec);
        if is_connecting && may_defer { Err(Deferral::Connecting) } else { Ok(result) }
    }

    /// The replica behind a connection may be draining, while another is ready behind the same address.
    async fn call_with_reconnect(&mut self, mut connection: Arc<Connection>) -> Result<Allocated, Failure> {
        let mut has_reconnected = false;
        loop {
            let NotSent(reason) = match self.attempt(&connection).await {
                Ok(result) => {
                    self.reached_usher = connection.is_usher();
                    return result;
                }
                Err(not_sent) => not_sent,
            };
            connection.retire();
            let limit = Instant::now() + Connection::check_timeout(connection.round_trip());
            match timeout_at(limit.min(self.call.deadline), self.endpoint.connection()).await {
                Ok(Ok(fresh)) if !has_reconnected => (connection, has_reconnected) = (fresh, true),
                Ok(Err(reason)) => return Err(Failure::unavailable(reason)),
                _ => return Err(Failure::unavailable(reason)),
            }
        }
    }

    async fn attempt(&self, connection: &Arc<Connection>) -> Result<Result<Allocated, Failure>, NotSent> {
        let request = self.call.request;
        if !connection.is_usher()
            && let Some(failure) = Box::pin(self.lacking_at_agones(connection)).await?
        {
            return Ok(Err(failure));
        }
        let (attempt, began) = (Attempt::random(), Instant::now());
        let guard = self.revoker.guard(UnconfirmedAttempt {
            route: self.route.clone(),
            endpoint: self.endpoint.clone(),
            attempt,
            went_to_usher: connection.is_usher(),
        });
        let unhealthy = async {
            let reason = connection.until_unhealthy().await;
            sleep(if self.has_fallback { Duration::ZERO } else { LAST_CHANCE }).await;
            reason
        };
        let late = || {
            let fair_wait =
                FAIR_WAIT.max(connection.round_trip() * 4) + request.options.time_to_acknowledge();
            let was_fair = began.elapsed() >= fair_wait || !connection.is_usable();
            let kind = if was_fair { FailureKind::Unavailable } else { FailureKind::Declined };
            Failure::new(kind, format!("it did not answer within {} ms", began.elapsed().as_millis()))
                .maybe_written(true)
        };
        let result = tokio::select! {
            biased;
            reply = self.rpc(connection, attempt) => match reply {
                Ok(response) => {
                    connection.note_reply(began);
                    self.read(connection, response, attempt)
                }
                Err(status) => Err(match send_error(&status) {
                    Some(SendError::NotSent(reason)) => {
                        guard.disarm();
                        return Err(NotSent(reason.clone()));
                    }
                    Some(SendError::Lost(reason)) => {
                        connection.retire();
                        Failure::unconfirmed(format!("the connection was lost: {reason}"))
                    }
                    None if status.code() == Code::DeadlineExceeded => late(),
                    None => {
                        connection.note_reply(began);
                        let lacking = needs_usher(request).filter(|_| status.code() == Code::Unimplemented);
                        lacking.map_or_else(|| read_failure(&status), Failure::declined)
                    }
                }),
            },
            reason = unhealthy => Err(Failure::unconfirmed(reason)),
            () = sleep_until(self.call.deadline) => Err(late()),
        };
        if !result.as_ref().is_err_and(|failure| failure.maybe_written) {
            guard.disarm();
        }
        Ok(result)
    }

    /// Why stock Agones cannot be trusted with this request.
    async fn lacking_at_agones(&self, connection: &Arc<Connection>) -> Result<Option<Failure>, NotSent> {
        let UpstreamRequest { namespace, request, deadline, .. } = self.call;
        if let Some(reason) = needs_usher(request) {
            return Ok(Some(Failure::declined(reason)));
        }
        Ok(tokio::select! {
            biased;
            lacking = connection.capabilities().lacking(connection, namespace, &request.spec) => match lacking {
                Ok(feature) => feature.map(Feature::missing),
                Err(status) => match send_error(&status) {
                    Some(SendError::NotSent(reason)) => return Err(NotSent(reason.clone())),
                    _ => Some(Failure::unavailable(read_failure(&status).message)),
                },
            },
            reason = connection.until_unhealthy() => Some(Failure::unavailable(reason)),
            () = sleep_until(deadline) => Some(Failure::declined("it did not say in time which fields it knows")),
        })
    }

    async fn rpc(
        &self,
        connection: &Connection,
        attempt: Attempt,
    ) -> Result<Response<AllocationResponse>, Status> {
        let UpstreamRequest { namespace, request: request @ Request { spec, options, .. }, .. } = self.call;
        // A gateway that does not know an option does not know this method either, so it cannot drop one.
        if needs_usher(request).is_some() {
            let message = write_options(namespace, spec, options.acknowledge, options.actions_must_fit);
            let mut client = connection.client(MatchmakingClient::with_origin);
            let reply = Box::pin(client.allocate(self.with_headers(message, attempt))).await?;
            return Ok(reply.map(|reply| reply.server.unwrap_or_default()));
        }
        let label = (ATTEMPT_LABEL, attempt.digest(namespace).to_string());
        let request = self.with_headers(write_forward(namespace, spec, label), attempt);
        connection.client(AllocationServiceClient::with_origin).allocate(request).await
    }

    fn with_headers<M>(&self, message: M, attempt: Attempt) -> tonic::Request<M> {
        let mut request = tonic::Request::new(message);
        *request.metadata_mut() = MetadataMap::from_headers(telemetry::trace_headers());
        request.set_timeout(self.call.deadline.saturating_duration_since(Instant::now()));
        let secret = attempt.secret();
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

    fn read(
        &self,
        connection: &Connection,
        response: Response<AllocationResponse>,
        attempt: Attempt,
    ) -> Result<Allocated, Failure> {
        let has_receipt = response.metadata().contains_key(headers::VERSION);
        let mut allocation = read_response(response.into_inner());
        // Stock Agones can be set to answer "full" with an empty success.
        if allocation.name.is_empty() {
            return Err(FailureKind::Full.into());
        }
        if !has_receipt
            && let Some(feature) = connection.capabilities().check(&self.call.request.spec, &allocation)
        {
            return Err(feature.missing().maybe_written(true));
        }
        allocation.metadata.labels.remove(ATTEMPT_LABEL);
        allocation.metadata.annotations.remove(receipt::ANNOTATION);
        Ok(Allocated { allocation, attempt: has_receipt.then_some(attempt) })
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
