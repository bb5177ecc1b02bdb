//! `usher dev`: several regions on one machine, with no cluster.

mod store;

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
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::Store(args) => store::run(&args),
    }
}
