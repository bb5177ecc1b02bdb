//! `usher ping`: the latency service's listeners, with the flags and variables of Agones' own.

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
    net::{Listener, parse_address},
    ping::{self, Rate},
    runtime::Signals,
    telemetry::{LogArgs, Metrics},
};

const DRAIN_LIMIT: Duration = Duration::from_secs(10);

const EXAMPLES: &str = "\
Examples:
  usher ping
  usher ping --listen :5000 --http-response eu-west --udp-rate-limit 50";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Config {
    /// Where HTTP and UDP listen
    #[arg(long, env = "USHER_LISTEN", value_name = "ADDR", default_value = ":8080", value_parser = parse_address)]
    listen: SocketAddr,
    /// Where to serve /metrics, away from the public port [default: nowhere]
    #[arg(long, env = "USHER_ADMIN_LISTEN", value_name = "ADDR", value_parser = parse_address)]
    admin_listen: Option<SocketAddr>,
    /// The text of every HTTP reply
    #[arg(long, env = "HTTP_RESPONSE", value_name = "TEXT", default_value = "ok")]
    http_response: String,
    /// How many UDP datagrams a second to echo to one port of an IP address
    #[arg(long, env = "UDP_RATE_LIMIT", value_name = "RATE", default_value = "20")]
    udp_rate_limit: Rate,
    /// How many to all ports of an address together [default: 250 times that]
    #[arg(long, env = "USHER_UDP_ADDRESS_RATE_LIMIT", value_name = "RATE")]
    udp_address_rate_limit: Option<Rate>,
    #[command(flatten)]
    log: LogArgs,
}

pub async fn run(config: Config) -> anyhow::Result<()> {
    config.log.install();
    let mut signals = Signals::listen()?;
    let metrics = Metrics::new()?;
    let http = Listener::bind(config.listen).await?;
    // The HTTP listener has found out whether this host has IPv6.
    let address = SocketAddr::new(http.address().ip(), config.listen.port());
    let udp = UdpSocket::bind(address).await.with_context(|| format!("cannot listen on UDP {address}"))?;
    let admin = OptionFuture::from(config.admin_listen.map(Listener::bind)).await.transpose()?;
    info!(listener = "ping-udp", address = %udp.local_addr()?, "listening");

    let (stop, meter, text) = (CancellationToken::new(), metrics.meter(), Bytes::from(config.http_response));
    let answer = move |request: Request<_>| future::ready(ping::answer(request.uri().path(), &text));
    let http = http.announce("ping-http").serve(None, answer, stop.clone());
    let admin = OptionFuture::from(admin.map(|listener| {
        let admin = Admin::new(metrics.clone());
        let answer = move |request| admin.answer(&request, false);
        listener.announce("admin").serve(None, answer, stop.clone())
    }));
    let signalled = async {
        signals.next().await;
        stop.cancel();
        sleep(DRAIN_LIMIT).await;
    };
    let address_rate = config.udp_address_rate_limit.unwrap_or(config.udp_rate_limit.for_an_address());
    tokio::select! {
        _ = futures::future::join(http, admin) => Ok(()),
        () = signalled => Ok(()),
        error = ping::echo(udp, config.udp_rate_limit, address_rate, &meter) => Err(error).context("the UDP socket has failed"),
    }
}
