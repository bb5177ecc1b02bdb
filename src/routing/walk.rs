//! One request's way through its plan.

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout, timeout_at};
use tracing::{Instrument as _, info_span};

use super::{
    Call, Error, Reason, ReleaseToken, Routed, Router,
    directory::{Target, Way},
    forward::Forward,
    health::Place,
    link::Link,
    outcome::{Failure, Outcome},
    remote::{Remote, Visit},
    shortfall::{Ending, Shortfall},
};
use crate::allocation::{self, Allocation, Attempt, Key, ValidRequest};

/// The most that is kept back from one cluster, so that the next has time too.
const RESERVE: Duration = Duration::from_secs(1);

/// One endpoint of one target; or the target itself, if it has none.
struct Stop {
    target: usize,
    remote: Option<Arc<Remote>>,
    /// Why it was moved to the back, which happens once at most.
    deferred: Option<Deferral>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Deferral {
    Penalised,
    /// Its connection is still being opened, and may be there by the time all else has failed.
    Connecting,
}

/// What has come of a target so far.
#[derive(Default)]
struct Progress {
    is_full: bool,
    /// Its other endpoints are not to be tried.
    is_closed: bool,
    /// Stock Agones there gave no verdict.
    may_have_leaked: bool,
    /// It turned down this request, and is not at fault.
    has_declined: bool,
    /// It has servers only on nodes that look dead, and now comes after every other cluster.
    is_suspect: bool,
    reasons: Vec<String>,
}

pub struct Walk<'a> {
    router: &'a Router,
    request: &'a ValidRequest,
    call: &'a Call,
    deadline: Instant,
    plan: &'a [Arc<Target>],
    /// The caller's, or one of our own, so that a second endpoint of a cluster replays what the first allocated.
    key: Key,
    stops: VecDeque<Stop>,
    progress: Vec<Progress>,
    may_have_written: bool,
    retry_after: Option<Duration>,
}

impl<'a> Walk<'a> {
    pub fn new(
        router: &'a Router,
        plan: &'a [Arc<Target>],
        request: &'a ValidRequest,
        call: &'a Call,
        deadline: Instant,
    ) -> Self {
        let stops = plan.iter().enumerate().flat_map(|(position, target)| {
            let remotes = target.remotes().iter().cloned().map(Some);
            let remotes = remotes.chain(target.remotes().is_empty().then_some(None));
            remotes.map(move |remote| Stop { target: position, remote, deferred: None })
        });
        let progress = plan.iter().map(|_| Progress::default()).collect();
        let (stops, key) = (stops.collect(), call.key.clone().unwrap_or_else(Key::random));
        Self {
            router,
            request,
            call,
            deadline,
            plan,
            key,
            stops,
            progress,
            may_have_written: false,
            retry_after: None,
        }
    }

    pub async fn run(mut self) -> Result<Routed, Shortfall> {
        while let Some(stop) = self.stops.pop_front() {
            if self.progress[stop.target].is_closed {
                continue;
            }
            if Instant::now() >= self.deadline || self.call.left.is_cancelled() {
                break;
            }
            let (target, began) = (&self.plan[stop.target], Instant::now());
            let span = info_span!("cluster", otel.kind = "client", cluster = &*target.policy.cluster);
            let outcome = match self.visit(&stop).instrument(span.clone()).await {
                Ok(outcome) => outcome,
                Err(deferral) => {
                    self.stops.push_back(Stop { deferred: Some(deferral), ..stop });
                    continue;
                }
            };
            self.router.0.metrics.call(&span, &target.policy, self.request, &outcome, began.elapsed());
            let progress = &mut self.progress[stop.target];
            match outcome {
                Outcome::Allocated(allocation, attempt) => {
                    return Ok(self.served(&stop, *allocation, attempt));
                }
                Outcome::KeyRefused { message, may_retry } if self.call.key.is_some() => {
                    return Err(Error::KeyRefused { message, may_retry }.into());
                }
                Outcome::Full => (progress.is_full, progress.is_closed) = (true, true),
                Outcome::OnlySuspect => {
                    progress.reasons.push(allocation::Error::OnlySuspect.to_string());
                    if !mem::replace(&mut progress.is_suspect, true) {
                        let target = stop.target;
                        self.stops.push_front(stop);
                        self.stops.make_contiguous().sort_by_key(|other| other.target == target);
                    }
                }
                Outcome::NotWritten(failure) => {
                    self.retry_after = self.retry_after.or(failure.retry_after);
                    progress.has_declined = failure.declines_request();
                    progress.reasons.push(failure.reason);
                }
                Outcome::Unknown(Failure { reason, .. }) | Outcome::KeyRefused { message: reason, .. } => {
                    self.may_have_written = true;
                    progress.reasons.push(reason);
                }
            }
        }
        Err(self.shortfall())
    }

    async fn visit(&mut self, stop: &Stop) -> Result<Outcome, Deferral> {
        let target = &self.plan[stop.target];
        let not_written = |reason: &str| Ok(Outcome::NotWritten(Failure::of_cluster(reason)));
        let remote = match (&stop.remote, &target.way) {
            (Some(remote), _) => remote,
            (None, Way::Broken(reason)) => return not_written(reason),
            (None, Way::Pending) => return not_written(Reason::PENDING),
            (None, _) => {
                let namespace = &target.policy.connection.namespace;
                return Ok(self
                    .router
                    .allocate_for_policy(
                        namespace,
                        self.request,
                        self.call,
                        self.cap(),
                        self.wants_live_nodes(stop),
                    )
                    .await);
            }
        };
        let visit = remote.take_place();
        // A retry's receipt may be there, so it does not step aside for a trial that is under way.
        let must_visit = self.call.is_retry && remote.trouble().is_none();
        let _alone = match visit.place {
            Place::Last if stop.deferred.is_none() && !must_visit => return Err(Deferral::Penalised),
            // If the caller ahead finds that it has recovered, there is no need to take turns any more.
            Place::Last => {
                match timeout(Link::usual_call(remote.round_trip()) * 2, remote.last_hope.lock()).await {
                    Ok(turn) => remote.trouble().map(|_| turn),
                    Err(_) => match remote.trouble() {
                        Some(trouble) => return not_written(&trouble),
                        None => None,
                    },
                }
            }
            Place::Usual | Place::Trial => None,
        };
        let Ok(_place) = remote.places.try_acquire() else {
            return not_written("too many calls to it are in flight");
        };
        self.forward(stop, visit).await
    }

    async fn forward(&mut self, stop: &Stop, visit: Visit) -> Result<Outcome, Deferral> {
        let (remote, cap) = (visit.remote.clone(), self.cap());
        let may_defer = stop.deferred.is_none() && self.fallbacks().any(|next| next.deferred.is_none());
        // A silent endpoint would otherwise cost every request that nothing else can serve a whole connect time-out.
        let is_hurried = may_defer || stop.deferred == Some(Deferral::Penalised);
        let patience = Instant::now() + Link::patience(remote.round_trip());
        let link = match timeout_at(if is_hurried { cap.min(patience) } else { cap }, remote.link()).await {
            Ok(Ok(link)) => link,
            Ok(Err(reason)) => {
                let outcome = Outcome::NotWritten(Failure::of_cluster(reason));
                visit.report(&outcome);
                return Ok(outcome);
            }
            Err(_) => {
                let reason = format!("connecting to {} is taking too long", remote.endpoint);
                let failure =
                    Failure { is_clusters_fault: Instant::now() >= patience, ..Failure::of_cluster(reason) };
                let outcome = Outcome::NotWritten(failure);
                visit.report(&outcome);
                return if may_defer { Err(Deferral::Connecting) } else { Ok(outcome) };
            }
        };
        let forward = Forward {
            target: &self.plan[stop.target],
            remote: &remote,
            request: self.request,
            call: self.call,
            key: &self.key,
            deadline: cap,
            has_fallback: self.fallbacks().next().is_some(),
            live_nodes_only: self.wants_live_nodes(stop),
            revoker: &self.router.0.revoker,
        };
        let (outcome, went_to_usher) = forward.send(link).await;
        visit.report(&outcome);
        let progress = &mut self.progress[stop.target];
        // Stock Agones would allocate a second server, and neither could be taken back.
        progress.may_have_leaked |= matches!(outcome, Outcome::Unknown(_)) && !went_to_usher;
        // Another endpoint would only give up more of the same silent servers.
        let is_declined = matches!(&outcome, Outcome::NotWritten(failure) if !failure.is_clusters_fault);
        progress.is_closed |=
            progress.may_have_leaked || (is_declined && went_to_usher && self.call.acknowledge.is_some());
        Ok(outcome)
    }

    fn fallbacks(&self) -> impl Iterator<Item = &Stop> {
        self.stops.iter().filter(|stop| !self.progress[stop.target].is_closed)
    }

    fn wants_live_nodes(&self, stop: &Stop) -> bool {
        !self.progress[stop.target].is_suspect && self.fallbacks().any(|other| other.target != stop.target)
    }

    /// When the call that is about to be made must have ended.
    fn cap(&self) -> Instant {
        let now = Instant::now();
        let left = self.deadline.saturating_duration_since(now);
        let reserve = if self.fallbacks().next().is_some() { RESERVE.min(left / 4) } else { Duration::ZERO };
        now + (left - reserve).min(self.router.0.settings.call_timeout + self.call.time_to_acknowledge())
    }

    fn served(&self, stop: &Stop, allocation: Allocation, attempt: Option<Attempt>) -> Routed {
        let policy = &self.plan[stop.target].policy;
        // Those earlier in the plan were either tried or known to be failing. Later ones count if they were tried.
        let passed = (0..self.plan.len()).filter(|&other| {
            other != stop.target
                && (other < stop.target
                    || self.progress[other].is_full
                    || !self.progress[other].reasons.is_empty())
        });
        let passed: Vec<usize> = passed.collect();
        for &other in passed.iter().filter(|&&other| !self.progress[other].is_full) {
            self.router.0.metrics.failover(&self.plan[other].policy);
        }
        Routed {
            allocation,
            source: stop
                .remote
                .as_ref()
                .map_or_else(|| "local".to_owned(), |remote| remote.endpoint.to_string()),
            cluster: policy.cluster.clone(),
            region: Some(policy.region.clone()),
            token: attempt.map(|attempt| ReleaseToken {
                attempt,
                destination: Some(policy.destination),
                namespace: policy.key.namespace.to_string(),
            }),
            namespace: policy.connection.namespace.clone(),
            passed_over: passed.into_iter().map(|other| self.reason(other)).collect(),
        }
    }

    fn reason(&self, position: usize) -> Reason {
        let (target, progress) = (&self.plan[position], &self.progress[position]);
        let reason = if progress.is_full {
            Reason::FULL.to_owned()
        } else if progress.reasons.is_empty() {
            let trouble = target.remotes().iter().find_map(|remote| remote.trouble());
            trouble.unwrap_or_else(|| "it was not tried".to_owned())
        } else {
            progress.reasons.join(", then ")
        };
        Reason::new(&target.policy.cluster, &reason)
    }

    fn shortfall(self) -> Shortfall {
        let reasons: Vec<_> = (0..self.plan.len()).map(|at| self.reason(at)).collect();
        let error = if self.progress.iter().all(|progress| progress.is_full) {
            Error::Full
        } else if Instant::now() >= self.deadline {
            Error::DeadlineExceeded(Reason::describe(&reasons))
        } else {
            Error::no_cluster_could(&reasons, self.may_have_written)
        };
        let endings =
            self.progress.iter().zip(reasons).map(|(progress, Reason { reason, .. })| match progress {
                Progress { is_full: true, .. } => Ending::Full,
                Progress { may_have_leaked: true, .. } => Ending::Closed(reason),
                Progress { has_declined: true, .. } => Ending::Declined(reason),
                _ => Ending::Failed(reason),
            });
        let endings = endings.collect();
        Shortfall { error, may_repeat: !self.may_have_written, retry_after: self.retry_after, endings }
    }
}
