//! The task that writes one server's queue to the API server, one write at a time.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument as _, warn};

use super::{
    Error,
    desk::{Shown, WriteOutcome},
    engine::{Engine, PATIENCE},
    index::Id,
    trace::WriteTrace,
};
use crate::{
    ambient,
    cluster::{ApiError, Head, ObjectKey, ObjectPath, Turn},
    resources::GameServer,
    safeguard::Safeguard,
};

const RESENDS: u32 = 2;
const PAUSE_BEFORE_RESEND: Duration = Duration::from_millis(20);
const PAUSE_BEFORE_RETRYING_CHORES: Duration = Duration::from_millis(500);
/// A reply and its watch event come together. Once the reply is this far behind, the event is as good.
const REPLY_IS_LATE: Duration = Duration::from_millis(250);

pub async fn run(engine: Arc<Engine>, server: Id) {
    let mut failing_since = None;
    while !engine.update(|desk, _| desk.retire_writer(server)) {
        if timeout(PATIENCE, engine.until(|desk| !desk.is_outdated(server))).await.is_err() {
            engine.update(|desk, _| desk.trust_again(server));
        }
        if !engine.read(|desk| desk.has_anything_to_write(server)) {
            continue;
        }
        if write_once(&engine, server).await {
            failing_since = None;
        } else if engine.read(|desk| desk.has_anything_to_write(server)) {
            if failing_since.get_or_insert_with(Instant::now).elapsed() > engine.settings.receipt_lifetime {
                engine.advance(|desk, _| desk.drop_chores(server));
            }
            sleep(ambient::jitter(PAUSE_BEFORE_RETRYING_CHORES, 0.5..1.0)).await;
        }
    }
}

/// Returns whether the API server did its part.
async fn write_once(engine: &Arc<Engine>, server: Id) -> bool {
    // The write is drafted only once it can be sent, so it takes in late arrivals and leaves out those who left.
    let turn = engine.cluster.turn().await;
    let allowed = engine.symptoms.lock().allow_writes();
    if let Err(error) = allowed {
        engine.advance(|desk, now| desk.fail_queue(server, &error, now));
        return false;
    }
    let Some(mut write) = engine.update(|desk, now| desk.begin_write(server, now)) else {
        engine.announce_progress();
        return true;
    };
    let trace = WriteTrace::begin(&write);
    let shown_as_stored = async {
        (&mut write.shown).await.ok()?;
        sleep(REPLY_IS_LATE).await;
        Some(())
    };
    let outcome = tokio::select! {
        biased;
        outcome = send(engine, turn, server, &write.server, &write.patch).instrument(trace.span()) => outcome,
        Some(()) = shown_as_stored => unconfirmed(&ApiError::TimedOut),
    };
    trace.end(&outcome);
    engine.metrics.write(&outcome, write.tasks);
    let went_well = matches!(outcome, WriteOutcome::Stored(_) | WriteOutcome::Conflict);
    engine.advance(|desk, now| desk.settle(server, outcome, now));
    went_well
}

async fn send(engine: &Engine, turn: Turn<'_>, server: Id, key: &ObjectKey, write: &Value) -> WriteOutcome {
    let mut doubt = match patch(engine, turn, key, write).await {
        Ok(outcome) => return outcome,
        Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => return WriteOutcome::Conflict,
        Err(ApiError::Throttled { retry_after }) => {
            return WriteOutcome::Failed(Error::Throttled(retry_after));
        }
        Err(error @ (ApiError::NotSent(_) | ApiError::Refused { code: 401, .. })) => {
            return WriteOutcome::Failed(Error::Unavailable(error.to_string()));
        }
        Err(error @ ApiError::Refused { .. }) => {
            if engine.complaints.allows() {
                warn!(server = %key, error = error.for_log(), "could not write to a GameServer");
            }
            return WriteOutcome::Rejected(format!("could not write to GameServer {}: {error}", key.name));
        }
        Err(error @ (ApiError::TimedOut | ApiError::Unknown(_))) => error,
    };
    // Sending it again unchanged is safe, because at most one write can follow the version that it names.
    for _ in 0..RESENDS {
        sleep(PAUSE_BEFORE_RESEND).await;
        if doubt == ApiError::TimedOut || !engine.read(|desk| desk.is_awaited(server)) {
            break;
        }
        match patch(engine, engine.cluster.turn().await, key, write).await {
            Ok(outcome) => return outcome,
            Err(ApiError::Conflict(_)) if !Safeguard::RecogniseOwnWrite.is_on() => {
                return WriteOutcome::Conflict;
            }
            Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => {
                // The conflict may be with our own first copy, which the watch will show.
                let _ = timeout(PATIENCE, engine.until(|desk| desk.shown(server) != Shown::NotYet)).await;
                break;
            }
            Err(error) if error.is_ambiguous() => doubt = error,
            Err(_) => break,
        }
    }
    unconfirmed(&doubt)
}

/// Sends the write once, and notes what the answer says about the API server as a whole.
async fn patch(
    engine: &Engine,
    turn: Turn<'_>,
    key: &ObjectKey,
    write: &Value,
) -> Result<WriteOutcome, ApiError> {
    let path = ObjectPath::of::<GameServer>(key);
    let reply = turn.within(PATIENCE).metadata_only().merge_patch::<Head>(&path, write).await;
    match &reply {
        Err(ApiError::Throttled { retry_after }) => {
            engine.symptoms.lock().paused_until = Some(Instant::now() + *retry_after);
        }
        Err(ApiError::TimedOut) => engine.symptoms.lock().writes_hang = true,
        _ => {}
    }
    let version = reply?.metadata.resource_version.parse();
    version
        .map(WriteOutcome::Stored)
        .map_err(|_| ApiError::Unknown("the reply has no resourceVersion".into()))
}

fn unconfirmed(cause: &ApiError) -> WriteOutcome {
    WriteOutcome::Unknown(Error::Unconfirmed(cause.to_string()))
}
