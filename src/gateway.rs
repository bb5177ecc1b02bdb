//! The front door: Agones' allocation service over gRPC and REST, and usher's own calls between gateways.

mod access;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod health;
mod metrics;
mod receipts;
mod unary;

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt as _;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyStream, StreamBody};
use opentelemetry::metrics::Meter;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use prost::Message as _;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use tower::ServiceExt as _;
use tracing::{Instrument as _, info_span};

pub use self::access::{Access, RulesFile};
use self::{
    access::{Client, Operation},
    health::Services,
    metrics::Metrics,
};
use crate::{
    routing::{self, Call, Caller, Router},
    server::{Body, BodyError, Peer, read_body, respond},
    telemetry,
    wire::{
        allocation::{read_request, write_response},
        headers, json,
        pb::allocation::{AllocationRequest, AllocationResponse},
        rest,
    },
};

/// gRPC's usual limit, for both protocols.
const MAX_MESSAGE: usize = 4 * 1024 * 1024;
const REST_PATH: &str = "/gameserverallocation";

/// Which protocols a listener answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocols {
    Both,
    Grpc,
    Rest,
}

#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    router: Router,
    access: Access,
    services: Services,
    metrics: Metrics,
    /// The REST status for "no server".
    unallocated_status: StatusCode,
    stop: CancellationToken,
}

/// Any request body.
pub trait RequestBody:
    http_body::Body<Data = Bytes, Error: Into<tower::BoxError> + Send> + Send + 'static
{
}
impl<B: http_body::Body<Data = Bytes, Error: Into<tower::BoxError> + Send> + Send + 'static> RequestBody
    for B
{
}

impl Gateway {
    /// From `draining` on, health checks say that it is going. At `stop`, its streams end.
    pub fn new(
        router: Router,
        access: Access,
        unallocated_status: StatusCode,
        meter: &Meter,
        draining: CancellationToken,
        stop: CancellationToken,
    ) -> Self {
        let services = Services::new(router.clone(), draining);
        Self(Arc::new(Shared {
            router,
            access,
            services,
            metrics: Metrics::new(meter),
            unallocated_status,
            stop,
        }))
    }

    pub async fn answer(self, request: Request<impl RequestBody>, protocols: Protocols) -> Response<Body> {
        let (client, allocator) = (self.0.access.identify(&request), self.0.router.allocator());
        let mut response = match (rest::is_grpc(&request), protocols) {
            (true, Protocols::Both | Protocols::Grpc) => {
                let answer = client.while_allowed(allocator, self.grpc(&client, request));
                answer.await.unwrap_or_else(Status::into_http)
            }
            (false, Protocols::Both | Protocols::Rest) => {
                let answer = client.while_allowed(allocator, self.rest(&client, request));
                answer.await.unwrap_or_else(|status| self.rest_error(&status))
            }
            (true, Protocols::Rest) => Status::unimplemented("this port serves only REST").into_http(),
            (false, Protocols::Grpc) => {
                plain(StatusCode::UNSUPPORTED_MEDIA_TYPE, "this port serves only gRPC")
            }
        };
        response.headers_mut().insert(headers::VERSION, HeaderValue::from_static(env!("CARGO_PKG_VERSION")));
        response
    }

    async fn grpc(&self, client: &Client, request: Request<impl RequestBody>) -> Response<Body> {
        if request.method() != Method::POST {
            return plain(StatusCode::METHOD_NOT_ALLOWED, "gRPC requests must be POST");
        }
        if !unary::is_protobuf(request.headers()) {
            return plain(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the content type must be application/grpc");
        }
        let router = &self.0.router;
        match request.uri().path() {
            "/allocation.AllocationService/Allocate" => self.allocate_over_grpc(client, request).await,
            "/usher.v1.Receipts/Revoke" => {
                unary::answer(request, |message| receipts::revoke(router, client, message)).await
            }
            "/usher.v1.Receipts/Find" => {
                unary::answer(request, |message| receipts::find(router, client, message)).await
            }
            path => match self.0.services.route(path) {
                None => Status::unimplemented("unknown service or method").into_http(),
                Some(service) => {
                    let Ok(response) = service.oneshot(request.map(Body::new)).await;
                    // Health watches and reflection are streams, which would otherwise hold up the drain.
                    let stop = self.0.stop.clone().cancelled_owned();
                    response.map(|body| Body::new(StreamBody::new(BodyStream::new(body).take_until(stop))))
                }
            },
        }
    }

    async fn allocate_over_grpc(
        &self,
        client: &Client,
        request: Request<impl RequestBody>,
    ) -> Response<Body> {
        let (began, mut received) = (Instant::now(), 0);
        let result = self.allocate(client, request, async |body| {
            let message: AllocationRequest = unary::read(body).await?;
            received = message.encoded_len();
            Ok(message)
        });
        let result = result.await;
        let (code, sent) =
            result.as_ref().map_or_else(|e| (e.code(), 0), |(reply, _)| (Code::Ok, reply.encoded_len()));
        self.0.metrics.grpc_call(code, began.elapsed(), received, sent);
        match result {
            Ok((reply, cluster)) => served_by(&cluster, unary::reply(&reply)),
            Err(status) => status.into_http(),
        }
    }

    async fn rest(&self, client: &Client, request: Request<impl RequestBody>) -> Response<Body> {
        if request.uri().path() != REST_PATH {
            return rest::error(&rest::not_found());
        }
        if request.method() != Method::POST {
            return rest::error(&rest::method_not_allowed());
        }
        let result = self.allocate(client, request, async |body| {
            Ok(json::decode(&read_body(body, MAX_MESSAGE).await.map_err(|error| unreadable(&error))?)?)
        });
        match result.await {
            Ok((reply, cluster)) => served_by(&cluster, rest::reply(&reply)),
            Err(status) => self.rest_error(&status),
        }
    }

    fn rest_error(&self, status: &Status) -> Response<Body> {
        let mut response = match (status.code(), self.0.unallocated_status) {
            (Code::ResourceExhausted, StatusCode::OK) => rest::reply(&AllocationResponse::default()),
            (Code::ResourceExhausted, wanted) => {
                let mut response = rest::error(&Status::new(code_for(wanted), status.message()));
                *response.status_mut() = wanted;
                response
            }
            _ => rest::error(status),
        };
        response.headers_mut().extend(status.metadata().clone().into_headers());
        response
    }

    /// Returns the reply, and the cluster that served it.
    async fn allocate<B>(
        &self,
        client: &Client,
        request: Request<B>,
        read: impl AsyncFnOnce(B) -> Result<AllocationRequest, Status>,
    ) -> Result<(AllocationResponse, Arc<str>), Status> {
        let (head, body) = request.into_parts();
        // Studios often share one certificate among their matchmakers, so the address counts too.
        let peer = head.extensions.get::<Arc<Peer>>();
        let pass =
            self.0.router.admit(Caller::new(peer.map(|peer| (peer.address.ip(), &peer.certificate))))?;
        let call = Call {
            witness: client.witness(),
            ..Call::from_headers(&head.headers).map_err(routing::Error::from)?
        };
        let inquiry = read_request(read(body).await?).map_err(routing::Error::from)?;
        client.may(Operation::Allocate, &inquiry.namespace, inquiry.request.metadata.labels.keys())?;
        let span = info_span!("allocate", otel.kind = "server", namespace = inquiry.namespace);
        telemetry::continue_trace(&span, &head.headers);
        let routed = self.0.router.allocate(inquiry, call, pass).instrument(span).await?;
        Ok((write_response(routed.allocation, routed.source), routed.cluster))
    }
}

fn served_by(cluster: &str, mut response: Response<Body>) -> Response<Body> {
    if let Ok(name) = HeaderValue::try_from(utf8_percent_encode(cluster, CONTROLS).to_string()) {
        response.headers_mut().insert(headers::CLUSTER, name);
    }
    response
}

fn unreadable(error: &BodyError) -> Status {
    Status::invalid_argument(error.to_string())
}

fn plain(status: StatusCode, text: &'static str) -> Response<Body> {
    respond(status, "text/plain; charset=utf-8", text)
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
