//! The ping service's listeners.

use std::{future, net::SocketAddr, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use futures::future::OptionFuture;
use http::Request;
use tokio::{net::UdpSocket, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    admin::Admin,
    net::Listener,
    ping::{self, Rate},
    runtime::Signals,
    telemetry::Metrics,
};

const DRAIN_LIMIT: Duration = Duration::from_secs(10);

pub struct Config {
    pub address: SocketAddr,
    pub admin_address: Option<SocketAddr>,
    pub response: String,
    /// UDP rate limits: for one port of an IP address, and for all of its ports.
    pub port_rate: Rate,
    pub address_rate: Rate,
}

pub async fn run(config: Config) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let metrics = Metrics::new()?;
    let http = Listener::bind(config.address).await?;
    // The HTTP listener has found out whether this host has IPv6.
    let address = SocketAddr::new(http.address().ip(), config.address.port());
    let udp = UdpSocket::bind(address).await.with_context(|| format!("cannot listen on UDP {address}"))?;
    let admin = OptionFuture::from(config.admin_address.map(Listener::bind)).await.transpose()?;
    info!(listener = "ping-udp", address = %udp.local_addr()?, "listening");

    let (stop, meter, text) = (CancellationToken::new(), metrics.meter(), Bytes::from(config.response));
    let answer = move |request: Request<_>| future::ready(ping::answer(request.uri().path(), &text));
    let http = http.announce("ping-http").serve(None, answer, stop.clone());
    let admin = OptionFuture::from(admin.map(|listener| {
        let admin = Admin::new(metrics.clone());
        listener.announce("admin").serve(
            None,
            move |request| future::ready(admin.answer(&request, false)),
            stop.clone(),
        )
    }));
    let signalled = async {
        signals.next().await;
        stop.cancel();
        sleep(DRAIN_LIMIT).await;
    };
    tokio::select! {
        _ = futures::future::join(http, admin) => Ok(()),
        () = signalled => Ok(()),
        error = ping::echo(udp, config.port_rate, config.address_rate, &meter) => Err(error).context("the UDP socket has failed"),
    }
}
