//! Calls to a policy's endpoint: a webhook, or the server that holds a Wasm module.

use std::time::Duration;

use anyhow::{anyhow, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{Method, Request, Uri, header};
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

/// One endpoint, with its own trust and connections.
///
/// Its errors end up in events, so they never quote a reply, or a URL's password or query.
pub struct Remote {
    pub certificates: tls::InUse,
    uri: Uri,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Remote {
    pub fn new(endpoint: &Endpoint) -> Result<Self, String> {
        let uri = endpoint.uri().map_err(|rule| format!("the endpoint {rule}"))?;
        let roots = endpoint.ca_pem().map_err(|rule| format!("caBundle: {rule}"))?;
        let tls = match tls::observed_client_config(&[&roots], None) {
            // Plain HTTP must work in an image that has no roots.
            Err(tls::Error::NoSystemRoots) if uri.scheme_str() == Some("http") => {
                tls::distrustful_client_config().map(|config| (config, tls::InUse::default()))
            }
            config => config,
        };
        let (tls, certificates) = tls.map_err(|error| format!("caBundle: {error}"))?;
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
        let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        Ok(Self { certificates, uri, client })
    }

    /// Returns the reply's body. A `body` to POST is JSON.
    pub async fn call(&self, method: Method, body: Bytes, max_mib: usize) -> anyhow::Result<Bytes> {
        let outcome = tokio::time::timeout(DEADLINE, self.exchange(method, body, max_mib)).await;
        outcome.unwrap_or_else(|_| Err(anyhow!("no answer within {DEADLINE:?}"))).map_err(|failure| {
            let (_, host) = split_credentials(&self.uri);
            anyhow!("{}://{host}{}: {failure}", self.uri.scheme_str().unwrap_or_default(), self.uri.path())
        })
    }

    async fn exchange(&self, method: Method, body: Bytes, max_mib: usize) -> anyhow::Result<Bytes> {
        let mut uri = self.uri.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = request(&method, &uri, body.clone())?;
            let response = self.client.request(request).await.map_err(|error| anyhow!(causes(&error)))?;
            match response.status().as_u16() {
                200 => {
                    return match Limited::new(response.into_body(), max_mib << 20).collect().await {
                        Ok(reply) => Ok(reply.to_bytes()),
                        Err(e) if e.is::<LengthLimitError>() => {
                            bail!("its reply is larger than {max_mib} MiB")
                        }
                        Err(e) => bail!(causes(e.as_ref())),
                    };
                }
                307 | 308 => {}
                301..=303 if method == Method::GET => {}
                _ => bail!("it answered {}", response.status()),
            }
            let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
            let Some(next) = location.and_then(|location| follow(&uri, location)) else { break };
            uri = next;
        }
        bail!("it redirects too often, from https to http, or to no URL")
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
