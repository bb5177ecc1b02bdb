//! The HTTP client under everything else here.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode, Version};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::ClientConfig;
use tonic::body::Body;

use crate::{Result, client_tls};

/// A pooling client for `http://` and `https://`. Generated gRPC clients accept it in `with_origin`.
pub type HttpClient = Client<HttpsConnector<HttpConnector>, Body>;

/// A client that speaks only `version`: HTTP/2 on one connection, or HTTP/1.1 on as many as it needs.
pub fn http_client(tls: ClientConfig, version: Version) -> HttpClient {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(10)));
    let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    let http2 = version == Version::HTTP_2;
    let connector = if http2 {
        https.enable_http2().wrap_connector(tcp)
    } else {
        https.enable_http1().wrap_connector(tcp)
    };
    Client::builder(TokioExecutor::new()).http2_only(http2).build(connector)
}

pub(crate) fn body(bytes: impl Into<Bytes>) -> Body {
    Body::new(Full::new(bytes.into()))
}

/// A whole HTTP response.
#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// Sends `request` and reads all of the answer.
    pub async fn to(client: &HttpClient, request: http::Request<impl Into<Bytes>>) -> Result<Self> {
        let (head, rest) = client.request(request.map(body)).await?.into_parts();
        Ok(Self { status: head.status, headers: head.headers, body: rest.collect().await?.to_bytes() })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Result<crate::Value> {
        Ok(serde_json::from_slice(&self.body)?)
    }
}

/// Fetches a plain `http://` URL.
pub async fn http_get(url: &str) -> Result<Reply> {
    let client = http_client(client_tls("", None)?, Version::HTTP_11);
    Reply::to(&client, http::Request::get(url).body("")?).await
}
