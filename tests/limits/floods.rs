//! Many inputs at once, each within its own limits, and together far past the memory cap or the open files.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt as _, stream::FuturesUnordered};
use rig::{Context as _, Namespace, PATIENCE, Result, Signal, Usher, ensure, eventually, http_get};
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    net::TcpStream,
    time::timeout,
};

use crate::world::{MIB, Served, capped, grpc, http2, http2_over_tls};

rig::on_real!(
    large_bodies_that_never_end_are_refused_together,
    handshakes_that_never_end_are_refused_together,
    replies_that_are_never_read_are_refused_together,
    idle_connections_give_way_to_callers,
    a_connection_holds_its_stated_number_of_calls_however_they_are_framed,
    a_request_that_stalls_is_answered_when_its_time_is_up,
);

const ALLOCATE: &str = "/allocation.AllocationService/Allocate";

async fn large_bodies_that_never_end_are_refused_together(ns: Namespace) -> Result {
    let (served, body) = (Served::start(&ns, 1024).await?, Bytes::from(vec![0; 4 * MIB]));
    let mut held = Vec::new();
    for (address, path) in [(served.usher.address(), ALLOCATE), (served.extensions, "/validate")] {
        let (mut sender, mut replies) = (http2_over_tls(address).await?, FuturesUnordered::new());
        for _ in 0..150 {
            sender = sender.ready().await?;
            let (reply, mut stream) = sender.send_request(grpc(path)?, false)?;
            stream.send_data(body.clone(), false)?;
            replies.push(reply);
            held.push(stream);
        }
        let first = timeout(PATIENCE, replies.next()).await?.context("no reply")??;
        let code = first.headers().get("grpc-status");
        assert!(code.map_or(first.status() == 503, |code| code == "14"), "{first:?}");
        served.still_serves().await?;
    }
    Ok(())
}

async fn handshakes_that_never_end_are_refused_together(ns: Namespace) -> Result {
    let served = Served::start(&ns, 1024).await?;
    // Four records of a ClientHello that says it has 65,000 bytes.
    let mut hello = [&[22, 3, 1, 0x3C, 0][..], &[0; 0x3C00]].concat().repeat(4);
    hello[5..9].copy_from_slice(&[1, 0, 0xFD, 0xE8]);
    let mut held = Vec::new();
    for _ in 0..700 {
        let mut tcp = TcpStream::connect(served.usher.address()).await?;
        // It may be closed before all is sent.
        let _ = tcp.write_all(&hello).await;
        held.push(tcp);
    }
    served.await_refusal("gateway", "handshakes").await?;
    served.still_serves().await
}

async fn replies_that_are_never_read_are_refused_together(_: Namespace) -> Result {
    let ping = capped(1024).args(["ping", "--listen", "127.0.0.1:0"]).spawn()?;
    let address = ping.listener("ping-http").await?;
    let (mut held, mut refused) = (Vec::new(), 0);
    for _ in 0..8 {
        let (mut sender, mut replies) = (http2(TcpStream::connect(address).await?).await?, Vec::new());
        for _ in 0..4000 {
            sender = sender.ready().await?;
            replies.push(sender.send_request(http::Request::get("http://localhost/").body(())?, true)?.0);
        }
        for reply in replies {
            let reply = reply.await?;
            refused += usize::from(reply.status() == 503);
            held.push(reply);
        }
    }
    // Three quarters of the 40,000 places, and a few more for each connection.
    assert!((1500..=2000).contains(&refused), "{refused}");
    assert_eq!(http_get(&format!("http://{address}/")).await?.text(), "ok");
    Ok(())
}

async fn idle_connections_give_way_to_callers(ns: Namespace) -> Result {
    let served = Served::start(&ns, 200).await?;
    let mut matchmaker = http2_over_tls(served.usher.address()).await?;
    let mut idle = Vec::new();
    for _ in 0..200 {
        idle.push(TcpStream::connect(served.usher.address()).await?);
    }
    served.await_refusal("gateway", "connections").await?;
    served.still_serves().await?;
    // Within less than the time for a handshake, so it was closed to make room.
    assert_eq!(timeout(Duration::from_secs(5), idle[0].read(&mut [0])).await?.unwrap_or(0), 0);
    matchmaker.send_request(grpc(ALLOCATE)?, true)?.0.await?;

    let ping = capped(100).args(["ping", "--listen", "127.0.0.1:0"]).spawn()?;
    let address = ping.listener("ping-http").await?;
    for _ in 0..100 {
        idle.push(TcpStream::connect(address).await?);
    }
    let served = || async {
        ensure!(http_get(&format!("http://{address}/")).await?.status == 200);
        Ok(())
    };
    eventually("a player is answered", served).await
}

async fn a_request_that_stalls_is_answered_when_its_time_is_up(ns: Namespace) -> Result {
    let served = Served::start(&ns, 1024).await?;
    let mut silent = TcpStream::connect(served.usher.address()).await?;
    let (gateway, mut calls) = (served.usher.address(), Vec::new());
    for (address, path) in
        [(gateway, ALLOCATE), (gateway, "/grpc.health.v1.Health/Check"), (served.extensions, "/mutate")]
    {
        calls.push(http2_over_tls(address).await?.send_request(grpc(path)?, false)?);
    }
    served.still_serves().await?;
    for (reply, _unfinished) in calls {
        let reply = timeout(PATIENCE, reply).await??;
        let message = reply.headers().get("grpc-message").map(|message| message.to_str()).transpose()?;
        assert!(message.map_or(reply.status() == 408, |message| message.contains("15s")), "{reply:?}");
    }
    assert_eq!(timeout(PATIENCE, silent.read(&mut [0])).await?.unwrap_or(0), 0);
    Ok(())
}

async fn a_connection_holds_its_stated_number_of_calls_however_they_are_framed(ns: Namespace) -> Result {
    // With one thread, it reads every frame before any call runs.
    let gateway = Usher::gateway(ns.plane()).flag("--threads", "1").start().await?;
    let mut sender = http2_over_tls(gateway.address()).await?;
    sender.send_request(grpc(ALLOCATE)?, true)?.0.await?;

    gateway.signal(Signal::SIGSTOP)?;
    let mut replies = Vec::new();
    for _ in 0..4096 {
        sender = sender.ready().await?;
        let (reply, mut body) = sender.send_request(grpc(ALLOCATE)?, false)?;
        // gRPC's prefix, a message that names the namespace `x`, and the end.
        for (frame, is_last) in [("\0\0\0\0\x03", false), ("\x0a\x01x", false), ("", true)] {
            body.send_data(Bytes::from(frame), is_last)?;
        }
        replies.push(reply);
    }
    gateway.signal(Signal::SIGCONT)?;

    for reply in replies {
        let code = reply.await?.headers()["grpc-status"].clone();
        // There is no such server, or too many requests are in flight.
        assert!(code == "8" || code == "14", "{code:?}");
    }
    Ok(())
}
