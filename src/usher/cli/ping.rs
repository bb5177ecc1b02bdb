//! `usher ping`: the latency service, with the flags and variables of Agones' own.

use std::net::SocketAddr;

use crate::{
    net::parse_address,
    ping::Rate,
    runtime::single_threaded,
    serve::ping::{self, Config},
    telemetry::LogArgs,
};

const EXAMPLES: &str = "\
Examples:
  usher ping
  usher ping --listen :5000 --http-response eu-west --udp-rate-limit 50";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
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

pub fn run(args: Args) -> anyhow::Result<()> {
    args.log.install();
    single_threaded(ping::run(Config {
        address: args.listen,
        admin_address: args.admin_listen,
        response: args.http_response,
        port_rate: args.udp_rate_limit,
        address_rate: args.udp_address_rate_limit.unwrap_or(args.udp_rate_limit.for_an_address()),
    }))
}
