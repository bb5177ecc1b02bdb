//! Who gets what from the admin port.

use std::net::SocketAddr;

use rig::{Context, Namespace, Result, Usher};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpSocket,
};

const OPEN: [&str; 3] = ["/live", "/ready", "/metrics"];
const STATUS: [&str; 4] = ["/", "/status.json", "/search.json?q=m-1", "/page/main.js"];
const LOCAL: &str = "127.0.0.1";
/// Where another Pod's calls come from behind Istio. Linux lets a test send from it with no set-up.
const STRANGER: &str = "127.0.0.6";

async fn status_of(usher: &Usher, from: &str, host: &str, path: &str) -> Result<u16> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(SocketAddr::new(from.parse()?, 0))?;
    let mut connection = socket.connect(usher.listener("admin").await?).await?;
    connection
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())
        .await?;
    let mut reply = String::new();
    connection.read_to_string(&mut reply).await?;
    Ok(reply.split(' ').nth(1).context("no status")?.parse()?)
}

async fn only_probes_and_metrics_are_open_unless_the_status_is_exposed(ns: Namespace) -> Result {
    for is_exposed in [false, true] {
        let usher = Usher::gateway(ns.plane()).args(is_exposed.then_some("--expose-status")).start().await?;
        for (from, host, is_local) in [
            (LOCAL, "localhost:9090", true),
            (STRANGER, "localhost", false),
            (LOCAL, "rebound.example", false),
        ] {
            for path in OPEN.into_iter().chain(STATUS) {
                let expected = if is_local || is_exposed || OPEN.contains(&path) { 200 } else { 403 };
                assert_eq!(status_of(&usher, from, host, path).await?, expected, "{host}{path} from {from}");
            }
        }
    }
    Ok(())
}

rig::on_real!(only_probes_and_metrics_are_open_unless_the_status_is_exposed);
