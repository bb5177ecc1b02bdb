//! A remote gateway that costs next to nothing: it answers every allocation with the same server.

use std::{convert::Infallible, net::SocketAddr, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::BodyExt as _;
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Status, body::Body};
use tonic_health::pb::{HealthCheckResponse, health_check_response::ServingStatus};

use crate::{Pki, Result, http::body, pb::allocation::AllocationResponse, server_tls};

/// Serves the certificate of [`Pki::shared`], and passes for usher.
pub struct CannedGateway {
    address: SocketAddr,
    _serving: AbortOnDropHandle<()>,
}

impl CannedGateway {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let tls = TlsAcceptor::from(Arc::new(server_tls(&Pki::shared().server)?));
        Ok(Self {
            address: listener.local_addr()?,
            _serving: AbortOnDropHandle::new(tokio::spawn(serve(listener, tls))),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let tls = tls.clone();
        connections.spawn(async move {
            stream.set_nodelay(true).ok()?;
            let stream = TokioIo::new(tls.accept(stream).await.ok()?);
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service_fn(answer)).await.ok()
        });
    }
}

async fn answer(request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let mut response = match request.uri().path() {
        "/allocation.AllocationService/Allocate" => {
            reply(&AllocationResponse { game_server_name: "canned".into(), ..AllocationResponse::default() })
        }
        "/grpc.health.v1.Health/Check" => {
            reply(&HealthCheckResponse { status: ServingStatus::Serving.into() })
        }
        _ => Status::unimplemented("it only allocates").into_http(),
    };
    // Unread, it would reset the stream.
    let _ = request.into_body().collect().await;
    response.headers_mut().insert("usher-version", HeaderValue::from_static("0"));
    Ok(response)
}

fn reply(message: &impl Message) -> Response<Body> {
    let message = message.encode_to_vec();
    let framed = Bytes::from([&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat());
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let mut response = Response::new(Body::new(body(framed).with_trailers(async { Some(Ok(trailers)) })));
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
    response
}
