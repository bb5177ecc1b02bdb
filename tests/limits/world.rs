//! A capped process with every listener of `usher serve`, and clients that misbehave.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use h2::client::SendRequest;
use http::Version;
use rig::{
    Launch, Namespace, Pki, Reply, Request, Result, Usher, ensure, eventually, fixtures, http_client, json,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

const MEMORY_CAP_MIB: usize = 512;
pub const MIB: usize = 1 << 20;

/// `usher`, with its heap capped and at most `files` open files. Allocating past the cap aborts it.
pub fn capped(files: usize) -> Launch {
    let script = format!("ulimit -d {} && ulimit -n {files} && exec \"$0\" \"$@\"", MEMORY_CAP_MIB << 10);
    // Each thread's stack counts against the cap, so their number must not depend on the machine.
    Usher::command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_usher")]).env("TOKIO_WORKER_THREADS", "2")
}

pub struct Served {
    pub usher: Usher,
    pub extensions: SocketAddr,
    namespace: String,
}

impl Served {
    pub async fn start(ns: &Namespace, files: usize) -> Result<Self> {
        ns.create_all(fixtures::fleet_servers("arena", 20)).await?;
        let launch = ["--listen", "--extensions-listen", "--admin-listen"]
            .into_iter()
            .fold(capped(files).args(["serve", "--roles", "gateway,extensions"]), |launch, flag| {
                launch.flag(flag, "127.0.0.1:0")
            })
            .flag("--kubeconfig", ns.plane().kubeconfig_of("gateway,extensions"))
            .flag("--tls-dir", &Pki::shared().server.dir)
            .flag("--extensions-tls-dir", &Pki::shared().server.dir)
            .flag("--client-ca-dir", Pki::shared().ca.dir());
        let usher = launch.start().await?;
        Ok(Self { extensions: usher.listener("extensions").await?, usher, namespace: ns.name().into() })
    }

    pub async fn review(&self, body: String) -> Result<Reply> {
        let http = http_client(Pki::shared().client_tls()?, Version::HTTP_11);
        Reply::to(&http, http::Request::post(format!("https://{}/validate", self.extensions)).body(body)?)
            .await
    }

    /// A new caller of each listener gets its answer.
    pub async fn still_serves(&self) -> Result {
        let metadata = json!({"annotations": {"roster": "x".repeat(20_000)}});
        let request = Request::new(&json!({"namespace": self.namespace, "metadata": metadata}));
        // On a loaded machine the API server can look silent, which is no fault of a limit.
        eventually("a server is allocated", || async {
            let outcome = self.usher.grpc().allocate(&request).await;
            assert!(
                !outcome.as_ref().is_err_and(|refusal| refusal.message.contains("overloaded")),
                "{outcome:?}"
            );
            Ok(outcome?)
        })
        .await?;
        ensure!(self.review(json!({"request": {}}).to_string()).await?.status == 200);
        ensure!(self.usher.admin("/live").await?.status == 200);
        Ok(())
    }

    pub async fn await_refusal(&self, listener: &str, limit: &str) -> Result {
        let labels = [("listener", listener), ("limit", limit)];
        let check = || async {
            ensure!(
                self.usher.metrics().await?.sum("usher_listener_refusals_total", &labels) > 0.0,
                "not yet"
            );
            Ok(())
        };
        self.usher.until(&format!("{listener} meets its limit on {limit}"), check).await
    }
}

pub async fn http2_over_tls(address: SocketAddr) -> Result<SendRequest<Bytes>> {
    let (mut tls, tcp) = (Pki::shared().client_tls()?, TcpStream::connect(address).await?);
    tls.alpn_protocols = vec![b"h2".to_vec()];
    http2(TlsConnector::from(Arc::new(tls)).connect("localhost".try_into()?, tcp).await?).await
}

/// A connection that takes the head of each reply, and none of its body.
pub async fn http2(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<SendRequest<Bytes>> {
    let (sender, connection) = h2::client::Builder::new().initial_window_size(0).handshake(stream).await?;
    tokio::spawn(connection);
    Ok(sender)
}

pub fn grpc(path: &str) -> Result<http::Request<()>> {
    Ok(http::Request::post(format!("https://localhost{path}"))
        .header("content-type", "application/grpc")
        .body(())?)
}
