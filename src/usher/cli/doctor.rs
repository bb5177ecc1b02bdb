//! `usher doctor`: checks a cluster, and says how to fix what it finds.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use super::output::Format;
use crate::{connect, ops::doctor, runtime, terminal::print};

const EXAMPLES: &str = "Exit status: 0 if it found no problem, whatever it warns of, and 1 if it found one.

Examples:
  usher doctor
  usher doctor --context us --warn-days 60
  usher doctor --no-verify --output json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file that names the cluster [default: KUBECONFIG, then ~/.kube/config, then the Pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context in that file [default: the current one]
    #[arg(long, value_name = "CONTEXT")]
    context: Option<String>,

    /// Warn of certificates that expire within this many days
    #[arg(long, value_name = "N", default_value_t = 30)]
    warn_days: u16,

    /// Do not call the policies' endpoints, as when they cannot be reached from here
    #[arg(long)]
    no_verify: bool,

    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let report = runtime::single_threaded(async {
        let cluster = connect::cluster(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
        doctor::check(cluster, Duration::from_hours(24) * args.warn_days.into(), !args.no_verify).await
    })?;
    match args.output {
        Format::Json => print(serde_json::to_string(&report)?)?,
        Format::Text => print(&report)?,
    }
    Ok(if report.has_problems() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
