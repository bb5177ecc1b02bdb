//! Giving back an allocation at its holder's request.

use std::{sync::Arc, time::Duration};

use futures::StreamExt as _;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::info;

use super::{
    Allocator, Attempt, Error,
    claiming::{Outcome, Pending},
    engine::PATIENCE,
    index::Id,
    record::{Server, Version},
    release::{self, Finding, Obstacle},
    task::Task,
};
use crate::{
    ambient,
    cluster::{ApiError, Head, ObjectPath},
    resources::{GameServer, claim_window, receipt::Digest},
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
    Failed(#[from] Error),
}

impl Allocator {
    pub(crate) async fn release(&self, namespace: &str, attempt: Attempt) -> Result<Released, ReleaseError> {
        let outcome = self.try_to_release(attempt.digest(namespace)).await;
        self.engine().metrics.release(match &outcome {
            Ok(Released { was_over: false, .. }) => "released",
            Ok(Released { was_over: true, .. }) => "already_over",
            Err(ReleaseError::Unknown) => "unknown",
            Err(ReleaseError::Refused(..)) => "refused",
            Err(ReleaseError::Failed(_)) => "failed",
        });
        outcome
    }

    async fn try_to_release(&self, attempt: Digest) -> Result<Released, ReleaseError> {
        let engine = self.engine();
        let held = || engine.read(|desk| desk.held_by(attempt, ambient::now()));
        let _ =
            timeout(WATCH_LAG, engine.until(|desk| desk.held_by(attempt, ambient::now()).is_some())).await;
        self.until_current().await?;
        let (id, mut server) = held().ok_or(ReleaseError::Unknown)?;
        let name = server.key().name.to_string();
        let mut finding = release::by_object(&server, attempt);
        let mut asked = 0;
        if finding == Finding::Allowed {
            self.vitals().usable()?;
            asked = self.catch_up_with_game(&server).await?;
        }
        loop {
            match finding {
                Finding::NotHeld => return Err(ReleaseError::Unknown),
                Finding::Over => return Ok(Released { server: name, was_over: true }),
                Finding::Refused(obstacle) => return Err(ReleaseError::Refused(name, obstacle)),
                Finding::Allowed | Finding::Unanswered => {}
            }
            server = self.answered(id, attempt, asked).await?;
            finding = release::by_object_and_sidecar(&server, attempt);
            if finding != Finding::Allowed {
                continue;
            }
            let reply = engine.update(|desk, now| desk.enqueue(id, Task::Release { attempt }, now));
            match (Pending { engine, server: id, reply }).wait().await? {
                Outcome::Stored(_) => {
                    info!(server = %server.key(), "released an allocation at its holder's request");
                    return Ok(Released { server: name, was_over: false });
                }
                Outcome::Outrun(version) => self.vitals().shows(id, version, false).await?,
                Outcome::Rejected(why) => return Err(Error::Unwritable(why).into()),
            }
        }
    }

    /// Makes sure that every signal given until now will count. Returns the first version that can show that.
    async fn catch_up_with_game(&self, server: &Server) -> Result<Version, ReleaseError> {
        if !release::has_our_sidecar(server) {
            sleep(STOCK_SIDECAR_LAG).await;
            return Ok(server.version);
        }
        let question = format!("{:016x}", ambient::random::<u64>());
        let patch = json!({ "metadata": { "annotations": { claim_window::QUESTION: question } } });
        let turn = self.engine().cluster.turn().await.within(PATIENCE).metadata_only();
        let failed = |why: &str| Error::Unavailable(format!("could not ask the sidecar: {why}")).into();
        match turn.merge_patch::<Head>(&ObjectPath::of::<GameServer>(server.key()), &patch).await {
            Ok(reply) => reply.metadata.resource_version.parse().map_err(|_| failed("an unreadable reply")),
            Err(ApiError::NotFound(_)) => Err(ReleaseError::Unknown),
            Err(error) => Err(failed(&error.to_string())),
        }
    }

    /// The server, once a version from `asked` on holds an answer or needs none.
    async fn answered(&self, id: Id, attempt: Digest, asked: Version) -> Result<Arc<Server>, ReleaseError> {
        let versions = self.engine().update(|desk, _| desk.follow(id));
        let mut answers = versions.filter(|server| {
            let finding = release::by_object_and_sidecar(server, attempt);
            std::future::ready(server.version >= asked && finding != Finding::Unanswered)
        });
        let silent =
            |_| Error::Unavailable("the server's sidecar did not say whether a player has come".into());
        timeout(PATIENCE, answers.next()).await.map_err(silent)?.ok_or(ReleaseError::Unknown)
    }
}
