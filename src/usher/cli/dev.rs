//! `usher dev`: three regions on one machine, with no cluster.

use std::path::PathBuf;

use crate::{
    dev::{
        self, Config, LinkState, Name,
        control::{self, LinkCommand},
        directory,
        standalone::{self, NodeConfig},
    },
    runtime,
    terminal::print,
};

const EXAMPLES: &str = "\
Examples:
  usher dev
  usher dev -f k8s/ -- ./my-server --port '$(PORT)'
  usher dev cut us";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
#[command(subcommand_value_name = "ACTION", subcommand_help_heading = "Actions")]
#[group(skip)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    #[command(flatten)]
    config: Config,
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
    Store {
        /// Where to write a kubeconfig for the store, once it is listening.
        #[arg(long, value_name = "FILE")]
        kubeconfig: PathBuf,
    },
    /// Run a cluster's game Pods as processes on this machine, for tests.
    #[command(hide = true)]
    Node(NodeConfig),
}

#[derive(clap::Args)]
struct Target {
    /// The region
    #[arg(ignore_case = true)]
    region: Name,
}

pub fn run(Args { action, config }: Args) -> anyhow::Result<()> {
    let (Target { region }, state) = match action {
        None => return dev::run(&config),
        Some(Action::Store { kubeconfig }) => {
            return runtime::single_threaded(standalone::serve_store(&kubeconfig));
        }
        Some(Action::Node(config)) => return runtime::on_threads(None, standalone::run_node(config)),
        Some(Action::Cut(target)) => (target, LinkState::Cut),
        Some(Action::Silence(target)) => (target, LinkState::Silent),
        Some(Action::Heal(target)) => (target, LinkState::Healthy),
    };
    print(control::send(&directory::locate(config.dir.as_deref())?, LinkCommand { region, state })?)
}
