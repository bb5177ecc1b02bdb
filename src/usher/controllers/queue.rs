//! A work queue of object keys. A key waits in it at most once and is never worked on twice at a time, so any number of
//! changes to an object cost one reconcile.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    fmt::Display,
    num::NonZeroUsize,
    sync::Arc,
    time::Duration,
};

use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter},
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::{JoinError, JoinSet},
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tracing::warn;
use usher_kube::{Backoff, ObjectKey, resume_panic};

use super::requeue::Requeue;

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(15));

pub struct Queue {
    name: &'static str,
    state: Arc<Mutex<State>>,
    changed: Notify,
    instruments: Instruments,
}

#[derive(Default)]
struct State {
    /// A standby's queues are closed, or they would collect every key there ever was.
    open: bool,
    ready: VecDeque<ObjectKey>,
    timers: BTreeSet<(Instant, ObjectKey)>,
    slots: HashMap<ObjectKey, KeyState>,
}

#[derive(Default)]
struct KeyState {
    /// When the key became dirty. It is in `ready` unless it is being reconciled.
    dirty: Option<Instant>,
    running: Option<Instant>,
    timer: Option<Instant>,
    failures: u32,
}

impl Queue {
    pub fn new(name: &'static str, meter: &Meter) -> Self {
        let state = Arc::default();
        Self { name, instruments: Instruments::new(name, meter, &state), state, changed: Notify::new() }
    }

    /// Enqueues `key`. Does nothing unless [`Self::run`] is running.
    pub fn add(&self, key: &ObjectKey) {
        self.add_after(key, Duration::ZERO);
    }

    /// Enqueues `key` after `delay`. Of several delays, the shortest wins.
    pub fn add_after(&self, key: &ObjectKey, delay: Duration) {
        if self.state.lock().schedule(key, delay) {
            self.changed.notify_one();
        }
    }

    /// Reconciles the keys from `seed` and each that is added, on up to `workers` parallel tasks, and retries failures
    /// with exponential back-off. After `stop` it awaits the running tasks, and can then be run again. A task's panic
    /// is resumed here, so that it ends the process.
    pub async fn run<E: Display + Send + 'static, F: Future<Output = Result<Requeue, E>> + Send + 'static>(
        &self,
        workers: NonZeroUsize,
        stop: &CancellationToken,
        seed: impl FnOnce() -> Vec<ObjectKey>,
        reconcile: impl Fn(ObjectKey) -> F,
    ) {
        self.state.lock().open = true;
        let _close = CloseOnDrop(&self.state);
        seed().iter().for_each(|key| self.add(key));
        let mut tasks = JoinSet::new();
        loop {
            let next_timer = self.state.lock().fire_timers();
            while tasks.len() < workers.get() && !stop.is_cancelled() {
                let Some(key) = self.begin() else { break };
                let outcome = reconcile(key.clone());
                tasks.spawn(async move { (key, outcome.await) });
            }
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(joined) = tasks.join_next() => self.finish(joined),
                () = self.changed.notified() => {}
                () = sleep_until(next_timer.unwrap_or_else(Instant::now)), if next_timer.is_some() => {}
            }
        }
        while let Some(joined) = tasks.join_next().await {
            self.finish(joined);
        }
    }

    fn begin(&self) -> Option<ObjectKey> {
        let mut state = self.state.lock();
        let key = state.ready.pop_front()?;
        let slot = state.slots.get_mut(&key)?;
        slot.running = Some(Instant::now());
        let Instruments { items, latency, label, .. } = &self.instruments;
        items.add(1, label);
        latency.record(slot.dirty.take()?.elapsed().as_secs_f64(), label);
        Some(key)
    }

    fn finish(&self, joined: Result<(ObjectKey, Result<Requeue, impl Display>), JoinError>) {
        let Some((ref key, outcome)) = resume_panic(joined) else { return };
        let Instruments { retries, work, label, .. } = &self.instruments;
        if let Err(error) = &outcome {
            warn!(queue = self.name, object = %key, %error, "a reconcile failed and will be tried again");
            retries.add(1, label);
        }
        let state = &mut *self.state.lock();
        let Some(slot) = state.slots.get_mut(key) else { return };
        work.record(slot.running.take().map_or(0.0, |began| began.elapsed().as_secs_f64()), label);
        slot.failures = if outcome.is_ok() { 0 } else { slot.failures.saturating_add(1) };
        let requeue = outcome.unwrap_or_else(|_| Some(RETRY.jittered(slot.failures - 1)));
        match (slot.dirty, requeue) {
            (Some(_), _) => state.ready.push_back(key.clone()),
            (None, Some(delay)) => drop(state.schedule(key, delay)),
            (None, None) if slot.timer.is_none() => drop(state.slots.remove(key)),
            (None, None) => {}
        }
    }
}

impl State {
    /// Returns whether that brought the key's next reconcile forward.
    fn schedule(&mut self, key: &ObjectKey, delay: Duration) -> bool {
        let now = Instant::now();
        let Some(due) = now.checked_add(delay).filter(|_| self.open) else { return false };
        let slot = self.slots.entry(key.clone()).or_default();
        if slot.dirty.is_some() || (!delay.is_zero() && slot.timer.is_some_and(|timer| timer <= due)) {
            return false;
        }
        if let Some(timer) = slot.timer.take() {
            self.timers.remove(&(timer, key.clone()));
        }
        if delay.is_zero() {
            slot.dirty = Some(now);
            if slot.running.is_none() {
                self.ready.push_back(key.clone());
            }
        } else {
            slot.timer = Some(due);
            self.timers.insert((due, key.clone()));
        }
        true
    }

    /// Queues the keys that are due, and says when the next one is.
    fn fire_timers(&mut self) -> Option<Instant> {
        loop {
            let (due, key) = self.timers.first()?.clone();
            if due > Instant::now() {
                return Some(due);
            }
            self.timers.pop_first();
            self.schedule(&key, Duration::ZERO);
        }
    }

    fn running_seconds(&self) -> impl Iterator<Item = f64> {
        self.slots.values().filter_map(|slot| Some(slot.running?.elapsed().as_secs_f64()))
    }
}

/// Closes and empties a queue when its run ends or is dropped.
struct CloseOnDrop<'a>(&'a Mutex<State>);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        *self.0.lock() = State::default();
    }
}

struct Instruments {
    label: [KeyValue; 1],
    items: Counter<u64>,
    retries: Counter<u64>,
    latency: Histogram<f64>,
    work: Histogram<f64>,
}

impl Instruments {
    fn new(queue: &'static str, meter: &Meter, state: &Arc<Mutex<State>>) -> Self {
        let label = [KeyValue::new("queue_name", queue)];
        let name = |suffix| format!("agones_k8s_client_workqueue_{suffix}");
        let gauge = |suffix, help: &'static str, read: fn(&State) -> f64| {
            let (state, label) = (state.clone(), label.clone());
            let gauge = meter.f64_observable_gauge(name(suffix)).with_description(help);
            gauge.with_callback(move |gauge| gauge.observe(read(&state.lock()), &label)).build();
        };
        gauge("depth", "Objects that wait to be reconciled", |state| state.ready.len() as f64);
        gauge("unfinished_work_seconds", "The total age of the running reconciles", |state| {
            state.running_seconds().fold(0.0, |total, age| total + age)
        });
        gauge(
            "longest_running_processor",
            "The age of the oldest running reconcile, in microseconds",
            |state| state.running_seconds().fold(0.0, f64::max) * 1e6,
        );
        let counter =
            |suffix, help: &'static str| meter.u64_counter(name(suffix)).with_description(help).build();
        let seconds = |suffix, help: &'static str| {
            let bounds = vec![0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 3.0];
            meter.f64_histogram(name(suffix)).with_description(help).with_boundaries(bounds).build()
        };
        Self {
            items: counter("items_total", "Reconciles begun"),
            retries: counter("retries_total", "Reconciles that failed"),
            latency: seconds("latency_seconds", "How long an object waited in the queue"),
            work: seconds("work_duration_seconds", "How long a reconcile took"),
            label,
        }
    }
}
