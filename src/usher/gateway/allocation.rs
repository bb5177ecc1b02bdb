//! Agones' `Allocate`, and the steps that usher's own shares with it.

use std::sync::Arc;

use http::{HeaderValue, Request, Response, StatusCode, request::Parts};
use opentelemetry::metrics::Meter;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use prost::Message as _;
use tokio::time::Instant;
use tonic::{Code, Status};
use tracing::{Instrument as _, info_span, instrument::Instrumented};
use usher_allocation::{Cause, Failure, Violation};
use usher_api::claim_window;

use super::{
    RequestBody,
    access::{Client, Operation},
    codec::Codec,
    metrics::Metrics,
};
use crate::{
    net::{Body, Peer},
    routing::{Caller, Options, Permit, Routed, Router},
    telemetry,
    wire::{
        allocation::{Envelope, read_request, write_response},
        failure::write_failure,
        headers,
        pb::allocation::{AllocationRequest, AllocationResponse},
        rest,
    },
};

/// A request with no namespace matches nothing, which its caller would take for a full cluster.
pub fn read_envelope(message: AllocationRequest) -> Result<Envelope, Violation> {
    let envelope = read_request(message)?;
    if envelope.namespace.is_empty() {
        return Err(Violation::new("namespace", Cause::Required, "must name where the game servers are"));
    }
    Ok(envelope)
}

pub struct AllocationService {
    metrics: Metrics,
    /// The REST status for "no server".
    unallocated_status: StatusCode,
}

impl AllocationService {
    pub fn new(unallocated_status: StatusCode, meter: &Meter) -> Self {
        Self { metrics: Metrics::new(meter), unallocated_status }
    }

    pub async fn allocate(
        &self,
        router: &Router,
        codec: Codec,
        client: &Client,
        request: Request<impl RequestBody>,
    ) -> Response<Body> {
        let (began, mut received) = (Instant::now(), 0);
        let (head, body) = request.into_parts();
        let routed = async {
            let (permit, options) = admit(router, client, &head)?;
            // A block of its own, so that a request which waits keeps no room for its message.
            let routing = {
                let message: AllocationRequest = codec.read(body).await?;
                received = message.encoded_len();
                let envelope = read_envelope(message).map_err(write_failure)?;
                route(router, client, head, envelope, options, permit)?
            };
            routing.await.map_err(write_failure)
        };
        let (code, sent, response) = match routed.await {
            Ok(Routed { allocation, source, cluster, token, .. }) => {
                let token =
                    token.filter(|_| allocation.metadata.annotations.contains_key(claim_window::SIGNAL));
                let reply = write_response(allocation, source);
                let mut response = served_by(&cluster, codec.reply(&reply));
                if let Some(token) = token.and_then(|token| token.to_string().parse().ok()) {
                    response.headers_mut().insert(headers::RELEASE_TOKEN, token);
                }
                (Code::Ok, reply.encoded_len(), response)
            }
            Err(status) => (status.code(), 0, self.refusal(codec, status)),
        };
        if matches!(codec, Codec::Grpc) {
            self.metrics.grpc_call(code, began.elapsed(), received, sent);
        }
        response
    }

    /// Over REST, "no server" has the status that the operator chose.
    fn refusal(&self, codec: Codec, status: Status) -> Response<Body> {
        let mut response = match (codec, status.code(), self.unallocated_status) {
            (Codec::Json, Code::ResourceExhausted, StatusCode::OK) => {
                rest::reply(&AllocationResponse::default())
            }
            (Codec::Json, Code::ResourceExhausted, wanted) => {
                let mut response = rest::error(&Status::new(code_for(wanted), status.message()));
                *response.status_mut() = wanted;
                response
            }
            _ => return codec.error(status),
        };
        response.headers_mut().extend(status.metadata().clone().into_headers());
        response
    }
}

/// Comes before the body is read, so that overload is refused cheaply.
pub fn admit(router: &Router, client: &Client, head: &Parts) -> Result<(Permit, Options), Status> {
    // Studios often share one certificate among their matchmakers, so the address counts too.
    let peer = head.extensions.get::<Arc<Peer>>();
    let permit = router
        .admit(Caller::new(peer.map(|peer| (peer.address.ip(), &peer.certificate))))
        .map_err(write_failure)?;
    Ok((
        permit,
        Options {
            audit: client.audit_hook(),
            ..Options::from_headers(&head.headers).map_err(write_failure)?
        },
    ))
}

/// Takes `head` so that a request which waits does not keep it.
#[expect(clippy::needless_pass_by_value)]
pub fn route(
    router: &Router,
    client: &Client,
    head: Parts,
    envelope: Envelope,
    options: Options,
    permit: Permit,
) -> Result<Instrumented<impl Future<Output = Result<Routed, Failure>>>, Status> {
    client.authorize(Operation::Allocate, &envelope.namespace, envelope.request.metadata.labels.keys())?;
    let span = info_span!("allocate", otel.kind = "server", namespace = envelope.namespace);
    telemetry::continue_trace(&span, &head.headers);
    Ok(router.allocate(envelope, options, permit).instrument(span))
}

pub fn served_by(cluster: &str, mut response: Response<Body>) -> Response<Body> {
    if let Ok(name) = HeaderValue::try_from(utf8_percent_encode(cluster, CONTROLS).to_string()) {
        response.headers_mut().insert(headers::CLUSTER, name);
    }
    response
}

/// The code that Agones puts in the body when "no server" has been given another status.
fn code_for(status: StatusCode) -> Code {
    match status.as_u16() {
        400 | 422 => Code::InvalidArgument,
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::NotFound,
        409 => Code::AlreadyExists,
        499 => Code::Cancelled,
        500 => Code::Internal,
        501 => Code::Unimplemented,
        503 => Code::Unavailable,
        504 => Code::DeadlineExceeded,
        _ => Code::ResourceExhausted,
    }
}
