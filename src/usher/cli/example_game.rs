//! `usher example-game`: a small UDP game server.

use std::net::IpAddr;

use crate::{
    dev::example_game::play,
    runtime::{Signals, single_threaded},
    telemetry::LogArgs,
};

#[derive(clap::Args)]
#[command(
    after_help = "Datagrams: MATCH (what the game knows of its match), READY (back to the pool), EXIT (end \
    the match), UNHEALTHY (stop the health pings), CRASH. Any other is echoed after \"ACK: \".\n\n\
    Examples:\n  usher example-game --port 7654"
)]
pub struct Args {
    /// The UDP port that players use
    #[arg(long, env = "PORT", default_value_t = 7654)]
    port: u16,
    /// The address that players use
    #[arg(long, env = "GAME_ADDRESS", value_name = "IP", default_value = "0.0.0.0")]
    address: IpAddr,
    /// The sidecar's gRPC port
    #[arg(long, env = "AGONES_SDK_GRPC_PORT", value_name = "PORT", default_value_t = 9357)]
    sdk_port: u16,
    #[command(flatten)]
    log: LogArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    args.log.install();
    single_threaded(async {
        let mut signals = Signals::listen()?;
        tokio::select! {
            outcome = play(args.address, args.port, args.sdk_port) => outcome,
            () = signals.next() => Ok(()),
        }
    })
}
