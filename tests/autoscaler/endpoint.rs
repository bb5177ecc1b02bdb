//! A server on loopback that stands in for a webhook, or holds a Wasm module.

use std::{convert::Infallible, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rig::{Pki, Result, Value, ensure, eventually, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, task::AbortOnDropHandle};

pub struct Endpoint {
    /// What a policy needs in order to call it.
    pub spec: Value,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    /// `None` never answers.
    reply: Option<(u16, Bytes)>,
    requests: Vec<Request<Bytes>>,
}

impl Endpoint {
    /// Serves TLS with the server certificate of `pki`, if there is one. Its URL redirects once.
    pub async fn start(pki: Option<&Pki>) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let spec = match pki {
            Some(pki) => {
                json!({"url": format!("https://{address}/moved"), "caBundle": BASE64_STANDARD.encode(&pki.ca.pem)})
            }
            None => json!({"url": format!("http://scaler:s%40cret@{address}/moved")}),
        };
        let tls = pki
            .map(|pki| rig::server_tls(&pki.server))
            .transpose()?
            .map(|tls| TlsAcceptor::from(Arc::new(tls)));
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let task = tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                let stream = match &tls {
                    Some(tls) => tls.accept(tcp).await.map(Either::Left),
                    None => Ok(Either::Right(tcp)),
                };
                let state = shared.clone();
                if let Ok(stream) = stream {
                    let service = service_fn(move |request| answer(state.clone(), request));
                    tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
                }
            }
        });
        Ok(Self { spec, state, _task: AbortOnDropHandle::new(task) })
    }

    pub fn reply(&self, status: u16, body: impl Into<Bytes>) {
        self.state.lock().reply = Some((status, body.into()));
    }

    pub fn ask_for(&self, replicas: u32) {
        self.reply(200, json!({"response": {"scale": true, "replicas": replicas}}).to_string());
    }

    pub fn policy(&self) -> Value {
        json!({"type": "Webhook", "webhook": self.spec})
    }

    pub fn requests(&self) -> Vec<Request<Bytes>> {
        self.state.lock().requests.clone()
    }

    /// Waits for `count` more requests. By the last, the answers to the others have been acted on.
    pub async fn await_calls(&self, count: usize) -> Result {
        let wanted = self.requests().len() + count;
        eventually("the endpoint is called", || async {
            ensure!(self.requests().len() >= wanted, "not yet");
            Ok(())
        })
        .await
    }
}

async fn answer(
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap_or_default().to_bytes();
    if head.uri.path() == "/moved" {
        return Ok(Response::builder()
            .status(307)
            .header("location", "/here")
            .body(Full::default())
            .unwrap());
    }
    state.lock().requests.push(Request::from_parts(head, body));
    let Some((status, body)) = state.lock().reply.clone() else { return std::future::pending().await };
    Ok(Response::builder().status(status).body(Full::new(body)).unwrap())
}
