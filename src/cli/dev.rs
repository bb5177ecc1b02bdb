//! `usher dev`: several regions on one machine, with no cluster.

mod game;
mod node;
mod store;

use self::game::Game;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve one empty embedded store on loopback, for tests.
    #[command(hide = true)]
    Store(store::Args),
    /// Run a cluster's game Pods as processes on this machine, for tests.
    #[command(hide = true)]
    Node(node::Args),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::Store(args) => store::run(&args),
        Command::Node(args) => node::run(args),
    }
}
