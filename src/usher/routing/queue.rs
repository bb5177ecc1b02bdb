//! The wait queue: requests that wait for a server.
//!
//! A waiting request does nothing. For each location that is waited on, one capacity watcher asks it to say when it
//! has servers, and gives the oldest requests their turn. Nothing is reserved: a request whose turn comes to nothing
//! goes back to its place in line.

mod lines;
mod waiter;
mod watcher;

use std::{collections::BTreeMap, sync::Arc};

use futures::channel::oneshot;
use opentelemetry::metrics::{Histogram, Meter};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use usher_allocation::{Cause, Failure, SelectorKey, Violation};
use usher_api::receipt::Digest;
use usher_kube::Tasks;

pub use self::waiter::{Turn, Waiter};
use self::{
    lines::{Lines, Number, Offer},
    watcher::CapacityWatcher,
};
use super::{
    Caller, Permit,
    demand::DemandTracker,
    limiter::Limiter,
    table::{Location, Route, RouteTable},
};
use crate::telemetry;

/// Of the waiting requests as JSON, so that a few large ones cannot take the memory meant for many.
const MAX_BYTES: usize = 64 << 20;
/// Of one request's selectors, so that no few requests can take all the room for lines.
const LARGEST_SELECTOR_KEY: usize = 16 << 10;
const WAIT_SECONDS: [f64; 10] = [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

/// What a capacity watcher shares with the requests that wait on it.
#[derive(Default)]
struct WatcherHandle {
    /// A line has begun, or the last has ended.
    changed: Notify,
    status: Mutex<WatcherStatus>,
    /// When the latest long poll that found no server began. One that is still held may have been lost.
    found_none: Mutex<Option<Instant>>,
}

#[derive(Clone, Default)]
enum WatcherStatus {
    #[default]
    Listening,
    /// The cluster has named servers, and requests are taking their turns.
    Offering,
    /// The cluster cannot say when it has servers, so requests take turns to try it.
    Polling,
    Failed(Failure),
}

#[derive(Default)]
struct State {
    arrivals: Number,
    lines: Lines<oneshot::Sender<Turn>>,
    /// A location has a handle for exactly as long as its watcher runs.
    watchers: BTreeMap<Location, Arc<WatcherHandle>>,
}

impl State {
    fn leave(&mut self, number: Number) -> Option<oneshot::Sender<Turn>> {
        let (waker, locations) = self.lines.leave(number)?;
        let emptied = locations.iter().filter(|location| !self.lines.has_any_at(location));
        emptied.filter_map(|at| self.watchers.get(at)).for_each(|watcher| watcher.changed.notify_one());
        Some(waker)
    }
}

pub struct Queue {
    state: Mutex<State>,
    demand: Arc<DemandTracker>,
    limiter: Arc<Limiter>,
    bytes: Semaphore,
    table: Arc<RouteTable>,
    supervisor: Tasks,
    tasks: TaskTracker,
    stop: CancellationToken,
    durations: Histogram<f64>,
}

impl Queue {
    pub fn new(
        limit: usize,
        table: Arc<RouteTable>,
        demand: Arc<DemandTracker>,
        supervisor: Tasks,
        tasks: TaskTracker,
        stop: CancellationToken,
        meter: &Meter,
    ) -> Arc<Self> {
        let help = "How long requests waited for a server, by how the wait ended";
        Arc::new(Self {
            state: Mutex::default(),
            demand,
            limiter: Limiter::new(limit),
            bytes: Semaphore::new(MAX_BYTES),
            table,
            supervisor,
            tasks,
            stop,
            durations: telemetry::histogram(meter, "usher_wait_duration_seconds", help, &WAIT_SECONDS),
        })
    }

    pub fn len(&self) -> usize {
        self.limiter.in_flight()
    }

    fn next_number(&self) -> Number {
        let mut state = self.state.lock();
        state.arrivals += 1;
        state.arrivals
    }

    fn admit(
        &self,
        caller: Caller,
        size: usize,
        key: &SelectorKey,
        locations: &[Location],
    ) -> Result<(Permit, SemaphorePermit<'_>), Failure> {
        let full =
            |what: &str| Failure::unavailable(format!("no server is free, and {what} are waiting already"));
        if key.size > LARGEST_SELECTOR_KEY {
            let rule = format!(
                "no server is free, and a request cannot wait with over {LARGEST_SELECTOR_KEY} bytes of them"
            );
            return Err(Violation::new("spec.selectors", Cause::TooLong, rule).into());
        }
        let permit = self.limiter.acquire(caller).ok_or_else(|| full("too many requests"))?;
        let bytes = u32::try_from(size).ok().and_then(|size| self.bytes.try_acquire_many(size).ok());
        let bytes = bytes.ok_or_else(|| full("too many large requests"))?;
        let state = self.state.lock();
        if locations.iter().all(|location| state.lines.has_room(location, key)) {
            Ok((permit, bytes))
        } else {
            Err(full("requests with too many different selectors"))
        }
    }

    fn has_line(&self, location: &Location, key: Digest) -> bool {
        self.state.lock().lines.has_line(location, key)
    }

    fn join(self: &Arc<Self>, number: Number, key: &SelectorKey, locations: Vec<Location>) -> InLine<'_> {
        let (waker, turn) = oneshot::channel();
        let State { lines, watchers, .. } = &mut *self.state.lock();
        for location in lines.join(number, key, locations, waker) {
            let watcher = watchers.entry(location).or_insert_with_key(|location| {
                let handle = Arc::<WatcherHandle>::default();
                let watcher = CapacityWatcher::new(self.clone(), location.clone());
                self.tasks.spawn(self.supervisor.supervised("capacity watcher", watcher.run(handle.clone())));
                handle
            });
            watcher.changed.notify_one();
        }
        InLine { queue: self, number, turn }
    }

    /// What a watcher is to ask for. If nothing, it must end.
    fn keys_or_close(&self, location: &Location) -> Option<Vec<SelectorKey>> {
        let mut state = self.state.lock();
        let keys = state.lines.keys_at(location);
        if keys.is_empty() {
            state.watchers.remove(location);
            return None;
        }
        Some(keys)
    }

    /// Gives turns for `offers`. Each receiver yields if its request was served, and else is cancelled.
    fn wake(&self, location: &Location, offers: &[Offer]) -> Vec<(Digest, oneshot::Receiver<()>)> {
        let mut state = self.state.lock();
        let turns = state.lines.next_up(location, offers).into_iter().filter_map(|(number, key)| {
            let (turn, served) = Turn::new(location.clone());
            state.leave(number)?.send(turn).ok()?;
            Some((key, served))
        });
        turns.collect()
    }

    fn watcher_status(&self, location: &Location) -> WatcherStatus {
        let state = self.state.lock();
        state.watchers.get(location).map(|watcher| watcher.status.lock().clone()).unwrap_or_default()
    }

    fn has_found_none_since(&self, location: &Location, since: Instant) -> bool {
        self.state.lock().watchers.get(location).is_some_and(|it| *it.found_none.lock() >= Some(since))
    }

    fn route_to(&self, location: &Location) -> Result<Arc<Route>, Failure> {
        self.table.route_to(location).ok_or_else(|| Failure::unavailable("its policy has been deleted"))
    }

    /// Why no server can be expected at `location` just now.
    fn failure_at(&self, location: &Location) -> Option<Failure> {
        match self.watcher_status(location) {
            WatcherStatus::Failed(failure) => Some(failure),
            _ => self.route_to(location).ok()?.failure(),
        }
    }
}

/// A request's place in the lines. Dropping it gives up the place.
struct InLine<'a> {
    queue: &'a Queue,
    number: Number,
    turn: oneshot::Receiver<Turn>,
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.queue.state.lock().leave(self.number);
    }
}

fn locations_of(plan: &[Arc<Route>]) -> Vec<Location> {
    plan.iter().map(|route| route.location()).collect()
}
