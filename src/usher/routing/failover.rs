//! One pass along a plan: each cluster's endpoints in turn, until one allocates.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;
use tracing::{Instrument as _, Span, info_span};
use usher_allocation::{Failure, FailureKind, Key, Message};

use super::{
    ReleaseToken, Routed,
    lookahead::Lookahead,
    metrics::Metrics,
    reply::Reason,
    request::Request,
    retry::is_declined,
    revoke::Revoker,
    table::Route,
    upstream::{Aftermath, Allocated, Deferral, Endpoint, Forward, Upstream, UpstreamRequest},
};

/// The most that is kept back from one cluster, so that the next has time too.
const RESERVE: Duration = Duration::from_secs(1);

/// For a caller that gave no key, by destination. A cluster that is called again then replays what it allocated.
pub type GeneratedKeys = BTreeMap<u64, Key>;

/// A pass that found no server.
pub struct Failures {
    /// What the caller would be told.
    pub verdict: Failure,
    /// One for each route of the plan, unless the verdict is final.
    pub by_route: Vec<RouteFailure>,
}

pub struct RouteFailure {
    pub failure: Failure,
    /// Stock Agones there gave no verdict. It would allocate a second server, and neither could be taken back.
    pub may_have_leaked: bool,
}

/// One endpoint of one route; or the route itself, if it has none.
struct Candidate {
    route: usize,
    endpoint: Option<Arc<Endpoint>>,
    /// Why it was moved to the back, which happens once at most.
    deferred: Option<Deferral>,
}

/// What has come of a route so far.
#[derive(Default)]
struct Progress {
    /// The latest, with the messages of all.
    failure: Option<Failure>,
    /// Its other endpoints are not to be tried.
    is_closed: bool,
    may_have_leaked: bool,
    /// It has servers only on nodes that look dead, and now comes after every other cluster.
    is_suspect: bool,
}

impl Progress {
    fn is_full(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Full)
    }
}

pub struct Failover<'a> {
    request: &'a Request<'a>,
    plan: &'a [Arc<Route>],
    revoker: &'a Arc<Revoker>,
    metrics: &'a Metrics,
    call_timeout: Duration,
    keys: &'a mut GeneratedKeys,
    /// Whether the first cluster may have the key's receipt.
    is_repeat: bool,
    candidates: VecDeque<Candidate>,
    progress: Vec<Progress>,
    lookahead: Lookahead,
    maybe_written: bool,
    retry_after: Option<Duration>,
}

impl<'a> Failover<'a> {
    pub fn new(
        request: &'a Request<'a>,
        plan: &'a [Arc<Route>],
        revoker: &'a Arc<Revoker>,
        metrics: &'a Metrics,
        call_timeout: Duration,
        keys: &'a mut GeneratedKeys,
        is_repeat: bool,
    ) -> Self {
        let candidates = plan.iter().enumerate().flat_map(|(position, route)| {
            let endpoints = route.endpoints().iter().cloned().map(Some);
            let endpoints = endpoints.chain(route.endpoints().is_empty().then_some(None));
            endpoints.map(move |endpoint| Candidate { route: position, endpoint, deferred: None })
        });
        Self {
            request,
            plan,
            revoker,
            metrics,
            call_timeout,
            keys,
            is_repeat,
            candidates: candidates.collect(),
            progress: plan.iter().map(|_| Progress::default()).collect(),
            lookahead: Lookahead::default(),
            maybe_written: false,
            retry_after: None,
        }
    }

    pub async fn run(mut self) -> Result<Routed, Failures> {
        let request = self.request;
        while let Some(candidate) = self.candidates.pop_front() {
            if self.progress[candidate.route].is_closed {
                continue;
            }
            if Instant::now() >= request.deadline || request.options.left.is_cancelled() {
                break;
            }
            let (policy, began) = (&self.plan[candidate.route].policy, Instant::now());
            let span = match request.is_routed() {
                true => info_span!("cluster", otel.kind = "client", cluster = &*policy.cluster),
                false => Span::none(),
            };
            let result = match self.call(&candidate).instrument(span.clone()).await {
                Ok(result) => result,
                Err(deferral) => {
                    self.candidates.push_back(Candidate { deferred: Some(deferral), ..candidate });
                    continue;
                }
            };
            if request.is_routed() {
                self.metrics.call(&span, policy, &request.spec, result.as_ref().err(), began.elapsed());
            }
            match result {
                Ok(allocated) => return Ok(self.served(&candidate, allocated)),
                Err(verdict) if verdict.refuses_key() && request.options.key.is_some() => {
                    return Err(Failures { verdict, by_route: Vec::new() });
                }
                Err(failure) => self.note(candidate, failure),
            }
        }
        Err(self.failures())
    }

    async fn call(&mut self, candidate: &Candidate) -> Result<Result<Allocated, Failure>, Deferral> {
        let (route, request) = (&self.plan[candidate.route], self.request);
        if self.lookahead.is_full(candidate.route, self.call_deadline()).await {
            return Ok(Err(FailureKind::Full.into()));
        }
        let has_other_cluster = self.fallbacks().any(|other| other.route != candidate.route);
        let call = UpstreamRequest {
            namespace: route.namespace(),
            request,
            deadline: self.call_deadline(),
            live_nodes_only: request.options.live_nodes_only
                || (has_other_cluster && !self.progress[candidate.route].is_suspect),
        };
        let destination = route.policy.destination;
        if request.options.key.is_none() && (candidate.endpoint.is_some() || request.options.needs_receipt())
        {
            self.keys.entry(destination).or_insert_with(Key::random);
        }
        let key = request.options.key.as_ref().or(self.keys.get(&destination));
        let (endpoint, key) = match (&route.upstream, candidate.endpoint.as_ref().zip(key)) {
            (Upstream::Local(local), _) => return Ok(local.allocate(call, key).await),
            (_, Some(remote)) => remote,
            _ => return Ok(Err(route.failure().unwrap_or_else(|| FailureKind::Unavailable.into()))),
        };
        let mut forward = Forward {
            call,
            route,
            endpoint,
            key,
            revoker: self.revoker,
            deferred: candidate.deferred,
            may_have_receipt: request.options.is_retry || (self.is_repeat && candidate.route == 0),
            has_fallback: self.fallbacks().next().is_some(),
            has_prompt_fallback: self.fallbacks().any(|next| next.deferred.is_none()),
            aftermath: Aftermath::default(),
        };
        let result = forward.send().await?;
        let Aftermath { reached_usher, maybe_written, may_have_leaked } = forward.aftermath;
        self.maybe_written |= maybe_written;
        if let Err(failure) = &result {
            let progress = &mut self.progress[candidate.route];
            progress.may_have_leaked |= may_have_leaked;
            // Another endpoint would only give up more of the same silent servers.
            let is_silent = is_declined(failure) && reached_usher && request.options.acknowledge.is_some();
            progress.is_closed |= progress.may_have_leaked || is_silent;
        }
        Ok(result)
    }

    fn note(&mut self, candidate: Candidate, mut failure: Failure) {
        let (route, progress) = (candidate.route, &mut self.progress[candidate.route]);
        self.maybe_written |= failure.maybe_written;
        self.retry_after = self.retry_after.or(failure.retry_after);
        if failure.kind == FailureKind::KeyEnded {
            self.keys.remove(&self.plan[route].policy.destination);
        }
        if failure.refuses_key() {
            // The key is one of our own, so this is no verdict on the caller's request.
            failure = Failure::unavailable("the server that it allocated was lost before it could answer");
        }
        match (&failure.kind, progress.failure.take()) {
            (FailureKind::Full, _) => {
                progress.is_closed = true;
                let key_at =
                    |at: &Route| self.request.options.key.as_ref().or(self.keys.get(&at.policy.destination));
                // An endpoint that was moved to the back comes after all others have been asked.
                if candidate.deferred.is_none() {
                    self.lookahead.start(self.request, self.plan, route + 1, key_at);
                }
            }
            (_, Some(earlier)) => failure.message = earlier.message.then(", then ").then(failure.message),
            (_, None) => {}
        }
        let may_try_suspects =
            failure.kind == FailureKind::OnlySuspect && !self.request.options.live_nodes_only;
        progress.failure = Some(failure);
        if may_try_suspects && !mem::replace(&mut progress.is_suspect, true) {
            self.candidates.push_front(candidate);
            self.candidates.make_contiguous().sort_by_key(|other| other.route == route);
        }
    }

    fn fallbacks(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates.iter().filter(|candidate| !self.progress[candidate.route].is_closed)
    }

    /// When the call that is about to be made must have ended.
    fn call_deadline(&self) -> Instant {
        if !self.request.is_routed() {
            return self.request.deadline;
        }
        let now = Instant::now();
        let left = self.request.deadline.saturating_duration_since(now);
        let reserve = if self.fallbacks().next().is_some() { RESERVE.min(left / 4) } else { Duration::ZERO };
        now + (left - reserve).min(self.call_timeout + self.request.options.time_to_acknowledge())
    }

    fn served(&self, candidate: &Candidate, Allocated { allocation, attempt }: Allocated) -> Routed {
        let (policy, is_routed) = (&self.plan[candidate.route].policy, self.request.is_routed());
        // Those earlier in the plan were either tried or known to be failing. Later ones count if they were tried.
        let was_passed = |&other: &usize| {
            other < candidate.route || (other > candidate.route && self.progress[other].failure.is_some())
        };
        let passed = (0..self.plan.len()).filter(was_passed);
        for other in passed.clone().filter(|&other| !self.progress[other].is_full()) {
            self.metrics.failover(&self.plan[other].policy);
        }
        let endpoint = candidate.endpoint.as_ref();
        Routed {
            allocation,
            source: endpoint.map_or_else(|| "local".to_owned(), |endpoint| endpoint.address().to_string()),
            cluster: policy.cluster.clone(),
            destination: policy.destination,
            region: is_routed.then(|| policy.region.clone()),
            token: attempt.map(|attempt| ReleaseToken {
                attempt,
                destination: is_routed.then_some(policy.destination),
                namespace: self.request.namespace.to_owned(),
            }),
            namespace: policy.connection.namespace.clone(),
            passed_over: passed.map(|at| self.reason_at(at)).collect(),
        }
    }

    fn failure_at(&self, position: usize) -> Failure {
        self.progress[position].failure.clone().unwrap_or_else(|| {
            let last_error =
                self.plan[position].endpoints().iter().find_map(|endpoint| endpoint.last_error());
            Failure::unavailable(last_error.unwrap_or_else(|| "it was not tried".to_owned()))
        })
    }

    fn reason_at(&self, position: usize) -> Reason {
        Reason::of(&self.plan[position].policy.cluster, &self.failure_at(position))
    }

    fn failures(self) -> Failures {
        let of_route = |at| RouteFailure {
            failure: self.failure_at(at),
            may_have_leaked: self.progress[at].may_have_leaked,
        };
        let by_route: Vec<_> = (0..self.plan.len()).map(of_route).collect();
        let reasons = || (0..self.plan.len()).map(|at| self.reason_at(at)).collect::<Vec<_>>();
        let late = |cause: Message| {
            let failure = Failure::from(FailureKind::DeadlineExceeded);
            Failure { message: failure.message.then(": ").then(cause), ..failure }
        };
        let is_late = Instant::now() >= self.request.deadline;
        let verdict = match (&by_route[..], self.request.is_routed(), is_late) {
            _ if self.progress.iter().all(Progress::is_full) => FailureKind::Full.into(),
            ([only], false, false) => only.failure.clone(),
            ([only], false, true) => late(only.failure.message.clone()),
            (_, _, true) => late(Reason::summary(&reasons())),
            (_, _, false) => {
                Failure { retry_after: self.retry_after, ..Reason::no_cluster_could(&reasons()) }
            }
        };
        Failures { verdict: verdict.maybe_written(self.maybe_written), by_route }
    }
}
