//! Making calls at a given pace, and timing them.

mod summary;
#[cfg(test)]
mod tests;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use rig::{Client, Code, Request};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

pub use self::summary::{Latencies, Summary};

/// Past this many unanswered calls, an arrival counts as an error and is not sent.
pub const MAX_IN_FLIGHT: usize = 10_000;
/// Every call is remembered, in about 200 bytes.
pub const MAX_CALLS: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// Each caller waits for its answer, then for a random time that averages `pause`.
    Callers { count: usize, pause: Duration },
    /// Calls arrive on schedule whatever became of the earlier ones, and are timed from when they were due.
    /// The rate moves evenly from `from` to `to` over the load's duration.
    Rate { from: f64, to: f64 },
}

/// A pace, kept up until either limit is reached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    pub pace: Pace,
    pub calls: u64,
    pub duration: Duration,
}

/// What a successful call named.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub server: String,
    pub node: String,
    pub address: String,
    /// The endpoint that the gateway forwarded to, or `local`.
    pub source: String,
    /// Which of a scenario's requests it answers.
    pub request: usize,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

impl Failure {
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}

pub type Outcome = Result<Answer, Failure>;

#[derive(Clone, Debug)]
pub struct Sample {
    /// When the call was due, from the start of the load.
    pub due: Duration,
    pub latency: Duration,
    pub outcome: Outcome,
}

impl Load {
    pub fn callers(count: usize, calls: usize, duration: Duration) -> Self {
        Self { pace: Pace::Callers { count, pause: Duration::ZERO }, calls: calls as u64, duration }
    }

    pub fn rate(per_second: f64, duration: Duration) -> Self {
        Self { pace: Pace::Rate { from: per_second, to: per_second }, calls: MAX_CALLS, duration }
    }

    /// Makes the calls, numbered from 0, and returns once all of them have ended, in the order they were due.
    pub async fn drive<F>(self, call: impl Fn(usize) -> F + Send + Sync + 'static) -> Vec<Sample>
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        self.drive_until(&CancellationToken::new(), call).await
    }

    /// As [`Load::drive`], but starts no call after `stop`.
    pub async fn drive_until<F>(
        self,
        stop: &CancellationToken,
        call: impl Fn(usize) -> F + Send + Sync + 'static,
    ) -> Vec<Sample>
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let mut samples = match self.pace {
            Pace::Callers { count, pause } => self.closed_loop(count, pause, stop, Arc::new(call)).await,
            Pace::Rate { from, to } => self.open_loop(from, to, stop, call).await,
        };
        samples.sort_by_key(|sample| sample.due);
        samples
    }

    async fn closed_loop<F>(
        self,
        callers: usize,
        pause: Duration,
        stop: &CancellationToken,
        call: Arc<impl Fn(usize) -> F + Send + Sync + 'static>,
    ) -> Vec<Sample>
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let (start, next) = (Instant::now(), Arc::new(AtomicU64::new(0)));
        let mut tasks = JoinSet::new();
        for _ in 0..callers {
            let (call, next, stop) = (call.clone(), next.clone(), stop.clone());
            tasks.spawn(async move {
                let mut samples = Vec::new();
                loop {
                    let number = next.fetch_add(1, Relaxed);
                    if number >= self.calls || start.elapsed() >= self.duration || stop.is_cancelled() {
                        return samples;
                    }
                    samples.push(timed(start, start.elapsed(), call(number as usize)).await);
                    if !pause.is_zero() {
                        let left = self.duration.saturating_sub(start.elapsed());
                        stop.run_until_cancelled(sleep(
                            pause.mul_f64(rand::random_range(0.0..2.0)).min(left),
                        ))
                        .await;
                    }
                }
            });
        }
        tasks.join_all().await.concat()
    }

    async fn open_loop<F>(
        self,
        from: f64,
        to: f64,
        stop: &CancellationToken,
        call: impl Fn(usize) -> F,
    ) -> Vec<Sample>
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let start = Instant::now();
        let (mut samples, mut in_flight) = (Vec::new(), JoinSet::new());
        for number in 0..self.calls {
            let Some(due) = arrival(number, from, to, self.duration) else { break };
            if stop.run_until_cancelled(sleep_until(start + due)).await.is_none() {
                break;
            }
            samples.extend(std::iter::from_fn(|| in_flight.try_join_next()).flatten());
            if in_flight.len() < MAX_IN_FLIGHT {
                in_flight.spawn(timed(start, due, call(number as usize)));
            } else {
                let failure =
                    Failure::new("NOT_SENT", format!("{MAX_IN_FLIGHT} calls were already unanswered"));
                samples.push(Sample { due, latency: Duration::ZERO, outcome: Err(failure) });
            }
        }
        samples.extend(in_flight.join_all().await);
        samples
    }
}

/// When call `number` is due, if within `duration`: the time at which the area under the rate reaches it.
fn arrival(number: u64, from: f64, to: f64, duration: Duration) -> Option<Duration> {
    let (number, slope) = (number as f64, (to - from) / duration.as_secs_f64());
    let seconds = 2.0 * number / (from + (from * from + 2.0 * slope * number).sqrt());
    Duration::try_from_secs_f64(seconds).ok().filter(|due| *due < duration)
}

async fn timed(start: Instant, due: Duration, call: impl Future<Output = Outcome>) -> Sample {
    let outcome = call.await;
    Sample { due, latency: start.elapsed().saturating_sub(due), outcome }
}

/// One allocation, given up after `limit`.
pub async fn allocate(client: Client, request: Request, limit: Duration) -> Outcome {
    match timeout(limit, client.allocate(&request)).await {
        // Agones answers so when every policy has weight 0.
        Ok(Ok(server)) if server.name.is_empty() => {
            Err(Failure::new("EMPTY", "a success that names no server"))
        }
        Ok(Ok(server)) => Ok(Answer {
            server: server.name,
            node: server.node,
            address: server.address,
            source: server.source,
            request: 0,
        }),
        Ok(Err(refusal)) => Err(Failure::new(code_name(refusal.code), refusal.message)),
        Err(_) => Err(Failure::new(code_name(Code::DeadlineExceeded), format!("no answer within {limit:?}"))),
    }
}

/// A code as gRPC's own documents spell it, such as `RESOURCE_EXHAUSTED`.
fn code_name(code: Code) -> String {
    let mut name = String::new();
    for letter in format!("{code:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}

/// An idempotency key that has not been used.
pub fn fresh_key() -> String {
    format!("{:032x}", rand::random::<u128>())
}
