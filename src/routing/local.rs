//! A request's turn at the gateway's own cluster.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{
    Call, Error, Reason, ReleaseToken, Routed, Router,
    outcome::{Failure, Outcome},
    shortfall::{Ending, Shortfall},
};
use crate::{
    allocation::{self, Attempt, Key, Terms, ValidRequest},
    wire::headers::Certainty,
};

/// A request stops waiting for a stalled cluster this long before its deadline, and so can still be told why.
const TIME_TO_ALLOCATE: Duration = Duration::from_secs(1);

impl Router {
    /// For a request that is not routed by policy.
    pub(super) async fn here(
        &self,
        namespace: &str,
        request: &ValidRequest,
        call: &Call,
        deadline: Instant,
    ) -> Result<Routed, Shortfall> {
        let unavailable = |failure: Failure, certainty: Option<Certainty>| Shortfall {
            endings: vec![Ending::failed(&failure)],
            error: Error::Unavailable { message: failure.reason, certainty },
            may_repeat: certainty.is_some(),
            retry_after: failure.retry_after,
        };
        Err(match self.ride_out_stalls(namespace, request, call, deadline).await {
            Outcome::Allocated(allocation, attempt) => {
                let namespace = namespace.to_owned();
                return Ok(Routed {
                    allocation: *allocation,
                    source: "local".to_owned(),
                    cluster: self.0.settings.cluster_name.clone(),
                    region: None,
                    token: attempt.map(|attempt| ReleaseToken {
                        attempt,
                        destination: None,
                        namespace: namespace.clone(),
                    }),
                    namespace,
                    passed_over: Vec::new(),
                });
            }
            Outcome::Full => {
                Shortfall { may_repeat: true, endings: vec![Ending::Full], ..Error::Full.into() }
            }
            Outcome::OnlySuspect => {
                let failure = Failure::of_request(allocation::Error::OnlySuspect.to_string());
                unavailable(failure, Some(Certainty::OnlySuspect))
            }
            Outcome::NotWritten(failure) if failure.is_clusters_fault => {
                unavailable(failure, Some(Certainty::NotWritten))
            }
            Outcome::NotWritten(failure) => unavailable(failure, Some(Certainty::Declined)),
            Outcome::Unknown(failure) if Instant::now() >= deadline => {
                Error::DeadlineExceeded(failure.reason).into()
            }
            Outcome::Unknown(failure) => unavailable(failure, None),
            Outcome::KeyRefused { message, may_retry } => Error::KeyRefused { message, may_retry }.into(),
        })
    }

    /// With nowhere else to go, a request tries again once a brief stall is over, as its caller would have to.
    /// A gateway that forwarded it has other clusters, and a request that may wait is tried again anyway.
    async fn ride_out_stalls(
        &self,
        namespace: &str,
        request: &ValidRequest,
        call: &Call,
        deadline: Instant,
    ) -> Outcome {
        let is_patient = call.forwarded.is_none() && call.wait.is_zero();
        let mut may_have_written = false;
        loop {
            let outcome = match self
                .allocate_locally(namespace, request, call, deadline, is_patient, call.live_nodes_only)
                .await
            {
                Outcome::NotWritten(failure) if may_have_written => Outcome::Unknown(failure),
                outcome @ (Outcome::NotWritten(_) | Outcome::Unknown(_)) => outcome,
                outcome => return outcome,
            };
            may_have_written = matches!(outcome, Outcome::Unknown(_));
            let last_start = deadline.checked_sub(TIME_TO_ALLOCATE).unwrap_or(deadline);
            let recovery = self.allocator().vitals().recovers_by(last_start);
            if !is_patient || Box::pin(call.left.run_until_cancelled(recovery)).await != Some(true) {
                return outcome;
            }
        }
    }

    pub(super) async fn allocate_for_policy(
        &self,
        namespace: &str,
        request: &ValidRequest,
        call: &Call,
        deadline: Instant,
        live_nodes_only: bool,
    ) -> Outcome {
        match self.0.local_places.try_acquire() {
            Ok(_place) => {
                self.allocate_locally(namespace, request, call, deadline, false, live_nodes_only).await
            }
            Err(_) => Outcome::NotWritten(Failure::of_cluster("too many calls to it are in flight")),
        }
    }

    async fn allocate_locally(
        &self,
        namespace: &str,
        request: &ValidRequest,
        call: &Call,
        deadline: Instant,
        is_patient: bool,
        live_nodes_only: bool,
    ) -> Outcome {
        if Instant::now() >= deadline {
            return Outcome::Unknown(Failure::of_request("no time was left"));
        }
        let (allocator, directory) = (self.allocator(), &self.0.directory);
        let drained = || Outcome::NotWritten(Failure::of_request(Reason::DRAINED));
        let allocating = async {
            let is_drained = directory.settled_drains().await.cover(namespace);
            let key = match &call.key {
                Some(key) => key.clone(),
                None if is_drained => return drained(),
                None if call.needs_receipt() => Key::random(),
                None => {
                    return Outcome::of_local(
                        allocator.allocate_unkeyed(namespace, request, live_nodes_only).await,
                        None,
                    );
                }
            };
            let terms = Terms {
                attempt: call.forwarded.unwrap_or_else(Attempt::random),
                is_forwarded: call.forwarded.is_some(),
                only_replay: is_drained,
                acknowledge: call.acknowledge,
                is_patient,
                live_nodes_only,
            };
            match allocator.allocate_keyed(namespace, request, &key, terms).await {
                Err(allocation::Error::Full) if is_drained => drained(),
                result => Outcome::of_local(result, Some(terms.attempt)),
            }
        };
        timeout_at(deadline, allocating).await.unwrap_or_else(|_| {
            Outcome::Unknown(Failure::of_request(match call.acknowledge {
                None => "the API server did not confirm in time",
                Some(_) => "no game acknowledged in time",
            }))
        })
    }
}
