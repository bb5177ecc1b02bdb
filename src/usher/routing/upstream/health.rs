//! The gRPC health check, and what its answer says of a remote gateway.
//!
//! An HTTP/2 ping would not do: proxies answer those themselves, and Go closes connections over them.

use std::{pin::pin, time::Duration};

use futures::{StreamExt as _, stream::FuturesUnordered};
use smol_str::SmolStr;
use tokio::time::{Instant, timeout};
use tonic::{Code, metadata::MetadataMap};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    SendError,
    channel::{Channel, send_error},
};
use crate::{
    routing::table::drain::Drains,
    wire::{
        headers,
        pb::usher::{FindRequest, receipts_client::ReceiptsClient},
    },
};

/// The least that a health check is given. It is above one TCP retransmission, and still fails over in a second.
pub const SHORTEST_TIMEOUT: Duration = Duration::from_millis(600);
/// A proxy may pass each call to another replica, so a check that does not pass is followed by this many.
const REPEATS: usize = 3;

/// Who answered a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Responder {
    /// With the name of the replica, unless its release gives none.
    Usher(Option<SmolStr>),
    Agones,
    /// A proxy that does not pass the call on, or an Agones that is too old to know it.
    Unknown,
}

impl Responder {
    /// None unless a reply with these headers came from usher.
    pub fn usher(reply: &MetadataMap) -> Option<Self> {
        let replica = || Some(reply.get(headers::REPLICA)?.to_str().ok()?.into());
        reply.contains_key(headers::VERSION).then(|| Self::Usher(replica()))
    }
}

#[derive(Clone)]
pub struct Answer {
    pub responder: Responder,
    pub verdict: Result<(), String>,
    /// None if the check did not reach a gateway that knows of them.
    pub drains: Option<Drains>,
    pub took: Duration,
}

pub async fn ask(channel: &Channel) -> Result<Answer, SendError> {
    let (request, began) =
        (HealthCheckRequest { service: headers::CLUSTER_HEALTH.to_owned() }, Instant::now());
    let status = match channel.client(HealthClient::with_origin).check(request).await {
        Err(status) => status,
        Ok(reply) => {
            let responder = Responder::usher(reply.metadata()).unwrap_or(Responder::Agones);
            let verdict = match (&responder, reply.get_ref().status()) {
                (Responder::Usher(_), ServingStatus::NotServing) => {
                    Err("it reports that its API server is not answering".into())
                }
                _ => Ok(()),
            };
            let drains = reply.metadata().get(headers::DRAINS).and_then(|value| value.to_str().ok());
            let drains = Some(Drains::parse(drains.unwrap_or_default()));
            return Ok(Answer { responder, verdict, drains, took: began.elapsed() });
        }
    };
    let (responder, verdict) = match (send_error(&status), status.code()) {
        (Some(SendError::NotSent(_)), _) => {
            return Err(SendError::NotSent("the connection was closed".into()));
        }
        (Some(lost), _) => return Err(lost.clone()),
        // Agones does not know the service's name.
        (None, Code::NotFound) => (Responder::Agones, Ok(())),
        // A denial is a sign of life too.
        (None, Code::Unimplemented | Code::PermissionDenied | Code::Unauthenticated) => {
            (Responder::Unknown, Ok(()))
        }
        (None, code) => {
            (Responder::Unknown, Err(format!("its health check failed: {code:?}: {}", status.message())))
        }
    };
    Ok(Answer { responder, verdict, drains: None, took: began.elapsed() })
}

/// Asks several times at once, and returns the first answer that passes.
pub async fn ask_again(channel: &Channel) -> Option<Answer> {
    let mut answers: FuturesUnordered<_> = (0..REPEATS).map(|_| ask(channel)).collect();
    while let Some(answer) = answers.next().await {
        if let Ok(answer @ Answer { verdict: Ok(()), .. }) = answer {
            return Some(answer);
        }
    }
    None
}

/// The calls with which a connection opens. With TLS 1.3, only a call shows whether our certificate was accepted.
pub async fn first_check(channel: &Channel) -> Result<Answer, SendError> {
    let mut first = pin!(ask(channel));
    let mut answer = match timeout(SHORTEST_TIMEOUT / 2, &mut first).await {
        Ok(Ok(failed @ Answer { verdict: Err(_), .. })) => ask_again(channel).await.unwrap_or(failed),
        Ok(answer) => answer?,
        Err(_) => tokio::select! {
            biased;
            answer = first => answer?,
            Some(answer) = ask_again(channel) => answer,
        },
    };
    if answer.responder == Responder::Unknown && answer.verdict.is_ok() {
        answer.responder = identify(channel).await.unwrap_or(Responder::Unknown);
    }
    Ok(answer)
}

/// Behind a proxy that keeps the health check to itself, usher is known by how it refuses an empty request.
async fn identify(channel: &Channel) -> Option<Responder> {
    let refusal = channel.client(ReceiptsClient::with_origin).find(FindRequest::default()).await.err()?;
    Responder::usher(refusal.metadata())
}
