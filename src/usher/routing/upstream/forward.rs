//! One request's call to one endpoint of a remote gateway, at as many of its replicas as that takes.

use std::sync::Arc;

use tokio::time::{Instant, timeout, timeout_at};
use usher_allocation::{Attempt, Failure, FailureKind, Key};

use super::{
    Allocated, Connection, Endpoint, UpstreamRequest,
    breaker::State,
    endpoint::REPLICAS_TO_TRY,
    exchange::{Exchange, Origin},
    too_busy,
};
use crate::routing::{
    revoke::{RevokeGuard, Revoker, UnconfirmedAttempt},
    table::Route,
};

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
    pub aftermath: Aftermath,
}

/// What a forward's attempts have left behind, whatever its result.
#[derive(Clone, Copy, Default)]
pub struct Aftermath {
    /// The last went to usher.
    pub reached_usher: bool,
    pub maybe_written: bool,
    /// One with an unknown outcome went to stock Agones, where it cannot be revoked.
    pub may_have_leaked: bool,
}

impl<'a> Forward<'a> {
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
            Ok(Ok(connection)) => self.try_replicas(connection).await,
            Ok(Err(reason)) => Err(Failure::unavailable(reason)),
            Err(_) => {
                let reason = format!("connecting to {} is taking too long", endpoint.address());
                if Instant::now() < overdue {
                    Err(Failure::declined(reason))
                } else {
                    endpoint.probe_failed(&reason);
                    Err(Failure::unavailable(reason))
                }
            }
        };
        admitted.report(result.as_ref().err(), &request.spec);
        if is_connecting && may_defer { Err(Deferral::Connecting) } else { Ok(result) }
    }

    async fn try_replicas(&mut self, mut connection: Arc<Connection>) -> Result<Allocated, Failure> {
        // They are revoked only at the end, so that a later attempt can replay what an earlier one allocated.
        let mut unconfirmed = Vec::new();
        let (endpoint, mut retries) = (self.endpoint, 0);
        loop {
            let (origin, failure) = match self.attempt(&connection, retries, &mut unconfirmed).await {
                Ok(allocated) => return Ok(allocated),
                Err((_, failure)) if failure.kind != FailureKind::Unavailable => return Err(failure),
                Err(failed) => failed,
            };
            connection.note_failed_call();
            if connection.is_usable() {
                // If every replica is failing, this finds that out before the rate of errors does.
                drop(connection.check());
            }
            retries += 1;
            let setback = Setback {
                origin,
                tries: retries,
                maybe_written: failure.maybe_written,
                is_ejected: endpoint.last_error().is_some(),
                has_other_replica: endpoint.has_replica_beside(&connection),
                has_prompt_fallback: self.has_prompt_fallback,
            };
            if !setback.is_worth_a_retry()
                || self.aftermath.may_have_leaked
                || self.call.request.options.left.is_cancelled()
            {
                return Err(failure);
            }
            let limit = Instant::now() + Connection::check_timeout(connection.round_trip());
            connection = match timeout_at(limit.min(self.call.deadline), endpoint.connection()).await {
                Ok(Ok(next)) if Instant::now() < self.call.deadline => next,
                Ok(Err(reason)) if origin == Origin::NotSent => return Err(Failure::unavailable(reason)),
                _ => return Err(failure),
            };
        }
    }

    async fn attempt(
        &mut self,
        connection: &Arc<Connection>,
        retries: u32,
        unconfirmed: &mut Vec<RevokeGuard<'a>>,
    ) -> Result<Allocated, (Origin, Failure)> {
        let Self { call, endpoint, key, has_fallback, .. } = *self;
        let attempt = Attempt::random();
        let exchange = Exchange { call, endpoint, connection, key, attempt, retries, has_fallback };
        let (_in_flight, others) = connection.begin_forward();
        if others > 0 {
            endpoint.grow();
        }
        self.aftermath.reached_usher = connection.is_usher();
        if !connection.is_usher() {
            Box::pin(exchange.check_capabilities()).await?;
        }
        let guard = self.revoker.guard(UnconfirmedAttempt {
            route: self.route.clone(),
            endpoint: endpoint.clone(),
            attempt,
            connection: connection.clone(),
        });
        let result = exchange.run().await;
        if result.as_ref().is_err_and(|(_, failure)| failure.maybe_written) {
            self.aftermath.maybe_written = true;
            self.aftermath.may_have_leaked |= !connection.is_usher();
            unconfirmed.push(guard);
        } else {
            guard.disarm();
        }
        result
    }
}

/// What is known after an attempt has found its endpoint unavailable.
#[derive(Clone, Copy, Debug)]
struct Setback {
    origin: Origin,
    tries: u32,
    maybe_written: bool,
    is_ejected: bool,
    has_other_replica: bool,
    /// Another endpoint or cluster is ready for the request.
    has_prompt_fallback: bool,
}

impl Setback {
    fn is_worth_a_retry(self) -> bool {
        let has_tries_left = self.tries < REPLICAS_TO_TRY;
        match self.origin {
            // The replica may be draining, while another is ready behind the same address.
            Origin::NotSent => has_tries_left,
            _ if self.is_ejected => false,
            Origin::Transit => has_tries_left,
            Origin::SilentReplica => has_tries_left || !self.has_prompt_fallback,
            // Another replica would wait for the same slow write.
            Origin::Gateway => has_tries_left && self.has_other_replica && !self.maybe_written,
            Origin::Deadline => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forward_tries_another_replica_only_where_that_may_do_better() {
        let from = |origin| Setback {
            origin,
            tries: 1,
            maybe_written: false,
            is_ejected: false,
            has_other_replica: true,
            has_prompt_fallback: true,
        };
        let (transit, silent, own) =
            (from(Origin::Transit), from(Origin::SilentReplica), from(Origin::Gateway));
        for (setback, expected) in [
            (Setback { is_ejected: true, ..from(Origin::NotSent) }, true),
            (Setback { tries: 3, ..from(Origin::NotSent) }, false),
            (Setback { maybe_written: true, has_other_replica: false, ..transit }, true),
            (Setback { is_ejected: true, ..transit }, false),
            (Setback { tries: 3, has_prompt_fallback: false, ..transit }, false),
            (Setback { tries: 3, ..silent }, false),
            (Setback { tries: 9, has_prompt_fallback: false, ..silent }, true),
            (own, true),
            (Setback { has_other_replica: false, ..own }, false),
            (Setback { maybe_written: true, ..own }, false),
            (from(Origin::Deadline), false),
        ] {
            assert_eq!(setback.is_worth_a_retry(), expected, "{setback:?}");
        }
    }
}
