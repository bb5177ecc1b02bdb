//! The task that writes one server's queue to the API server, one write at a time.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument as _, warn};
use usher_api::GameServer;
use usher_kube::{ApiError, Head, ObjectKey, ObjectPath, Permit, random};

use super::{Write, WriteGate, WriteOutcome, WriteQueue, trace::WriteTrace};
use crate::{
    Failure, Message,
    cache::Id,
    context::{API_TIMEOUT, Context},
};

const RESENDS: u32 = 2;
const PAUSE_BEFORE_RESEND: Duration = Duration::from_millis(20);
const PAUSE_BEFORE_RETRYING_ROLLBACKS: Duration = Duration::from_millis(500);
/// A reply and its watch event come together, so neither is waited for longer than this after the other.
const REPLY_TO_EVENT: Duration = Duration::from_millis(250);

pub struct Writer {
    context: Arc<Context>,
    server: Id,
}

impl Writer {
    pub fn new(context: Arc<Context>, server: Id) -> Self {
        Self { context, server }
    }

    pub async fn run(self) {
        let (context, server) = (&self.context, self.server);
        let mut failing_since = None;
        while !context.update(|cache, _| cache.retire_writer(server)) {
            if !self.until(API_TIMEOUT, |queue| !queue.is_outdated()).await {
                context.update(|cache, _| cache.trust_again(server));
            }
            if !self.holds(WriteQueue::has_anything_to_write) {
                continue;
            }
            if self.write_once().await {
                failing_since = None;
            } else if self.holds(WriteQueue::has_anything_to_write) {
                if failing_since.get_or_insert_with(Instant::now).elapsed()
                    > context.settings.receipt_lifetime
                {
                    context.advance(|cache, _| cache.drop_rollbacks(server));
                }
                sleep(random::jitter(PAUSE_BEFORE_RETRYING_ROLLBACKS, 0.5..1.0)).await;
            }
        }
    }

    /// Returns whether the API server did its part.
    async fn write_once(&self) -> bool {
        let (context, server) = (&self.context, self.server);
        // The write is built only once it can be sent, so it takes in late arrivals and leaves out those who left.
        let permit = context.cluster.permit().await;
        let admitted = context.gate.lock().check(Instant::now());
        if let Err(failure) = admitted {
            context.advance(|cache, now| cache.fail_queue(server, &failure, now));
            return false;
        }
        let Some(write) = context.update(|cache, now| cache.begin_write(server, now)) else {
            context.wake_waiters();
            return true;
        };
        let trace = WriteTrace::begin(&write);
        let Write { server: key, patch, ops, shown, .. } = write;
        let shown_as_stored = async {
            shown.await.ok()?;
            sleep(REPLY_TO_EVENT).await;
            Some(())
        };
        let outcome = tokio::select! {
            biased;
            outcome = self.send(permit, &key, &patch).instrument(trace.span()) => outcome,
            Some(()) = shown_as_stored => WriteOutcome::Unknown(Failure::unconfirmed(&ApiError::TimedOut)),
        };
        trace.end(&outcome);
        context.metrics.write(&outcome, ops);
        let went_well = matches!(outcome, WriteOutcome::Stored(_) | WriteOutcome::Conflict);
        context.advance(|cache, now| cache.settle(server, outcome, now));
        went_well
    }

    async fn send(&self, permit: Permit<'_>, key: &ObjectKey, patch: &serde_json::Value) -> WriteOutcome {
        let mut cause = match self.patch(permit, key, patch).await {
            Ok(outcome) => return outcome,
            Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => {
                // A proxy or kube's client may have sent it twice, so the conflict may be with the first copy.
                self.until(REPLY_TO_EVENT, WriteQueue::has_verdict).await;
                return WriteOutcome::Conflict;
            }
            Err(ApiError::Throttled { retry_after }) => {
                return WriteOutcome::Failed(Failure::throttled(retry_after));
            }
            Err(error @ (ApiError::NotSent(_) | ApiError::Refused { code: 401, .. })) => {
                return WriteOutcome::Failed(Failure::unavailable(&error));
            }
            Err(error @ ApiError::Refused { .. }) => {
                if self.context.log_throttle.allows() {
                    warn!(server = %key, error = error.for_log(), "could not write to a GameServer");
                }
                let opening = Message::from(format!("could not write to GameServer {}: ", key.name));
                return WriteOutcome::Rejected(opening.then(&error));
            }
            Err(error @ (ApiError::TimedOut | ApiError::Unknown(_))) => error,
        };
        // Sending it again unchanged is safe, because at most one write can follow the version that it names.
        for _ in 0..RESENDS {
            sleep(PAUSE_BEFORE_RESEND).await;
            if cause == ApiError::TimedOut || !self.holds(WriteQueue::is_awaited) {
                break;
            }
            match self.patch(self.context.cluster.permit().await, key, patch).await {
                Ok(outcome) => return outcome,
                Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => {
                    self.until(API_TIMEOUT, WriteQueue::has_verdict).await;
                    break;
                }
                Err(error) if error.is_ambiguous() => cause = error,
                Err(_) => break,
            }
        }
        WriteOutcome::Unknown(Failure::unconfirmed(&cause))
    }

    /// Sends the write once, and notes what the answer says about the API server as a whole.
    async fn patch(
        &self,
        permit: Permit<'_>,
        key: &ObjectKey,
        patch: &serde_json::Value,
    ) -> Result<WriteOutcome, ApiError> {
        let path = ObjectPath::of::<GameServer>(key);
        let permit = permit.within(API_TIMEOUT).metadata_only().failing_if_throttled();
        let unanswered = Unanswered::new(&self.context.gate);
        let reply = permit.merge_patch::<Head>(&path, patch).await;
        self.context.gate.lock().note(reply.as_ref().err(), unanswered.sent, Instant::now());
        let version = reply?.metadata.resource_version.parse();
        version
            .map(WriteOutcome::Stored)
            .map_err(|_| ApiError::Unknown("the reply has no resourceVersion".into()))
    }

    fn holds(&self, test: fn(&WriteQueue) -> bool) -> bool {
        self.context.read(|cache| cache.queue(self.server).is_some_and(test))
    }

    /// Returns whether `test` came to hold within `limit`.
    async fn until(&self, limit: Duration, test: fn(&WriteQueue) -> bool) -> bool {
        timeout(limit, self.context.until_on(self.server, |cache| cache.queue(self.server).is_none_or(test)))
            .await
            .is_ok()
    }
}

/// Counts a write at the gate until it is answered or dropped.
struct Unanswered<'a> {
    gate: &'a Mutex<WriteGate>,
    sent: Instant,
}

impl<'a> Unanswered<'a> {
    fn new(gate: &'a Mutex<WriteGate>) -> Self {
        let mut locked = gate.lock();
        let sent = Instant::now();
        locked.sent(sent);
        Self { gate, sent }
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.gate.lock().ended();
    }
}
