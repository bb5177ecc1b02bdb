//! `usher dev`: three regions on one machine, with no cluster.

use std::{env, ffi::OsString, path::PathBuf};

use usher_api::Gates;

use crate::{
    dev::{
        self, Config, Game, LinkState, Name,
        control::{self, LinkCommand},
        directory,
        manifests::Source,
        standalone,
    },
    runtime,
    telemetry::LogArgs,
    terminal::print,
};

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
    game: GameArgs,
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
    Store(StoreArgs),
    /// Run a cluster's game Pods as processes on this machine, for tests.
    #[command(hide = true)]
    Node(NodeArgs),
}

#[derive(clap::Args)]
struct Target {
    /// The region
    #[arg(ignore_case = true)]
    region: Name,
}

#[derive(clap::Args)]
#[group(skip)]
struct GameArgs {
    /// Agones' feature gates, such as 'PlayerTracking=true'
    #[arg(long, env = "FEATURE_GATES", value_name = "GATES", default_value = "", hide_default_value = true)]
    feature_gates: Gates,

    /// Your game server, in place of the example. It gets its port in PORT, and for $(PORT) in its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl From<GameArgs> for Game {
    fn from(GameArgs { feature_gates, command }: GameArgs) -> Self {
        Self { feature_gates, command }
    }
}

#[derive(clap::Args)]
struct StoreArgs {
    /// Where to write a kubeconfig for the store, once it is listening.
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
}

#[derive(clap::Args)]
#[group(skip)]
struct NodeArgs {
    /// The cluster whose game Pods to run
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,

    /// Where each game's output goes
    #[arg(long, value_name = "DIR")]
    logs: PathBuf,

    /// The name of the Node to create
    #[arg(long, value_name = "NAME", default_value = "local")]
    node: String,

    #[command(flatten)]
    log: LogArgs,

    #[command(flatten)]
    game: GameArgs,
}

pub fn directory_from_environment() -> Option<PathBuf> {
    env::var_os(DIRECTORY_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub fn run(Args { action, file, port, dir, verbose, game }: Args) -> anyhow::Result<()> {
    let (Target { region }, state) = match action {
        None => return dev::run(&Config { sources: file, port, dir, verbose, game: game.into() }),
        Some(Action::Store(args)) => {
            return runtime::single_threaded(standalone::serve_store(&args.kubeconfig));
        }
        Some(Action::Node(args)) => {
            args.log.install();
            let options = Game::from(args.game).node_options(args.node, args.logs)?;
            return runtime::multi_threaded(standalone::run_node(&args.kubeconfig, options));
        }
        Some(Action::Cut(target)) => (target, LinkState::Cut),
        Some(Action::Silence(target)) => (target, LinkState::Silent),
        Some(Action::Heal(target)) => (target, LinkState::Healthy),
    };
    print(control::send(&directory::locate(dir.as_deref())?, LinkCommand { region, state })?)
}
