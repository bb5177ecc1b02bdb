//! Giving back an allocation at its holder's request.

use std::{sync::Arc, time::Duration};

use futures::StreamExt as _;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::info;
use usher_api::{GameServer, claim_window, receipt::Digest};
use usher_kube::{ApiError, Head, ObjectPath, clock, random};

use super::Backend;
use crate::{
    Failure,
    cache::{Cache, Id, Server, Version},
    context::{API_TIMEOUT, Context},
    write::{
        Op, Reply,
        release::{self, Finding, Obstacle},
    },
};

/// Another replica may have answered with the allocation before this one's watch has shown it.
const WATCH_LAG: Duration = Duration::from_secs(1);
/// Agones' sidecar stores a game's counters, lists and players once a second.
const STOCK_SIDECAR_LAG: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Released {
    pub server: String,
    /// It was released earlier, or its match has ended.
    pub was_over: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ReleaseError {
    #[error("no allocation has this token: its receipt has expired, or its server is gone")]
    Unknown,
    #[error("{0} cannot be released: {1}")]
    Refused(String, Obstacle),
    /// It may yet be released, and asking again is safe.
    #[error(transparent)]
    Failed(#[from] Failure),
}

pub async fn release(backend: &Backend, attempt: Digest) -> Result<Released, ReleaseError> {
    let outcome = try_to_release(backend, attempt).await;
    backend.context.metrics.release(match &outcome {
        Ok(Released { was_over: false, .. }) => "released",
        Ok(Released { was_over: true, .. }) => "already_over",
        Err(ReleaseError::Unknown) => "unknown",
        Err(ReleaseError::Refused(..)) => "refused",
        Err(ReleaseError::Failed(_)) => "failed",
    });
    outcome
}

async fn try_to_release(backend: &Backend, attempt: Digest) -> Result<Released, ReleaseError> {
    let Backend { context, health, .. } = backend;
    let (id, mut server) = find(backend, attempt).await?;
    let name = server.key().name.to_string();
    let mut finding = release::by_object(&server, attempt);
    let mut asked = 0;
    if finding == Finding::Allowed {
        health.usable()?;
        asked = catch_up_with_game(context, &server).await?;
    }
    loop {
        match finding {
            Finding::NotHeld => return Err(ReleaseError::Unknown),
            Finding::Over => return Ok(Released { server: name, was_over: true }),
            Finding::Refused(obstacle) => return Err(ReleaseError::Refused(name, obstacle)),
            Finding::Allowed | Finding::Unanswered => {}
        }
        server = answered(context, id, attempt, asked).await?;
        finding = release::by_object_and_sidecar(&server, attempt);
        if finding != Finding::Allowed {
            continue;
        }
        match backend.write(id, Op::Release { attempt }).await {
            Reply::Stored { .. } => {
                info!(server = %server.key(), "released an allocation at its holder's request");
                return Ok(Released { server: name, was_over: false });
            }
            Reply::Conflict { version, .. } => health.shows(id, version, false).await?,
            Reply::Rejected(why) => return Err(Failure::declined(why).into()),
            Reply::Failed(failure) => return Err(failure.into()),
        }
    }
}

/// The server that `attempt` was answered with. A watch that lags may still show one that the attempt has given up,
/// so the choice stands only once the watch has caught up with that server.
async fn find(backend: &Backend, attempt: Digest) -> Result<(Id, Arc<Server>), ReleaseError> {
    let (context, mut checked) = (&backend.context, None);
    let answered_on = |cache: &Cache| cache.answered_on(attempt, clock::now());
    loop {
        let _ = timeout(WATCH_LAG, context.until(|cache| matches!(answered_on(cache), Some(Ok(_))))).await;
        backend.health.until_current().await?;
        let id = context.read(answered_on).ok_or(ReleaseError::Unknown)??;
        let server = context.read(|cache| cache.stored(id).cloned()).ok_or(ReleaseError::Unknown)?;
        if checked.replace(id) == Some(id) {
            return Ok((id, server));
        }
        let permit = context.cluster.permit().await.within(API_TIMEOUT).metadata_only();
        let latest = match permit.get::<Head>(&ObjectPath::of::<GameServer>(server.key())).await {
            Err(ApiError::NotFound(_)) => Version::MAX,
            head => version_of(head)?,
        };
        let shown =
            context.until_on(id, |cache| cache.stored(id).is_none_or(|server| server.version >= latest));
        timeout(API_TIMEOUT, shown).await.map_err(|_| Failure::unavailable("the watch is too far behind"))?;
    }
}

fn version_of(reply: Result<Head, ApiError>) -> Result<Version, Failure> {
    let version = reply.map_err(|error| Failure::unavailable(&error))?.metadata.resource_version;
    version.parse().map_err(|_| Failure::unavailable("the API server's reply has no resourceVersion"))
}

/// Makes sure that every signal given until now will count. Returns the first version that can show that.
async fn catch_up_with_game(context: &Context, server: &Server) -> Result<Version, ReleaseError> {
    if !release::has_our_sidecar(server) {
        sleep(STOCK_SIDECAR_LAG).await;
        return Ok(server.version);
    }
    let question = format!("{:016x}", random::draw::<u64>());
    let patch = json!({ "metadata": { "annotations": { claim_window::QUESTION: question } } });
    let permit = context.cluster.permit().await.within(API_TIMEOUT).metadata_only();
    match permit.merge_patch::<Head>(&ObjectPath::of::<GameServer>(server.key()), &patch).await {
        Err(ApiError::NotFound(_)) => Err(ReleaseError::Unknown),
        head => Ok(version_of(head)?),
    }
}

/// The server, once a version from `asked` on holds an answer or needs none.
async fn answered(
    context: &Arc<Context>,
    id: Id,
    attempt: Digest,
    asked: Version,
) -> Result<Arc<Server>, ReleaseError> {
    let versions = context.update(|cache, _| cache.follow(id));
    let mut answers = versions.filter(|server| {
        let finding = release::by_object_and_sidecar(server, attempt);
        std::future::ready(server.version >= asked && finding != Finding::Unanswered)
    });
    let silent = |_| Failure::unavailable("the server's sidecar did not say whether a player has come");
    timeout(API_TIMEOUT, answers.next()).await.map_err(silent)?.ok_or(ReleaseError::Unknown)
}
