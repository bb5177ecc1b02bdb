//! Calls to a policy's endpoint: a webhook, or the server that holds a Wasm module.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{Method, Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use percent_encoding::percent_decode_str;
use usher_api::Endpoint;

use crate::{telemetry::causes, tls};

const DEADLINE: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 5;

/// These end up in events, so they never quote a reply, or a URL's password or query.
#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("the endpoint {0}")]
    Address(&'static str),
    #[error("caBundle: {0}")]
    Trust(String),
    #[error("{endpoint}: {failure}")]
    Call { endpoint: String, failure: Failure },
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Transport(String),
    #[error("no answer within {DEADLINE:?}")]
    TimedOut,
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("its reply is larger than {0} MiB")]
    TooLarge(usize),
    #[error("it redirects too often, from https to http, or to no URL")]
    Redirect,
}

/// One endpoint, with its own trust and connections.
pub struct Remote {
    pub certificates: tls::InUse,
    uri: Uri,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Remote {
    pub fn new(endpoint: &Endpoint) -> Result<Self, RemoteError> {
        let uri = endpoint.uri().map_err(RemoteError::Address)?;
        let roots = endpoint.ca_pem().map_err(|rule| RemoteError::Trust(rule.to_owned()))?;
        let tls = match tls::observed_client_config(&[&roots], None) {
            // Plain HTTP must work in an image that has no roots.
            Err(tls::Error::NoSystemRoots) if uri.scheme_str() == Some("http") => {
                tls::distrustful_client_config().map(|config| (config, tls::InUse::default()))
            }
            config => config,
        };
        let (tls, certificates) = tls.map_err(|error| RemoteError::Trust(error.to_string()))?;
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
        Ok(Self {
            certificates,
            uri,
            client: Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector),
        })
    }

    pub async fn get(&self, max_mib: usize) -> Result<Bytes, RemoteError> {
        self.call(Method::GET, Bytes::new(), max_mib).await
    }

    pub async fn post_json(&self, body: Vec<u8>, max_mib: usize) -> Result<Bytes, RemoteError> {
        self.call(Method::POST, body.into(), max_mib).await
    }

    async fn call(&self, method: Method, body: Bytes, max_mib: usize) -> Result<Bytes, RemoteError> {
        let outcome = tokio::time::timeout(DEADLINE, self.exchange(method, body, max_mib)).await;
        outcome.unwrap_or(Err(Failure::TimedOut)).map_err(|failure| {
            let (_, host) = split_credentials(&self.uri);
            let endpoint =
                format!("{}://{host}{}", self.uri.scheme_str().unwrap_or_default(), self.uri.path());
            RemoteError::Call { endpoint, failure }
        })
    }

    async fn exchange(&self, method: Method, body: Bytes, max_mib: usize) -> Result<Bytes, Failure> {
        let mut uri = self.uri.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request =
                request(&method, &uri, body.clone()).map_err(|e| Failure::Transport(e.to_string()))?;
            let response = self.client.request(request).await.map_err(|e| Failure::Transport(causes(&e)))?;
            match response.status().as_u16() {
                200 => {
                    return match Limited::new(response.into_body(), max_mib << 20).collect().await {
                        Ok(reply) => Ok(reply.to_bytes()),
                        Err(error) if error.is::<LengthLimitError>() => Err(Failure::TooLarge(max_mib)),
                        Err(error) => Err(Failure::Transport(causes(error.as_ref()))),
                    };
                }
                307 | 308 => {}
                301..=303 if method == Method::GET => {}
                _ => return Err(Failure::Status(response.status())),
            }
            let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
            uri = location.and_then(|location| follow(&uri, location)).ok_or(Failure::Redirect)?;
        }
        Err(Failure::Redirect)
    }
}

fn request(method: &Method, uri: &Uri, body: Bytes) -> http::Result<Request<Full<Bytes>>> {
    let mut request = Request::builder().method(method).uri(uri);
    request = request.header(header::USER_AGENT, concat!("usher/", env!("CARGO_PKG_VERSION")));
    if method == Method::POST {
        request = request.header(header::CONTENT_TYPE, "application/json");
    }
    // Go's client does this, and it is the only way to give a webhook a password.
    if let (Some(credentials), _) = split_credentials(uri) {
        let mut pair: Vec<u8> = percent_decode_str(credentials).collect();
        pair.extend((!credentials.contains(':')).then_some(b':'));
        request = request.header(header::AUTHORIZATION, format!("Basic {}", STANDARD.encode(pair)));
    }
    request.body(Full::new(body))
}

pub fn split_credentials(uri: &Uri) -> (Option<&str>, &str) {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    authority.rsplit_once('@').map_or((None, authority), |(credentials, host)| (Some(credentials), host))
}

pub fn follow(from: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (from.scheme_str()?, from.authority()?);
    let next: Uri = match location {
        _ if location.starts_with("//") => format!("{scheme}:{location}").parse(),
        _ if location.starts_with('/') => format!("{scheme}://{authority}{location}").parse(),
        _ => location.parse(),
    }
    .ok()?;
    [Some(scheme), Some("https")].contains(&next.scheme_str()).then_some(next)
}
