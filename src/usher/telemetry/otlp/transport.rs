//! The connections to a collector. The SDK exports from threads of its own, so the calls are run on our runtime.

use std::{fs, path::Path, time::Duration};

use anyhow::Context as _;
use bytes::Bytes;
use http::{Request, Response, Uri, uri::Scheme};
use http_body_util::{BodyExt as _, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, builderstates::WantsProtocols1};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use opentelemetry_http::{HttpClient, HttpError};
use tokio::{runtime::Handle, time::timeout};
use tonic::transport::{Channel, Endpoint};
use tower::{ServiceExt as _, service_fn};

use super::destination::Destination;
use crate::tls;

const LARGEST_REPLY: usize = 1 << 20;

fn connector(to: &Destination) -> anyhow::Result<HttpsConnectorBuilder<WantsProtocols1>> {
    let read = |file: &Path| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
    let settings = if to.url.scheme() == Some(&Scheme::HTTPS) {
        let ca = to.ca.as_deref().map(read).transpose()?.unwrap_or_default();
        let identity = to.identity.as_ref().map(|(chain, key)| anyhow::Ok((read(chain)?, read(key)?)));
        tls::client_config(&[&ca], identity.transpose()?.as_ref().map(|(chain, key)| (&chain[..], &key[..])))?
    } else {
        tls::distrustful_client_config()?
    };
    Ok(HttpsConnectorBuilder::new().with_tls_config(settings).https_or_http())
}

pub fn grpc(to: &Destination) -> anyhow::Result<Channel> {
    let (connector, url) = (connector(to)?.enable_http2().build(), to.url.clone());
    // tonic would want to add TLS of its own for an https address.
    let endpoint = Endpoint::from(Uri::from_static("http://collector")).origin(url.clone());
    let connect = service_fn(move |_: Uri| connector.clone().oneshot(url.clone()));
    Ok(endpoint.connect_timeout(to.timeout).timeout(to.timeout).connect_with_connector_lazy(connect))
}

#[derive(Debug)]
pub struct Http {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    timeout: Duration,
    runtime: Handle,
}

impl Http {
    pub fn new(to: &Destination) -> anyhow::Result<Self> {
        let connector = connector(to)?.enable_http1().enable_http2().build();
        let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        Ok(Self { client, timeout: to.timeout, runtime: Handle::current() })
    }
}

#[tonic::async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (client, limit) = (self.client.clone(), self.timeout);
        let call = async move {
            let (head, body) = client.request(request.map(Full::new)).await?.into_parts();
            let body = Limited::new(body, LARGEST_REPLY).collect().await?.to_bytes();
            Ok::<_, HttpError>(Response::from_parts(head, body))
        };
        self.runtime.spawn(async move { timeout(limit, call).await }).await??
    }
}
