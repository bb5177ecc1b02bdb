//! A proxy that ends TLS and sees each call, in front of an API server or a gateway.

use std::{
    collections::BTreeMap,
    future::pending,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::stream;
use http::{Method, Request, Response, Uri, Version, header, request::Parts};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use kube::client::ConfigExt;
use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::watch, task::JoinSet, time::sleep};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use tonic::body::Body;

use crate::{
    ControlPlane, HttpClient, Pki, Result, Store, api::read_kubeconfig, http::body, http_client, json,
    plane::write_kubeconfig, server_tls,
};

/// Which calls a fault applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calls {
    All,
    /// Anything but a GET, except on Events.
    Writes,
    Watches,
    /// Those whose path contains this, such as `/Allocate` or `/leases`.
    Path(&'static str),
}

impl Calls {
    fn include(self, call: &Parts) -> bool {
        match self {
            Self::All => true,
            Self::Writes => call.method != Method::GET && resource(call.uri.path()) != "events",
            Self::Watches => is_watch(call),
            Self::Path(part) => call.uri.path().contains(part),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Answers with this status, and `Retry-After: 1` if it is 429. Nothing is passed on.
    Status(u16),
    /// Answers every so many calls of each name with 429, and passes on the rest.
    ThrottleEvery(usize),
    /// Never passes the call on or answers it. Open watches are held back until healing.
    Hang,
    /// Passes the call on after this long.
    Delay(Duration),
    /// Passes the call on, and never answers.
    LoseReply,
    /// Passes the call on, and if it succeeds, answers with this status.
    ReplaceSuccess(u16),
    /// Open watches pass on one event in this long, and so fall behind.
    Drip(Duration),
}

#[derive(Clone, Default)]
struct Faults {
    rules: Vec<(Calls, Fault)>,
    /// A watch that was opened under a lower number has expired.
    epoch: u64,
}

impl Faults {
    fn on(&self, call: &Parts) -> Option<Fault> {
        self.rules.iter().rev().find(|(calls, _)| calls.include(call)).map(|(_, fault)| *fault)
    }
}

struct Shared {
    upstream: Uri,
    client: HttpClient,
    faults: watch::Sender<Faults>,
    seen: Mutex<BTreeMap<String, usize>>,
}

/// Serves the certificate of [`Pki::shared`], and asks for none.
pub struct HttpProxy {
    address: SocketAddr,
    kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _serving: AbortOnDropHandle<()>,
}

impl HttpProxy {
    /// In front of the API server of `plane`. Give [`HttpProxy::kubeconfig`] to the program under test, which
    /// then has the permissions of `roles`.
    pub async fn api_server(plane: &ControlPlane, roles: &str) -> Result<Self> {
        let config = read_kubeconfig(plane.kubeconfig_of(roles)).await?;
        let account = serde_json::to_value(&config.auth_info)?;
        let version = if plane.store() == Store::Real { Version::HTTP_2 } else { Version::HTTP_11 };
        let client = http_client(config.rustls_client_config()?, version);
        Self::start(config.cluster_url, client, account["token"].as_str().unwrap_or("none")).await
    }

    /// In front of a gateway that uses the certificates of [`Pki::shared`].
    pub async fn gateway(address: SocketAddr) -> Result<Self> {
        let client = http_client(Pki::shared().client_tls()?, Version::HTTP_2);
        Self::start(format!("https://{address}").parse()?, client, "none").await
    }

    async fn start(upstream: Uri, client: HttpClient, token: &str) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let tls = TlsAcceptor::from(Arc::new(server_tls(&Pki::shared().server)?));
        let shared =
            Arc::new(Shared { upstream, client, faults: watch::Sender::default(), seen: Mutex::default() });
        Ok(Self {
            address,
            kubeconfig: write_kubeconfig(address, &Pki::shared().ca.pem, token)?,
            _serving: AbortOnDropHandle::new(tokio::spawn(serve(listener, tls, shared.clone()))),
            shared,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Applies `fault` from now on. Of several that fit a call, the latest wins.
    pub fn inject(&self, calls: Calls, fault: Fault) {
        self.shared.faults.send_modify(|faults| faults.rules.push((calls, fault)));
    }

    /// Ends every open watch with "410 Gone", dropping what it had held back.
    pub fn expire_watches(&self) {
        self.shared.faults.send_modify(|faults| faults.epoch += 1);
    }

    /// Ends every fault. Calls that were left hanging stay so.
    pub fn heal(&self) {
        self.shared.faults.send_modify(|faults| faults.rules.clear());
    }

    /// The calls that have arrived, whatever became of them, by names such as `PATCH gameservers`,
    /// `PUT fleets/status`, `GET pods`, `WATCH pods` and `POST Allocate`.
    pub fn calls(&self) -> BTreeMap<String, usize> {
        self.shared.seen.lock().clone()
    }

    /// One entry of [`HttpProxy::calls`].
    pub fn count(&self, name: &str) -> usize {
        self.shared.seen.lock().get(name).copied().unwrap_or(0)
    }

    /// The entries of [`HttpProxy::calls`] that are writes, except to Leases.
    pub fn writes(&self) -> BTreeMap<String, usize> {
        let mut calls = self.calls();
        calls.retain(|name, _| {
            !(name.starts_with("GET ") || name.starts_with("WATCH ") || name.ends_with(" leases"))
        });
        calls
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        let (tls, shared) = (tls.clone(), shared.clone());
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            stream.set_nodelay(true).ok()?;
            let stream = TokioIo::new(tls.accept(stream).await.ok()?);
            let mut server = auto::Builder::new(TokioExecutor::new());
            server.http2().max_concurrent_streams(2000);
            server.serve_connection(stream, service_fn(|request| handle(request, shared.clone()))).await.ok()
        });
    }
}

async fn handle(request: Request<Incoming>, shared: Arc<Shared>) -> Result<Response<Body>> {
    let (call, content) = request.into_parts();
    let content = content.collect().await?.to_bytes();
    let verb = if is_watch(&call) { "WATCH" } else { call.method.as_str() };
    let name = format!("{verb} {}", resource(call.uri.path()));
    let number = *shared.seen.lock().entry(name).and_modify(|count| *count += 1).or_insert(1);

    let (fault, epoch) = {
        let faults = shared.faults.borrow();
        (faults.on(&call), faults.epoch)
    };
    match fault {
        Some(Fault::Status(code)) => return refusal(code),
        Some(Fault::ThrottleEvery(period)) if number.is_multiple_of(period) => return refusal(429),
        Some(Fault::Hang) if !is_watch(&call) => return pending().await,
        Some(Fault::Delay(delay)) => sleep(delay).await,
        _ => {}
    }

    let mut uri = shared.upstream.clone().into_parts();
    uri.path_and_query = call.uri.path_and_query().cloned();
    let mut onward = Request::builder().method(&call.method).uri(uri).body(body(content))?;
    onward.headers_mut().clone_from(&call.headers);
    onward.headers_mut().remove(header::HOST);
    let reply = match shared.client.request(onward).await {
        Ok(reply) => reply,
        Err(_) => return Ok(Response::builder().status(502).body(Body::empty())?),
    };
    match fault {
        Some(Fault::LoseReply) => return pending().await,
        Some(Fault::ReplaceSuccess(code)) if reply.status().is_success() => return refusal(code),
        _ => {}
    }
    // Go clients may watch in protobuf, which has no lines and is passed on untouched.
    let is_json = reply
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    Ok(if is_watch(&call) && is_json && reply.status().is_success() {
        reply.map(|events| {
            Watch { call, events, epoch, faults: shared.faults.subscribe(), partial: Vec::new() }.into_body()
        })
    } else {
        reply.map(Body::new)
    })
}

fn refusal(code: u16) -> Result<Response<Body>> {
    let reply = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    let reply = if code == 429 { reply.header(header::RETRY_AFTER, 1) } else { reply };
    Ok(reply.body(body(status(code).to_string()))?)
}

/// An open watch, passed on in whole lines so that it can be ended between two events.
struct Watch {
    call: Parts,
    events: Incoming,
    epoch: u64,
    faults: watch::Receiver<Faults>,
    partial: Vec<u8>,
}

impl Watch {
    fn into_body(self) -> Body {
        Body::new(StreamBody::new(stream::unfold(Some(self), |watch| async move {
            let mut watch = watch?;
            let (mut faults, epoch) = (watch.faults.clone(), watch.epoch);
            let lines = tokio::select! {
                biased;
                _ = faults.wait_for(|faults| faults.epoch > epoch) => None,
                lines = watch.next_lines() => Some(lines?),
            };
            let (lines, rest) = match lines {
                Some(lines) => (lines, Some(watch)),
                None => (format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into(), None),
            };
            Some((Ok::<_, std::convert::Infallible>(Frame::data(lines)), rest))
        })))
    }

    async fn next_lines(&mut self) -> Option<Bytes> {
        let mut end = loop {
            if let Some(last) = self.partial.iter().rposition(|byte| *byte == b'\n') {
                break last + 1;
            }
            self.partial.extend_from_slice(&self.events.frame().await?.ok()?.into_data().ok()?);
        };
        let fault = self.faults.borrow().on(&self.call);
        if let Some(Fault::Drip(interval)) = fault {
            sleep(interval).await;
            end = self.partial.iter().position(|byte| *byte == b'\n')? + 1;
        }
        self.faults.wait_for(|faults| faults.on(&self.call) != Some(Fault::Hang)).await.ok()?;
        Some(self.partial.drain(..end).collect())
    }
}

fn status(code: u16) -> crate::Value {
    let reason = match code {
        410 => "Expired",
        429 => "TooManyRequests",
        _ => "",
    };
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "injected fault"})
}

fn is_watch(call: &Parts) -> bool {
    call.uri
        .query()
        .is_some_and(|query| query.split('&').any(|pair| pair == "watch=true" || pair == "watch=1"))
}

/// The resource and subresource in a Kubernetes path, or else the path's last part.
fn resource(path: &str) -> String {
    let parts: Vec<_> = path.trim_matches('/').split('/').collect();
    let rest = match parts.as_slice() {
        ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
        [.., last] => return (*last).to_owned(),
        [] => &[],
    };
    match rest {
        ["namespaces", _, kind, _, sub] => format!("{kind}/{sub}"),
        ["namespaces", _, kind, ..] | [kind, ..] => (*kind).to_owned(),
        [] => "discovery".to_owned(),
    }
}
