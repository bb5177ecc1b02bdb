//! The ports that a game calls, and the probes that the kubelet calls.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use futures::future::join_all;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tower::ServiceExt;

use super::{Checklist, Session, Sidecar, grpc::Service};
use crate::{
    net::{Body, BodyError, Incoming, Listener, is_grpc, read_body, respond},
    wire::{
        GRPC_PREFIX, json,
        pb::sdk::{self as pb, alpha, beta},
    },
};

/// The largest request, over gRPC (tonic's own limit) and REST alike.
pub const MAX_MESSAGE: usize = 4 << 20;
/// An upgraded connection no longer counts against its listener's limit.
const MAX_WEBSOCKETS: usize = 100;

const ALPHA: &str = "/agones.dev.sdk.alpha.SDK/";
const BETA: &str = "/agones.dev.sdk.beta.SDK/";

pub struct Ports {
    grpc: Listener,
    http: Listener,
    /// The same ports on `::1`, for clients to which `localhost` means that.
    ipv6: Vec<Listener>,
}

impl Ports {
    /// Binds `address`, or else `localhost`: IPv4's loopback and, if it can be had, IPv6's.
    pub async fn bind(address: Option<IpAddr>, grpc_port: u16, http_port: u16) -> io::Result<Self> {
        let ip = address.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let grpc = Listener::bind((ip, grpc_port).into()).await?;
        let http = Listener::bind((ip, http_port).into()).await?;
        let mut ipv6 = Vec::new();
        for port in
            [&grpc, &http].map(|listener| listener.address().port()).into_iter().filter(|_| address.is_none())
        {
            ipv6.extend(Listener::bind((Ipv6Addr::LOCALHOST, port).into()).await.ok());
        }
        Ok(Self { grpc, http, ipv6 })
    }

    #[must_use]
    pub fn announce(self) -> Self {
        Self { grpc: self.grpc.announce("sdk-grpc"), http: self.http.announce("sdk-http"), ipv6: self.ipv6 }
    }

    pub fn grpc_port(&self) -> u16 {
        self.grpc.address().port()
    }

    pub fn http_port(&self) -> u16 {
        self.http.address().port()
    }

    /// Serves until `stop` and the calls under way are answered. Either port takes either protocol.
    pub async fn serve(self, sidecar: Sidecar, checklist: Option<Checklist>, stop: CancellationToken) {
        let websockets = Semaphore::new(MAX_WEBSOCKETS).into();
        let service = Service { sidecar, checklist, websockets, stop: stop.child_token() };
        let _streams_end_with_this_future = service.stop.clone().drop_guard();
        let rest = super::rest::routes(service.clone());
        let handler = move |request| dispatch(service.clone(), rest.clone(), request);
        let listeners = [self.grpc, self.http].into_iter().chain(self.ipv6);
        join_all(listeners.map(|listener| listener.serve(None, handler.clone(), stop.clone()))).await;
    }
}

async fn dispatch(service: Service, rest: axum::Router, mut request: Request<Incoming>) -> Response<Body> {
    if !is_grpc(&request) {
        let Ok(response) = rest.oneshot(request).await;
        return response.map(Body::new);
    }
    // Counters and lists were alpha until Agones 1.41, with the same messages.
    let moved = request.uri().path().strip_prefix(ALPHA).filter(|method| !method.contains("Player"));
    if let Some(uri) = moved.and_then(|method| format!("{BETA}{method}").parse().ok()) {
        *request.uri_mut() = uri;
    }
    let request = match within_limits(request).await {
        Ok(request) => request,
        Err(status) => return status.into_http(),
    };
    let Ok(response) = match request.uri().path() {
        path if path.starts_with(ALPHA) => alpha::sdk_server::SdkServer::new(service).oneshot(request).await,
        path if path.starts_with(BETA) => beta::sdk_server::SdkServer::new(service).oneshot(request).await,
        _ => pb::sdk_server::SdkServer::new(service).oneshot(request).await,
    };
    response
}

/// Reads a call's one message ahead of tonic, which bounds neither the time that it takes nor its entries.
async fn within_limits(request: Request<Incoming>) -> Result<Request<Body>, Status> {
    // A stream has no end to wait for: ours for health, and those of other services, such as reflection.
    if request.uri().path().ends_with("/Health") || !request.uri().path().starts_with("/agones.") {
        return Ok(request.map(Body::new));
    }
    let (head, body) = request.into_parts();
    let framed = read_body(body, GRPC_PREFIX + MAX_MESSAGE).await.map_err(|error| match error {
        BodyError::TooLarge(_) => Status::out_of_range(error.to_string()),
        _ => error.into(),
    })?;
    // No other request has a list or a map.
    if head.uri.path().ends_with("/UpdateList") {
        let message = framed.get(GRPC_PREFIX..).unwrap_or_default();
        json::check_entries::<beta::UpdateListRequest>(message).map_err(Status::invalid_argument)?;
    }
    Ok(Request::from_parts(head, Body::new(Full::new(framed))))
}

/// `/healthz` is the sidecar's own liveness and `/gshealthz` the game's. Both pass while there is no `sidecar`
/// yet, because a restart would do nothing for an API server that is down.
pub fn answer_probe(sidecar: Option<&Sidecar>, path: &str) -> Response<Body> {
    let (status, text) = match path {
        "/gshealthz" if sidecar.is_some_and(|sidecar| !sidecar.update(Session::probe)) => {
            (StatusCode::INTERNAL_SERVER_ERROR, "")
        }
        "/gshealthz" | "/healthz" => (StatusCode::OK, "ok"),
        _ => (StatusCode::NOT_FOUND, "not found"),
    };
    respond(status, "text/plain; charset=utf-8", text)
}
