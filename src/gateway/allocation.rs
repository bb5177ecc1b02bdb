//! Agones' `Allocate`, and the steps that usher's own shares with it.

use std::sync::Arc;

use http::{HeaderValue, Request, Response, StatusCode, request::Parts};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use prost::Message as _;
use tokio::time::Instant;
use tonic::{Code, Status};
use tracing::{Instrument as _, info_span, instrument::Instrumented};

use super::{
    Gateway, RequestBody,
    access::{Client, Operation},
    codec::Codec,
};
use crate::{
    allocation::{Cause, Inquiry, Violation},
    resources::claim_window,
    routing::{self, Call, Caller, Pass, Routed},
    server::{Body, Peer},
    telemetry,
    wire::{
        allocation::{read_request, write_response},
        headers,
        pb::allocation::{AllocationRequest, AllocationResponse},
        rest,
    },
};

/// A request with no namespace matches nothing, which its caller would take for a full cluster.
pub(super) fn read_inquiry(message: AllocationRequest) -> Result<Inquiry, Violation> {
    let inquiry = read_request(message)?;
    if inquiry.namespace.is_empty() {
        return Err(Violation::new("namespace", Cause::Required, "must name where the game servers are"));
    }
    Ok(inquiry)
}

impl Gateway {
    pub(super) async fn allocate(
        &self,
        codec: Codec,
        client: &Client,
        request: Request<impl RequestBody>,
    ) -> Response<Body> {
        let (began, mut received) = (Instant::now(), 0);
        let (head, body) = request.into_parts();
        let routed = async {
            let (pass, call) = self.admit(client, &head)?;
            // A block of its own, so that a request which waits keeps no room for its message.
            let routing = {
                let message: AllocationRequest = codec.read(body).await?;
                received = message.encoded_len();
                let inquiry = read_inquiry(message).map_err(routing::Error::from)?;
                self.route(client, head, inquiry, call, pass)?
            };
            Ok::<_, Status>(routing.await?)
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
            self.0.metrics.grpc_call(code, began.elapsed(), received, sent);
        }
        response
    }

    /// Comes before the body is read, so that overload is refused cheaply.
    pub(super) fn admit(&self, client: &Client, head: &Parts) -> Result<(Pass, Call), routing::Error> {
        // Studios often share one certificate among their matchmakers, so the address counts too.
        let peer = head.extensions.get::<Arc<Peer>>();
        let pass =
            self.0.router.admit(Caller::new(peer.map(|peer| (peer.address.ip(), &peer.certificate))))?;
        Ok((pass, Call { witness: client.witness(), ..Call::from_headers(&head.headers)? }))
    }

    /// Takes `head` so that a request which waits does not keep it.
    #[expect(clippy::needless_pass_by_value)]
    pub(super) fn route(
        &self,
        client: &Client,
        head: Parts,
        inquiry: Inquiry,
        call: Call,
        pass: Pass,
    ) -> Result<Instrumented<impl Future<Output = Result<Routed, routing::Error>>>, Status> {
        client.may(Operation::Allocate, &inquiry.namespace, inquiry.request.metadata.labels.keys())?;
        let span = info_span!("allocate", otel.kind = "server", namespace = inquiry.namespace);
        telemetry::continue_trace(&span, &head.headers);
        Ok(self.0.router.allocate(inquiry, call, pass).instrument(span))
    }

    /// Over REST, "no server" has the status that the operator chose.
    fn refusal(&self, codec: Codec, status: Status) -> Response<Body> {
        let mut response = match (codec, status.code(), self.0.unallocated_status) {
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
