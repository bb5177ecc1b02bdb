//! `usher strays`: lists the servers that a stock Agones cluster allocated for attempts that a gateway gave up.

use std::{collections::BTreeSet, path::PathBuf};

use usher_api::syntax;

use super::output::Format;
use crate::{
    ops::strays::{allocated_for, attempt_in, given_up},
    runtime,
    terminal::{print, titled},
};

const EXAMPLES: &str = "\
Examples:
  usher strays --kubeconfig front-door.yaml --remote-kubeconfig agones-us.yaml
  usher strays --attempt 3f9c0a7e5b1d4c2a8e6f0b97 --remote-kubeconfig agones-us.yaml -o json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The Agones cluster to search
    #[arg(long, value_name = "FILE")]
    remote_kubeconfig: PathBuf,

    /// The gateway's cluster, whose Events name the attempts [default, with no --attempt: KUBECONFIG, then
    /// ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// An attempt from a "suspected stray" line of the gateway's log, which outlasts its Event
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = parse_attempt)]
    attempt: Vec<String>,

    /// How to print the servers
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (attempts, strays) = runtime::single_threaded(async {
        let mut attempts: BTreeSet<_> = args.attempt.iter().cloned().collect();
        if attempts.is_empty() || args.kubeconfig.is_some() {
            attempts.extend(given_up(args.kubeconfig.as_deref()).await?);
        }
        let attempts = Vec::from_iter(attempts);
        Ok((attempts.len(), allocated_for(&attempts, &args.remote_kubeconfig).await?))
    })?;
    match args.output {
        Format::Json => print(serde_json::to_string(&strays)?),
        Format::Text if strays.is_empty() => {
            print(format_args!("No strays. Attempts looked for: {attempts}."))
        }
        Format::Text => {
            let rows = strays.into_iter().map(|s| [s.namespace, s.name, s.last_allocated, s.attempt]);
            print(titled(["NAMESPACE", "NAME", "LAST ALLOCATED", "ATTEMPT"], rows))
        }
    }
}

/// Takes the bare ID, or the whole label as an Event shows it.
fn parse_attempt(text: &str) -> Result<String, String> {
    let id = attempt_in(text).unwrap_or(text.trim()).to_ascii_lowercase();
    if id.is_empty() {
        return Err("it is empty".into());
    }
    syntax::label_value(&id).map(|()| id)
}
