//! Taking a release to the cluster that has the allocation.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;
use tonic::{Code, Status};
use usher_allocation::{Attempt, ReleaseError, Released};

use super::{
    ReleaseToken,
    table::{Route, RouteTable},
    upstream::{Endpoint, Upstream},
};
use crate::wire::{
    failure::write_failure,
    pb::usher::{ReleaseRequest, matchmaking_client::MatchmakingClient},
};

/// For one endpoint. A release may wait for a sidecar and then for a write.
const CALL_TIMEOUT: Duration = Duration::from_secs(12);

/// Also returns the route to where it took place.
pub async fn release(table: &RouteTable, token: &ReleaseToken) -> Result<(Released, Arc<Route>), Status> {
    let route = route_of(table, token).await?;
    let released = match &route.upstream {
        Upstream::Local(local) => {
            local.allocator().release(route.namespace(), token.attempt).await.map_err(status_of)?
        }
        _ => release_at(&route, token.attempt).await?,
    };
    Ok((released, route))
}

async fn route_of(table: &RouteTable, token: &ReleaseToken) -> Result<Arc<Route>, Status> {
    let Some(destination) = token.destination else { return Ok(table.direct(&token.namespace)) };
    let routes = table.routes_in(&token.namespace).await.map_err(write_failure)?;
    let route = routes.iter().find(|route| route.policy.destination == destination).cloned();
    route.ok_or_else(|| Status::not_found("no policy here leads to the token's cluster"))
}

fn status_of(error: ReleaseError) -> Status {
    match error {
        ReleaseError::Unknown => Status::not_found(error.to_string()),
        ReleaseError::Refused(..) => Status::failed_precondition(error.to_string()),
        ReleaseError::Failed(failure) => Status::unavailable(failure.to_string()),
    }
}

/// Tries each endpoint until one gives a verdict, since a release can be repeated.
async fn release_at(route: &Route, attempt: Attempt) -> Result<Released, Status> {
    let token = ReleaseToken { attempt, destination: None, namespace: route.namespace().to_owned() };
    let mut endpoints = route.endpoints().to_vec();
    endpoints.sort_by_key(|endpoint| endpoint.last_error().is_some());
    let mut reason = route.failure().map(|failure| failure.to_string()).unwrap_or_default();
    for endpoint in endpoints {
        match timeout(CALL_TIMEOUT, forward(&endpoint, &token)).await {
            Ok(Ok(released)) => return Ok(released),
            Ok(Err(status)) => match status.code() {
                code @ (Code::NotFound | Code::FailedPrecondition | Code::PermissionDenied) => {
                    return Err(Status::new(code, status.message()));
                }
                Code::Unimplemented => reason = "stock Agones answered, which cannot release".into(),
                _ => reason = status.message().to_owned(),
            },
            Err(_) => reason = "it did not answer in time".into(),
        }
    }
    Err(Status::unavailable(format!("{}: {reason}", route.policy.cluster)))
}

async fn forward(endpoint: &Arc<Endpoint>, token: &ReleaseToken) -> Result<Released, Status> {
    let request = ReleaseRequest { release_token: token.to_string() };
    let call = endpoint.call(MatchmakingClient::with_origin, request, |mut client, request| async move {
        client.release(request).await
    });
    let reply = call.await?;
    Ok(Released { server: reply.game_server_name, was_over: reply.already_over })
}
