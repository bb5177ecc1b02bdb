//! A Kubernetes client that deals in plain JSON, so that tests see objects exactly as they are stored.

mod kind;
mod namespace;
mod watch;

use std::path::Path;

use http::{Method, Version, header};
use http_body_util::BodyExt;
use kube::{
    client::{Body, ConfigExt},
    config::{KubeConfigOptions, Kubeconfig},
};
use tower::ServiceBuilder;

pub use self::{kind::Kind, namespace::Namespace, watch::Event};
use crate::{Context, PATIENCE, Result, Value, http_client};

/// A refusal by the API server. Find it with `error.downcast_ref()` or [`ApiError::code_of`].
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl ApiError {
    /// The HTTP status behind `error`, if the API server answered at all.
    pub fn code_of(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|refusal| refusal.code)
    }
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for ApiError {}

/// A connection to one API server. Paths come from [`Kind`].
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    on_loopback: bool,
}

impl Api {
    /// Connects as the current context of `kubeconfig`: by HTTP/2 where it can, and never retrying.
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let mut config = read_kubeconfig(kubeconfig).await?;
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        let on_loopback =
            host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        let direct = config.proxy_url.is_none() && config.tls_server_name.is_none();
        if !direct || config.cluster_url.scheme_str() != Some("https") {
            config.default_retry = false;
            return Ok(Self { client: config.try_into()?, on_loopback });
        }
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(tower::BoxError::from)
            .map_request(|request: http::Request<Body>| request.map(tonic::body::Body::new))
            .service(http_client(config.rustls_client_config()?, Version::HTTP_2));
        Ok(Self { client: kube::Client::new(service, config.default_namespace), on_loopback })
    }

    pub fn is_on_loopback(&self) -> bool {
        self.on_loopback
    }

    /// The same connection, for typed access.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Sends any request. A status other than success becomes an [`ApiError`].
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<bytes::Bytes> {
        let request =
            http::Request::builder().method(&method).uri(path).header(header::CONTENT_TYPE, content_type);
        let exchange = async {
            let response = self.open(request.body(body.into())?).await?;
            anyhow::Ok(response.collect().await?.to_bytes())
        };
        let answer = tokio::time::timeout(PATIENCE, exchange).await.context("no answer").flatten();
        answer.with_context(|| format!("{method} {path}"))
    }

    async fn open(&self, request: http::Request<Body>) -> Result<Body> {
        let (head, body) = self.client.send(request).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let text = body.collect().await?.to_bytes();
        let status: Value = serde_json::from_slice(&text).unwrap_or_default();
        let message =
            status["message"].as_str().map_or_else(|| String::from_utf8_lossy(&text).into(), str::to_owned);
        Err(ApiError { code: head.status.as_u16(), message }.into())
    }

    async fn json(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value> {
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        Ok(serde_json::from_slice(&self.send(method, path, content_type, body).await?)?)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.json(Method::GET, path, "application/json", &Value::Null).await
    }

    /// The items of the collection at `path`, which may carry a query.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(items(&mut self.get(path).await?))
    }

    pub async fn post(&self, path: &str, object: &Value) -> Result<Value> {
        self.json(Method::POST, path, "application/json", object).await
    }

    pub async fn put(&self, path: &str, object: &Value) -> Result<Value> {
        self.json(Method::PUT, path, "application/json", object).await
    }

    /// A JSON merge patch, conditional if it carries `metadata.resourceVersion`.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.json(Method::PATCH, path, "application/merge-patch+json", patch).await
    }

    /// `options` is a `DeleteOptions`, or null.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<Value> {
        self.json(Method::DELETE, path, "application/json", options).await
    }

    /// Creates `object` where its `apiVersion`, `kind` and `metadata.namespace` say.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        self.post(&Kind::collection_of(object, object["metadata"]["namespace"].as_str())?, object).await
    }
}

fn items(list: &mut Value) -> Vec<Value> {
    list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
}

pub(crate) async fn read_kubeconfig(path: &Path) -> Result<kube::Config> {
    // kube builds its TLS settings on the process-wide provider. An error means that there is one already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let read = async {
        anyhow::Ok(
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default())
                .await?,
        )
    };
    read.await.with_context(|| format!("cannot use the kubeconfig {}", path.display()))
}
