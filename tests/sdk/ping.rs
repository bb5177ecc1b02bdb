//! `usher ping`.

use rig::{Launch, PATIENCE, Result, Usher, ensure, http_get};
use tokio::{net::UdpSocket, time::timeout};

use crate::sidecar::USHER;

fn ping() -> Launch {
    Usher::command(USHER).args(["ping", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"])
}

async fn client_of(ping: &Usher) -> Result<UdpSocket> {
    let socket = UdpSocket::bind("127.0.0.1:0").await?;
    socket.connect(ping.listener("ping-udp").await?).await?;
    Ok(socket)
}

#[tokio::test]
async fn http_answers_any_path_with_its_text() -> Result {
    let ping = ping().env("HTTP_RESPONSE", "eu-west").spawn()?;
    let address = ping.listener("ping-http").await?;
    for (path, text) in [("/", "eu-west"), ("/metrics?x=1", "eu-west"), ("/live", "ok")] {
        let reply = http_get(&format!("http://{address}{path}")).await?;
        assert_eq!((reply.status.as_u16(), reply.text()), (200, text.into()));
    }
    assert!(ping.terminate().await?.success());
    Ok(())
}

#[tokio::test]
async fn udp_echoes_exactly_up_to_1024_bytes() -> Result {
    let ping = ping().spawn()?;
    let client = client_of(&ping).await?;
    for datagram in [&b"\0\xFFtime\0\0"[..], b"", &[7; 1024], &[8; 2000]] {
        client.send(datagram).await?;
        let mut echo = [0; 4096];
        let length = timeout(PATIENCE, client.recv(&mut echo)).await??;
        assert_eq!(echo[..length], datagram[..datagram.len().min(1024)]);
    }
    Ok(())
}

#[tokio::test]
async fn the_limit_covers_all_ports_of_an_address_and_drops_are_counted_not_logged() -> Result {
    let ping = ping().env("UDP_RATE_LIMIT", "1").spawn()?;
    let mut clients = Vec::new();
    for _ in 0..100 {
        clients.push(client_of(&ping).await?);
    }
    ping.listener("admin").await?;
    let log = ping.log();
    for client in &clients {
        client.send(b"ping").await?;
    }

    ping.until("it has counted a drop", || async {
        ensure!(ping.metrics().await?.text.contains(r#"usher_ping_datagrams_total{outcome="rate_limited"}"#));
        Ok(())
    })
    .await?;
    assert_eq!(timeout(PATIENCE, clients[0].recv(&mut [0; 8])).await??, 4);
    assert_eq!(ping.log(), log);
    Ok(())
}

#[tokio::test]
async fn a_negative_rate_is_refused_by_name() -> Result {
    let ping = ping().flag("--udp-rate-limit", "-1").spawn()?;
    assert!(!ping.exited().await?.success());
    assert!(ping.log().contains("--udp-rate-limit") && ping.log().contains("not negative"));
    Ok(())
}
