//! Just enough of a forward proxy and of an OIDC issuer, on loopback.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::BodyExt as _;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rig::{Context, Pki, Result, Value, bail, ensure, json, server_tls};
use tokio::{
    io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _, copy_bidirectional},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, task::AbortOnDropHandle};

type Stream = Either<TcpStream, tokio_rustls::server::TlsStream<TcpStream>>;

/// Gives `serve` each connection.
fn accept<F: Future<Output = Result> + Send + 'static>(
    listener: TcpListener,
    has_tls: bool,
    serve: impl Fn(Stream) -> F + Clone + Send + 'static,
) -> Result<AbortOnDropHandle<()>> {
    let mut tls = server_tls(&Pki::shared().server)?;
    tls.alpn_protocols.clear();
    let tls = TlsAcceptor::from(Arc::new(tls));
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            let (tls, serve) = (tls.clone(), serve.clone());
            tokio::spawn(async move {
                let stream = if has_tls { Either::Right(tls.accept(tcp).await?) } else { Either::Left(tcp) };
                serve(stream).await
            });
        }
    })))
}

/// It wants a password, and connects to the port that is asked for on this machine, whatever the host.
pub struct Proxy {
    pub url: String,
    tunnels: Arc<AtomicUsize>,
    _serving: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(scheme: &'static str) -> Result<Self> {
        let (listener, tunnels) = (TcpListener::bind("127.0.0.1:0").await?, Arc::<AtomicUsize>::default());
        let (url, counter) = (format!("{scheme}://me:secret@{}", listener.local_addr()?), tunnels.clone());
        let serve = move |mut client: Stream| {
            let counter = counter.clone();
            async move {
                let port =
                    if scheme == "socks5" { socks(&mut client).await? } else { connect(&mut client).await? };
                counter.fetch_add(1, Relaxed);
                copy_bidirectional(&mut client, &mut TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?)
                    .await?;
                Ok(())
            }
        };
        Ok(Self { url, tunnels, _serving: accept(listener, scheme == "https", serve)? })
    }

    pub fn tunnels(&self) -> usize {
        self.tunnels.load(Relaxed)
    }
}

async fn connect(client: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> Result<u16> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    if !head.contains(&BASE64_STANDARD.encode("me:secret")) {
        client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").await?;
        bail!("wrong password");
    }
    let target = head.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next()?.rsplit(':').next());
    let port = target.context("not a CONNECT")?.parse()?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(port)
}

/// Only for a password and an IPv4 address.
async fn socks(client: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> Result<u16> {
    for (expected, answer) in [(&b"\x05\x01\x02"[..], b"\x05\x02"), (b"\x01\x02me\x06secret", b"\x01\x00")] {
        let mut sent = vec![0; expected.len()];
        client.read_exact(&mut sent).await?;
        ensure!(sent == expected);
        client.write_all(answer).await?;
    }
    client.read_exact(&mut [0; 8]).await?;
    let port = client.read_u16().await?;
    client.write_all(b"\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x00").await?;
    Ok(port)
}

/// Trades the refresh token `again` for one ID token.
pub struct Issuer {
    pub url: String,
    refreshes: Arc<AtomicUsize>,
    _serving: AbortOnDropHandle<()>,
}

impl Issuer {
    pub async fn start(id_token: Value) -> Result<Self> {
        let (listener, refreshes) = (TcpListener::bind("127.0.0.1:0").await?, Arc::<AtomicUsize>::default());
        let url = format!("https://{}", listener.local_addr()?);
        let (discovery, counter) = (json!({"token_endpoint": format!("{url}/token")}), refreshes.clone());
        let answer = service_fn(move |request: http::Request<Incoming>| {
            let (discovery, id_token, counter) = (discovery.clone(), id_token.clone(), counter.clone());
            async move {
                if request.uri().path() == "/.well-known/openid-configuration" {
                    return Ok(http::Response::new(discovery.to_string()));
                }
                ensure!(request.collect().await?.to_bytes() == "grant_type=refresh_token&refresh_token=once");
                counter.fetch_add(1, Relaxed);
                Ok(http::Response::new(json!({"id_token": id_token, "refresh_token": "next"}).to_string()))
            }
        });
        let serve = move |stream| {
            let serving = http1::Builder::new().serve_connection(TokioIo::new(stream), answer.clone());
            async move { Ok(serving.await?) }
        };
        Ok(Self { url, refreshes, _serving: accept(listener, true, serve)? })
    }

    pub fn refreshes(&self) -> usize {
        self.refreshes.load(Relaxed)
    }
}
