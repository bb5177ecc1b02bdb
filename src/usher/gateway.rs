//! The front door: dispatches gRPC and REST calls to their services.

mod access;
mod allocation;
mod capacity;
mod codec;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod health;
mod matchmaking;
mod metrics;
mod receipts;
mod unary;

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt as _;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyStream, StreamBody};
use opentelemetry::metrics::Meter;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tower::ServiceExt as _;

pub use self::access::{Access, Rules, RulesFile};
use self::{
    access::Client,
    allocation::AllocationService,
    codec::Codec,
    health::Services,
    matchmaking::{Matchmaking, Route},
};
use crate::{
    net::{Body, is_grpc, respond},
    routing::Router,
    wire::{headers, rest},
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
    allocation: AllocationService,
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
            allocation: AllocationService::new(unallocated_status, meter),
            stop,
        }))
    }

    pub async fn answer(self, request: Request<impl RequestBody>, protocols: Protocols) -> Response<Body> {
        let (client, allocator) = (self.0.access.identify(&request), self.0.router.allocator());
        let mut response = match (is_grpc(&request), protocols) {
            (true, Protocols::Both | Protocols::Grpc) => {
                let answer = client.while_allowed(allocator, self.grpc(&client, request));
                answer.await.unwrap_or_else(Status::into_http)
            }
            (false, Protocols::Both | Protocols::Rest) => {
                let answer = client.while_allowed(allocator, self.rest(&client, request));
                answer.await.unwrap_or_else(|status| Codec::Json.error(status))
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
            "/allocation.AllocationService/Allocate" => {
                Box::pin(self.0.allocation.allocate(router, Codec::Grpc, client, request)).await
            }
            "/usher.v1.Receipts/Revoke" => {
                Box::pin(unary::answer(request, |message| receipts::revoke(router, client, message))).await
            }
            "/usher.v1.Receipts/Find" => {
                Box::pin(unary::answer(request, |message| receipts::find(router, client, message))).await
            }
            "/usher.v1.Capacity/Offer" => {
                Box::pin(unary::answer(request, |message| capacity::offer(router, client, message))).await
            }
            "/usher.v1.Capacity/Announce" => {
                Box::pin(unary::answer(request, |message| capacity::announce(router, client, message))).await
            }
            path if let Some(route) = Route::of_grpc(path) => {
                Matchmaking { router, codec: Codec::Grpc, client }.answer(route, request).await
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

    async fn rest(&self, client: &Client, request: Request<impl RequestBody>) -> Response<Body> {
        let router = &self.0.router;
        match (request.method(), request.uri().path()) {
            (&Method::POST, REST_PATH) => {
                Box::pin(self.0.allocation.allocate(router, Codec::Json, client, request)).await
            }
            (_, REST_PATH) => rest::error(&rest::method_not_allowed()),
            (method, path) => match Route::of_rest(method, path) {
                Ok(route) => Matchmaking { router, codec: Codec::Json, client }.answer(route, request).await,
                Err(status) => rest::error(&status),
            },
        }
    }
}

fn plain(status: StatusCode, text: &'static str) -> Response<Body> {
    respond(status, "text/plain; charset=utf-8", text)
}
