//! HTTP/2 over mutual TLS to another gateway, behind traits so that the simulation can be the network.

use std::{
    error::Error,
    io, iter,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use futures::{FutureExt as _, TryFutureExt as _, future::BoxFuture};
use http::{Request, Response};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tonic::body::Body;
use usher_api::{ConnectionInfo, receipt::Digest};

use super::race::race;
use crate::{net::was_refused, routing::EndpointAddress, telemetry::causes, tls};

const TCP_KEEP_ALIVE: Duration = Duration::from_secs(30);

/// What a policy and its Secret give for reaching a cluster, all in PEM.
#[derive(Default)]
pub struct Credentials {
    pub server_ca: Vec<u8>,
    pub secret_ca: Vec<u8>,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Credentials {
    pub fn of(connection: &ConnectionInfo, secret: &Secret) -> Result<Self, String> {
        let secret_name = secret.metadata.name.as_deref().unwrap_or_default();
        let entry = |name| Some(secret.data.as_ref()?.get(name)?.0.clone());
        let required = |name| entry(name).ok_or_else(|| format!("Secret {secret_name} has no {name}"));
        let server_ca: String = connection.server_ca.split_whitespace().collect();
        Ok(Self {
            server_ca: STANDARD.decode(server_ca).map_err(|_| "connectionInfo.serverCa is not base64")?,
            secret_ca: entry("ca.crt").unwrap_or_default(),
            certificate: required("tls.crt")?,
            key: required("tls.key")?,
        })
    }

    pub fn version(&self) -> Digest {
        Digest::of(&[&self.server_ca, &self.secret_ca, &self.certificate, &self.key])
    }
}

pub trait Network: Send + Sync {
    /// Checks the credentials, without connecting.
    fn prepare(&self, endpoint: &EndpointAddress, credentials: &Credentials)
    -> Result<Box<dyn Dial>, String>;
}

pub trait Dial: Send + Sync {
    fn dial(&self) -> BoxFuture<'_, Result<Arc<dyn Transport>, DialError>>;

    fn expiries(&self) -> Vec<tls::Expiry> {
        Vec::new()
    }
}

pub trait Transport: Send + Sync {
    fn send(&self, request: Request<Body>) -> BoxFuture<'static, Result<Response<Body>, SendError>>;
    fn is_closed(&self) -> bool;
}

/// Why no connection was made. It prints as its root cause.
#[derive(Debug, thiserror::Error)]
#[error("{}", root_cause(self.0.as_ref()))]
pub struct DialError(pub Box<dyn Error + Send + Sync>);

#[derive(Clone, Debug, thiserror::Error)]
pub enum SendError {
    /// The other side has not acted on the request, and never will.
    #[error("{0}")]
    NotSent(String),
    #[error("{0}")]
    Lost(String),
}

/// The real network.
pub struct Tls;

impl Network for Tls {
    fn prepare(
        &self,
        endpoint: &EndpointAddress,
        credentials: &Credentials,
    ) -> Result<Box<dyn Dial>, String> {
        let Credentials { server_ca, secret_ca, certificate, key } = credentials;
        let configure = |roots: &[&Vec<u8>]| {
            let roots: Vec<_> =
                roots.iter().map(|pem| pem.trim_ascii()).filter(|pem| !pem.is_empty()).collect();
            tls::observed_client_config(&roots, Some((certificate, key)))
        };
        // A spoiled `ca.crt` does not matter while `serverCa` is there to be trusted.
        let config = configure(&[server_ca, secret_ca])
            .or_else(|error| if server_ca.is_empty() { Err(error) } else { configure(&[server_ca]) });
        let (mut config, in_use) = config.map_err(|error| causes(&error).to_string())?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        let name =
            ServerName::try_from(endpoint.host.clone()).map_err(|error| format!("{endpoint}: {error}"))?;
        let (endpoint, connector) = (endpoint.clone(), Arc::new(config).into());
        Ok(Box::new(TlsDial { endpoint, name, connector, in_use, dials: AtomicUsize::new(0) }))
    }
}

struct TlsDial {
    endpoint: EndpointAddress,
    name: ServerName<'static>,
    connector: TlsConnector,
    in_use: tls::InUse,
    dials: AtomicUsize,
}

impl TlsDial {
    /// Looks the name up each time, and begins with another of its addresses, so that a pool reaches them all.
    async fn connect(&self) -> Result<Arc<dyn Transport>, Box<dyn Error + Send + Sync>> {
        let mut addresses: Vec<_> =
            lookup_host((self.endpoint.host.as_str(), self.endpoint.port)).await?.collect();
        let first = self.dials.fetch_add(1, Relaxed).checked_rem(addresses.len()).unwrap_or(0);
        addresses.rotate_left(first);
        let tls = race(&addresses, |address| self.handshake(address)).await.map_err(|errors| {
            // What one address says of a certificate matters more than that another is closed.
            let telling = errors.into_iter().max_by_key(|error| error.kind() == io::ErrorKind::InvalidData);
            telling.unwrap_or_else(|| io::Error::other("its name has no address"))
        })?;
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(tls)).await?;
        // It ends when the peer closes, or when the sender and its last call are gone.
        tokio::spawn(connection);
        Ok(Arc::new(sender))
    }

    async fn handshake(&self, address: SocketAddr) -> io::Result<TlsStream<TcpStream>> {
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true)?;
        SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(TCP_KEEP_ALIVE))?;
        self.connector.connect(self.name.clone(), tcp).await
    }
}

impl Dial for TlsDial {
    fn dial(&self) -> BoxFuture<'_, Result<Arc<dyn Transport>, DialError>> {
        self.connect().map_err(DialError).boxed()
    }

    fn expiries(&self) -> Vec<tls::Expiry> {
        self.in_use.expiries()
    }
}

impl Transport for http2::SendRequest<Body> {
    fn send(&self, request: Request<Body>) -> BoxFuture<'static, Result<Response<Body>, SendError>> {
        let reply = self.clone().try_send_request(request);
        Box::pin(reply.map(|reply| match reply {
            Ok(response) => Ok(response.map(Body::new)),
            Err(failure) if failure.message().is_some() || was_refused(failure.error()) => {
                Err(SendError::NotSent(root_cause(failure.error())))
            }
            Err(failure) => Err(SendError::Lost(root_cause(failure.error()))),
        }))
    }

    fn is_closed(&self) -> bool {
        Self::is_closed(self)
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
