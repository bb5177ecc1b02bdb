//! One request's state in the wait queue.

use std::{collections::BTreeMap, pin::pin, sync::Arc, task::Poll, time::Duration};

use futures::channel::oneshot;
use opentelemetry::KeyValue;
use tokio::{
    sync::SemaphorePermit,
    time::{Instant, sleep_until},
};
use usher_allocation::{Failure, FailureKind, SelectorKey};

use super::{Location, Number, Queue, WatcherStatus, locations_of};
use crate::routing::{
    Permit, Routed,
    demand::CountedWaiter,
    failover::{Failures, RouteFailure},
    receipts::{self, Found},
    reply::Reason,
    request::Request,
    retry::is_declined,
    table::Plan,
};

/// A wait ends this long before its deadline, so that the caller is still there to hear why.
const MARGIN: Duration = Duration::from_millis(100);
/// A request that a cluster could not serve, though it had servers, backs off there for this long.
const BACK_OFF: Duration = Duration::from_secs(1);
/// Each try at games that stay silent costs servers, so a request gets only this many in one cluster.
const TRIES_AT_SILENT_GAMES: u32 = 3;

/// A waiting request's chance to try one location. Dropping it lets the watcher wake the next.
pub struct Turn {
    location: Location,
    served: oneshot::Sender<()>,
}

impl Turn {
    pub(super) fn new(location: Location) -> (Self, oneshot::Receiver<()>) {
        let (served, outcome) = oneshot::channel();
        (Self { location, served }, outcome)
    }

    /// Runs a failover, and tells the watcher that gave `turn`, if any did, how it went.
    pub async fn spend<F: Future<Output = Result<Routed, Failures>>>(
        turn: Option<Self>,
        failover: impl FnOnce() -> F,
    ) -> F::Output {
        let mut failover = pin!(failover());
        // A local server is assumed before the call first has to wait, so the turn can pass on at once.
        let first = futures::poll!(&mut failover);
        let turn = turn.filter(|turn| matches!(turn.location, Location::Remote(_)));
        let result = if let Poll::Ready(result) = first { result } else { failover.await };
        if let (Ok(_), Some(turn)) = (&result, turn) {
            let _ = turn.served.send(());
        }
        result
    }
}

/// Holds a request's permit for as long as it is in flight, and its place in the queue once it waits.
pub struct Waiter<'a> {
    queue: &'a Arc<Queue>,
    request: &'a Request<'a>,
    in_flight: Option<Permit>,
    /// None for a request that does not wait, which then costs nothing here.
    state: Option<Box<WaitState<'a>>>,
}

struct WaitState<'a> {
    number: Number,
    key: SelectorKey,
    /// Where its last try ended in something other than "full".
    failures: BTreeMap<Location, LastFailure>,
    /// How often each location has declined it, if it asks for an acknowledgement.
    declines: BTreeMap<Location, u32>,
    place: Option<Place<'a>>,
}

struct LastFailure {
    failure: Failure,
    at: Instant,
    /// Asking there again would do harm.
    is_final: bool,
}

/// What a request holds from when it begins to wait. The wait is timed when this is dropped, so that a request
/// whose caller left is counted too.
struct Place<'a> {
    queue: &'a Queue,
    began: Instant,
    outcome: &'static str,
    demand: CountedWaiter<'a>,
    _permits: (Permit, SemaphorePermit<'a>),
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let labels = [KeyValue::new("outcome", self.outcome)];
        self.queue.durations.record(self.began.elapsed().as_secs_f64(), &labels);
    }
}

impl<'a> Waiter<'a> {
    pub fn new(queue: &'a Arc<Queue>, request: &'a Request<'a>, permit: Permit) -> Self {
        let state = (!request.options.wait.is_zero()).then(|| {
            let (failures, declines, place) = Default::default();
            let (number, key) = (queue.next_number(), SelectorKey::of(&request.spec));
            Box::new(WaitState { number, key, failures, declines, place })
        });
        Self { queue, request, in_flight: Some(permit), state }
    }

    /// Leaves out the locations where others already wait for the same. A replay takes nothing from them.
    pub async fn without_lines(&self, mut plan: Plan) -> Plan {
        let Some(state) = &self.state else { return plan };
        let mut behind_others = plan.clone();
        behind_others.retain(|route| self.queue.has_line(&route.location(), state.key.id));
        let mut receipts = receipts::search(behind_others.iter(), self.request).await.into_iter();
        behind_others.retain(|_| !matches!(receipts.next(), Some(Found::At(_))));
        plan.retain(|route| !behind_others.iter().any(|other| Arc::ptr_eq(route, other)));
        plan
    }

    /// Remembers how each route failed, and returns the verdict.
    pub fn note(&mut self, plan: &Plan, Failures { verdict, by_route }: Failures) -> Failure {
        let Some(state) = &mut self.state else { return verdict };
        for (location, RouteFailure { failure, may_have_leaked }) in
            locations_of(plan).into_iter().zip(by_route)
        {
            let mut is_final = may_have_leaked;
            if failure.kind == FailureKind::Full {
                state.failures.remove(&location);
                continue;
            } else if is_declined(&failure) && self.request.options.acknowledge.is_some() {
                let declines = state.declines.entry(location.clone()).or_default();
                *declines += 1;
                is_final |= *declines >= TRIES_AT_SILENT_GAMES;
            }
            state.failures.insert(location, LastFailure { failure, at: Instant::now(), is_final });
        }
        verdict
    }

    pub fn has_waited(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.place.is_some())
    }

    /// Names the outcome of the wait, if there was one.
    pub fn finish(&mut self, result: &Result<Routed, Failure>) {
        let Some(place) = self.state.as_mut().and_then(|state| state.place.as_mut()) else { return };
        place.outcome = match result {
            Ok(_) => "allocated",
            Err(_) if self.request.options.left.is_cancelled() => "left",
            Err(Failure { kind: FailureKind::Full, .. }) => "expired",
            Err(_) => "failed",
        };
        if place.outcome != "left" {
            place.demand.end(result.as_ref().ok());
        }
    }

    /// Waits until some location has a server for it, and returns the part of its plan that leads there.
    pub async fn next_turn(&mut self) -> Result<(Plan, Turn), Failure> {
        let (queue, request) = (self.queue, self.request);
        let Some(state) = &mut self.state else { return Err(FailureKind::Full.into()) };
        loop {
            let table_changed = queue.table.next_change();
            let mut plan = Box::pin(queue.table.plan(request)).await?;
            if let Some(in_flight) = self.in_flight.take() {
                let size = serde_json::to_vec(&*request.spec).map_or(0, |json| json.len())
                    + request.options.regions.size();
                state.place = Some(Place {
                    _permits: queue.admit(in_flight.caller(), size, &state.key, &locations_of(&plan))?,
                    demand: CountedWaiter::new(&queue.demand, &request.spec, state.key.clone(), &plan),
                    queue,
                    began: Instant::now(),
                    outcome: "left",
                });
            }
            if let Some(place) = &mut state.place {
                place.demand.follow(&plan);
            }
            if let Some(turn) = state.wait_in_line(queue, request, &plan, table_changed).await? {
                plan.retain(|route| route.location() == turn.location);
                return Ok((plan, turn));
            }
        }
    }
}

impl WaitState<'_> {
    /// None if the plan has changed, or a back-off is over.
    async fn wait_in_line(
        &self,
        queue: &Arc<Queue>,
        Request { options, began, deadline, .. }: &Request<'_>,
        plan: &Plan,
        table_changed: impl Future<Output = ()>,
    ) -> Result<Option<Turn>, Failure> {
        let now = Instant::now();
        let until = (*began + options.wait).min(*deadline - MARGIN.min(deadline.duration_since(*began) / 4));
        let (mut locations, mut wake) = (locations_of(plan), until);
        let is_final = |location| self.failures.get(location).is_some_and(|last| last.is_final);
        if !locations.is_empty() && locations.iter().all(is_final) {
            return Err(self.verdict(queue, plan, now));
        }
        locations.retain(|location| match self.failures.get(location) {
            Some(LastFailure { is_final: true, .. }) => false,
            Some(LastFailure { at, .. }) if *at + BACK_OFF > now => {
                wake = wake.min(*at + BACK_OFF);
                false
            }
            _ => true,
        });
        let mut line = queue.join(self.number, &self.key, locations);
        tokio::select! {
            biased;
            () = options.left.cancelled() => Err(Failure::unavailable("the caller has left")),
            () = queue.stop.cancelled() => Err(Failure::unavailable("the gateway is shutting down; ask again")),
            () = sleep_until(wake) => if wake < until { Ok(None) } else { Err(self.verdict(queue, plan, now)) },
            turn = &mut line.turn => Ok(turn.ok()),
            () = table_changed => Ok(None),
        }
    }

    /// "None" only if every cluster has been listening, and none has turned this request away. An earlier failure
    /// stands unless the request has since stood in that line, which it `joined` last, with nothing on offer. A remote
    /// must have said so.
    fn verdict(&self, queue: &Queue, plan: &Plan, joined: Instant) -> Failure {
        let failure_at = |location| match self.failures.get(&location) {
            Some(LastFailure { failure, at, is_final })
                if *is_final
                    || is_declined(failure)
                    || joined.max(*at + BACK_OFF).elapsed() < BACK_OFF
                    || matches!(queue.watcher_status(&location), WatcherStatus::Offering)
                    || (matches!(location, Location::Remote(_))
                        && !queue.has_found_none_since(&location, *at + BACK_OFF)) =>
            {
                failure.clone()
            }
            _ => queue.failure_at(&location).unwrap_or_else(|| FailureKind::Full.into()),
        };
        let failures: Vec<_> = locations_of(plan).into_iter().map(failure_at).collect();
        if failures.iter().all(|failure| failure.kind == FailureKind::Full) {
            return FailureKind::Full.into();
        }
        let reasons =
            plan.iter().zip(&failures).map(|(route, failure)| Reason::of(&route.policy.cluster, failure));
        Reason::no_cluster_could(&reasons.collect::<Vec<_>>())
    }
}
