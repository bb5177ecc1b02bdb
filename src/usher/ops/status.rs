//! Reads `/status.json` from an admin port.

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use http::{StatusCode, Uri};
use http_body_util::{BodyExt as _, Empty, Limited};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

use crate::tls;

const MAX_REPLY: usize = 32 << 20;

pub async fn fetch(uri: &Uri) -> anyhow::Result<Bytes> {
    let is_plain = uri.scheme_str() == Some("http");
    let tls = if is_plain { tls::distrustful_client_config() } else { tls::client_config(&[], None) };
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls?).https_or_http().enable_http1().build();
    let reply =
        Client::builder(TokioExecutor::new()).build::<_, Empty<Bytes>>(connector).get(uri.clone()).await?;
    ensure!(
        reply.status() != StatusCode::FORBIDDEN,
        "it answered 403: usher shows its status only on localhost, unless it runs with --expose-status. \
         Use kubectl port-forward, or kubectl exec"
    );
    ensure!(reply.status() == StatusCode::OK, "it answered {}", reply.status());
    Ok(Limited::new(reply.into_body(), MAX_REPLY).collect().await.map_err(|error| anyhow!(error))?.to_bytes())
}
