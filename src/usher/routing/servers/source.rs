//! One cluster's servers and their changes, whether it is this one or another.

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt as _, stream, stream::BoxStream};
use prost::Message as _;
use tokio::time::timeout;
use tonic::{Code, Status};
use usher_allocation::{Allocator, Page, PageRequest};

use crate::{
    routing::{
        table::Route,
        upstream::{Endpoint, Upstream},
    },
    wire::{
        pb::usher::{FollowRequest, ServerChanges, servers_client::ServersClient},
        servers::{read_page, write_change, write_end, write_page_request},
    },
};

const HEARTBEAT: Duration = Duration::from_millis(500);
/// Changes that are waiting go out together, until they pass this size.
const BATCH_BYTES: usize = 256 << 10;

pub type ChangeStream = BoxStream<'static, Result<ServerChanges, String>>;

/// Errors say why the cluster could not be asked.
pub async fn page(route: &Route, request: PageRequest<'_>) -> Result<Page, String> {
    if let Upstream::Local(local) = &route.upstream {
        return local
            .allocator()
            .list(route.namespace(), request)
            .await
            .map_err(|failure| failure.to_string());
    }
    let message = write_page_request(route.namespace(), &request);
    let list = |endpoint: Arc<Endpoint>| {
        let message = message.clone();
        async move {
            endpoint
                .call(ServersClient::with_origin, message, |mut client, message| async move {
                    client.list(message).await
                })
                .await
        }
    };
    at_any_endpoint(route, list).await.map(read_page)
}

pub async fn changes(route: &Route) -> Result<ChangeStream, String> {
    let reason = |status: Status| reason_of(&status);
    if let Upstream::Local(local) = &route.upstream {
        let changes = local_changes(local.allocator().clone(), route.namespace());
        return Ok(changes.map(move |message| message.map_err(reason)).boxed());
    }
    let follow = |endpoint: Arc<Endpoint>| {
        let message = FollowRequest { namespace: route.namespace().to_owned() };
        async move {
            endpoint
                .call(ServersClient::with_origin, message, |mut client, message| async move {
                    client.follow(message).await
                })
                .await
        }
    };
    Ok(at_any_endpoint(route, follow).await?.map(move |message| message.map_err(reason)).boxed())
}

/// An endpoint that is known to be failing is not waited for.
async fn at_any_endpoint<T, F: Future<Output = Result<T, Status>>>(
    route: &Route,
    call: impl Fn(Arc<Endpoint>) -> F,
) -> Result<T, String> {
    let mut reason = None;
    for endpoint in route.endpoints().iter().filter(|endpoint| endpoint.last_error().is_none()) {
        match call(endpoint.clone()).await {
            Ok(reply) => return Ok(reply),
            Err(status) => reason = Some(reason_of(&status)),
        }
    }
    Err(reason
        .or_else(|| route.failure().map(|failure| failure.to_string()))
        .unwrap_or_else(|| "it was failing".to_owned()))
}

fn reason_of(status: &Status) -> String {
    match status.code() {
        Code::Unimplemented => {
            "it runs stock Agones or an earlier usher, and cannot list its servers".to_owned()
        }
        _ => status.message().to_owned(),
    }
}

/// This cluster's changes in `namespace`. The stream fails once the cache cannot be trusted, or its reader is too slow.
pub fn local_changes(
    allocator: Allocator,
    namespace: &str,
) -> impl Stream<Item = Result<ServerChanges, Status>> + use<> {
    let mut changes = allocator.follow(namespace);
    let ends = std::mem::take(&mut changes.ends).into_iter().map(write_end).collect();
    let first = ServerChanges { version: changes.version, ends, changes: Vec::new() };
    stream::try_unfold((allocator, changes, Some(first)), |(allocator, mut changes, first)| async move {
        allocator.health().until_fresh().await.map_err(|failure| Status::unavailable(failure.to_string()))?;
        if let Some(first) = first {
            return Ok(Some((first, (allocator, changes, None))));
        }
        let (mut message, mut bytes) = (ServerChanges::default(), 0);
        let mut next = match timeout(HEARTBEAT, changes.next()).await {
            Ok(None) => return Err(Status::aborted("changes have been missed; list again")),
            next => next.unwrap_or_default(),
        };
        while let Some(change) = next {
            bytes += message.changes.push_mut(write_change(change)).encoded_len();
            next = (bytes < BATCH_BYTES).then(|| changes.try_next()).flatten();
        }
        Ok(Some((message, (allocator, changes, None))))
    })
}
