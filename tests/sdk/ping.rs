//! `usher ping`.

use std::time::Instant;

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
async fn two_hundred_players_behind_one_address_are_answered_beside_one_that_floods() -> Result {
    let ping = ping().spawn()?;
    let (flooder, mut players) = (client_of(&ping).await?, Vec::new());
    for _ in 0..200 {
        players.push(client_of(&ping).await?);
    }
    let began = Instant::now();
    for player in &players {
        for _ in 0..3 {
            flooder.send(b"flood").await?;
            player.send(b"ping").await?;
            assert_eq!(timeout(PATIENCE, player.recv(&mut [0; 8])).await??, 4);
        }
    }
    let allowed = 20 + began.elapsed().as_millis() / 50;
    let flooder = flooder.into_std()?;
    let echoed = std::iter::from_fn(|| flooder.recv(&mut [0; 8]).ok()).count();
    assert!((20..=allowed).contains(&(echoed as u128)), "{echoed} of {allowed}");
    Ok(())
}

#[tokio::test]
async fn an_address_has_a_limit_for_all_its_ports_and_drops_are_counted_not_logged() -> Result {
    let ping = ping().flag("--udp-address-rate-limit", "1").spawn()?;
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
