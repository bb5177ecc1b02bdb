//! `usher dev`: three regions on one machine, with no cluster.
//!
//! Each region is what `usher serve` runs, on an embedded store and a node that runs Pods as processes, behind a
//! link that can be broken. Regions reach each other only through those links, over mTLS.

mod banner;
pub(super) mod control;
mod directory;
mod feed;
mod game;
mod link;
pub(super) mod manifests;
mod node;
mod panel;
mod ports;
mod region;
mod session;
mod store;
mod topology;
mod traffic;

use std::{env, fs, path::PathBuf};

use self::{control::Order, game::Game, link::Condition, manifests::Source, topology::Name};
use super::output::print;

const DIRECTORY_VARIABLE: &str = "USHER_DEV_DIR";

const EXAMPLES: &str = "\
Examples:
  usher dev
  usher dev -f k8s/ -- ./my-server --port '$(PORT)'
  usher dev cut us";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    args_conflicts_with_subcommands = true,
    subcommand_value_name = "ACTION",
    subcommand_help_heading = "Actions"
)]
#[group(skip)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// Load these manifests in place of the example Fleets: a file or a directory, for one region or all
    #[arg(short, long, value_name = "[REGION=]PATH", num_args = 1.., value_parser = Source::parse)]
    file: Vec<Source>,

    /// The first of the three gateways' ports; 0 for any [default: 8443, or any if that is taken]
    #[arg(long, value_parser = clap::value_parser!(u16).range(..=65533))]
    port: Option<u16>,

    /// Where certificates, kubeconfigs and game logs are kept while it runs [default: a temporary directory]
    #[arg(long, env = DIRECTORY_VARIABLE, value_name = "DIR", global = true)]
    dir: Option<PathBuf>,

    /// Show everything that the regions log
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    game: Game,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a region of the running `usher dev` close every connection.
    #[command(after_help = "Examples:\n  usher dev cut us")]
    Cut(Target),
    /// Make a region accept connections and answer nothing.
    #[command(after_help = "Examples:\n  usher dev silence us")]
    Silence(Target),
    /// End a region's fault.
    #[command(after_help = "Examples:\n  usher dev heal us")]
    Heal(Target),
    /// Serve one empty embedded store on loopback, for tests.
    #[command(hide = true)]
    Store(store::Args),
    /// Run a cluster's game Pods as processes on this machine, for tests.
    #[command(hide = true)]
    Node(node::Args),
}

#[derive(clap::Args)]
struct Target {
    /// The region
    #[arg(ignore_case = true)]
    region: Name,
}

/// The address of the front door's status page, if `usher dev` is running.
pub fn status_page() -> Option<String> {
    let chosen = env::var_os(DIRECTORY_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
    let directory = directory::locate(chosen.as_deref()).ok().filter(|path| control::is_listening(path))?;
    fs::read_to_string(directory.join(Name::FRONT_DOOR.as_str()).join(region::STATUS_PAGE)).ok()
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let (Target { region }, condition) = match args.action.take() {
        None => return session::run(&args),
        Some(Action::Store(args)) => return store::run(&args),
        Some(Action::Node(args)) => return node::run(args),
        Some(Action::Cut(target)) => (target, Condition::Cut),
        Some(Action::Silence(target)) => (target, Condition::Silent),
        Some(Action::Heal(target)) => (target, Condition::Healthy),
    };
    print(control::send(&directory::locate(args.dir.as_deref())?, Order { region, condition })?)
}
