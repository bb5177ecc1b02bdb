//! The connections to the API server.
//!
//! kube's stock client opens a TLS connection for each concurrent call, leaves Nagle's algorithm on, and
//! retries writes by itself, so usher builds its own from kube's layers.

use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    client::{Body, ConfigExt as _},
    config::Config,
};
use rustls::pki_types::ServerName;
use tower::{BoxError, ServiceBuilder};

use crate::{telemetry, tls::replace_trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a connection may be quiet before it is pinged, and then how long the answer may take.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
const TCP_KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A list would grow its connection's buffer to 400 kB, and the watch that follows would keep it.
const STREAM_BUFFER: usize = 32 << 10;

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Many short calls, multiplexed over HTTP/2.
    Calls,
    /// Watches, each on its own HTTP/1.1 connection: restarting one then also replaces a dead connection,
    /// and a long list holds up no write.
    Streams,
}

/// kubectl accepts a server whose certificate is a self-signed CA, and kube's verifier does not. In a Pod that
/// verifier stays, because it follows the rotation of the CA's file.
fn tls_settings(config: &Config) -> anyhow::Result<rustls::ClientConfig> {
    let mut settings = config.rustls_client_config()?;
    if let (Some(roots), None, false) =
        (&config.root_cert, &config.root_cert_file, config.accept_invalid_certs)
    {
        replace_trust(&mut settings, roots)?;
    }
    Ok(settings)
}

pub fn client(config: &Config, purpose: Purpose) -> anyhow::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(TCP_KEEP_ALIVE));
    tcp.set_keepalive_interval(Some(KEEP_ALIVE));
    tcp.set_keepalive_retries(Some(3));

    let mut tls = HttpsConnectorBuilder::new().with_tls_config(tls_settings(config)?).https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls =
            tls.with_server_name_resolver(FixedServerNameResolver::new(ServerName::try_from(name.clone())?));
    }
    let mut http = Client::builder(TokioExecutor::new());
    http.timer(TokioTimer::new()).pool_timer(TokioTimer::new());
    let connector = match purpose {
        Purpose::Calls => {
            http.http2_keep_alive_interval(KEEP_ALIVE).http2_keep_alive_timeout(KEEP_ALIVE);
            tls.enable_all_versions().wrap_connector(tcp)
        }
        Purpose::Streams => {
            http.http1_max_buf_size(STREAM_BUFFER);
            tls.enable_http1().wrap_connector(tcp)
        }
    };

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(with_trace_headers)
        .map_err(BoxError::from)
        .service(http.build::<_, Body>(connector));
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}

fn with_trace_headers(mut request: http::Request<Body>) -> http::Request<Body> {
    request.headers_mut().extend(telemetry::trace_headers());
    request
}
