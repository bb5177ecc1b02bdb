//! Taking a release to the cluster that has the allocation.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout, timeout_at};
use tonic::{Code, Status};

use super::{
    ReleaseToken, Router,
    directory::{Target, Way},
    remote::Remote,
};
use crate::{
    allocation::{Attempt, ReleaseError, Released},
    wire::pb::usher::{ReleaseRequest, matchmaking_client::MatchmakingClient},
};

/// For one endpoint. A release may wait for a sidecar and then for a write.
const CALL_TIMEOUT: Duration = Duration::from_secs(12);

/// A release, and where it took place.
pub struct ReleasedAt {
    pub released: Released,
    pub cluster: Arc<str>,
    pub namespace: String,
}

impl Router {
    pub async fn release(
        &self,
        token: &ReleaseToken,
        deadline: Option<Instant>,
    ) -> Result<ReleasedAt, Status> {
        let longest = Instant::now() + self.0.settings.total_timeout;
        let late = |_| Status::deadline_exceeded("the release was not confirmed in time; ask again");
        timeout_at(deadline.map_or(longest, |deadline| deadline.min(longest)), self.route_release(token))
            .await
            .map_err(late)?
    }

    async fn route_release(&self, token: &ReleaseToken) -> Result<ReleasedAt, Status> {
        let Some(destination) = token.destination else {
            let released = self.release_here(&token.namespace, token.attempt).await?;
            let cluster = self.0.settings.cluster_name.clone();
            return Ok(ReleasedAt { released, cluster, namespace: token.namespace.clone() });
        };
        let targets = self.0.directory.targets_in(&token.namespace).await?;
        let target = targets.iter().find(|target| target.policy.destination == destination);
        let target =
            target.ok_or_else(|| Status::not_found("no policy here leads to the token's cluster"))?;
        let namespace = target.policy.connection.namespace.clone();
        let released = match target.way {
            Way::Local => self.release_here(&namespace, token.attempt).await?,
            _ => self.release_at(target, token.attempt).await?,
        };
        Ok(ReleasedAt { released, cluster: target.policy.cluster.clone(), namespace })
    }

    async fn release_here(&self, namespace: &str, attempt: Attempt) -> Result<Released, Status> {
        self.allocator().release(namespace, attempt).await.map_err(|error| match error {
            ReleaseError::Unknown => Status::not_found(error.to_string()),
            ReleaseError::Refused(..) => Status::failed_precondition(error.to_string()),
            ReleaseError::Failed(_) => Status::unavailable(error.to_string()),
        })
    }

    /// Tries each endpoint until one gives a verdict, since a release can be repeated.
    async fn release_at(&self, target: &Target, attempt: Attempt) -> Result<Released, Status> {
        let token = ReleaseToken {
            attempt,
            destination: None,
            namespace: target.policy.connection.namespace.clone(),
        };
        let mut remotes = target.remotes().to_vec();
        remotes.sort_by_key(|remote| remote.trouble().is_some());
        let mut reason = self.condition(target).trouble().unwrap_or_default();
        for remote in remotes {
            match timeout(CALL_TIMEOUT, forward(&remote, &token)).await {
                Ok(Ok(released)) => return Ok(released),
                Ok(Err(status)) => match status.code() {
                    code @ (Code::NotFound | Code::FailedPrecondition | Code::PermissionDenied) => {
                        return Err(Status::new(code, status.message()));
                    }
                    Code::Unimplemented => {
                        reason = "stock Agones or an older usher answered, which cannot release".into();
                    }
                    _ => reason = status.message().to_owned(),
                },
                Err(_) => reason = "it did not answer in time".into(),
            }
        }
        Err(Status::unavailable(format!("{}: {reason}", target.policy.cluster)))
    }
}

async fn forward(remote: &Arc<Remote>, token: &ReleaseToken) -> Result<Released, Status> {
    let link = remote.link().await.map_err(Status::unavailable)?;
    let mut client = link.client(MatchmakingClient::with_origin);
    tokio::select! {
        biased;
        reply = client.release(ReleaseRequest { release_token: token.to_string() }) => {
            let reply = reply?.into_inner();
            Ok(Released { server: reply.game_server_name, was_over: reply.already_over })
        }
        reason = link.until_hopeless() => Err(Status::unavailable(reason)),
    }
}
