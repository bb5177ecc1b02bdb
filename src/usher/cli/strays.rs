//! `usher strays`: finds the servers that a stock Agones cluster allocated for attempts that a gateway gave up.
//!
//! Agones cannot take an allocation back, so the gateway labels each attempt and records the ones whose outcome
//! it never learnt. This command joins the two. It changes nothing: only the operator can tell that a server is
//! really empty.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Context;
use k8s_openapi::api::core::v1::Event;
use serde::Serialize;
use usher_api::{GameServer, State, keys, syntax};
use usher_kube::Collection;

use super::{
    output::{Format, print, table},
    runtime,
};
use crate::{
    connect,
    routing::{ATTEMPT_LABEL, SUSPECTED_STRAY},
};

/// Keeps a label selector well inside the limits that proxies put on a URL.
const ATTEMPTS_PER_LIST: usize = 100;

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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stray {
    namespace: String,
    name: String,
    last_allocated: String,
    attempt: String,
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
            let headings = ["NAMESPACE", "NAME", "LAST ALLOCATED", "ATTEMPT"].map(String::from);
            let rows = strays.into_iter().map(|s| [s.namespace, s.name, s.last_allocated, s.attempt]);
            print(table(&[headings].into_iter().chain(rows).collect::<Vec<_>>()))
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

fn attempt_in(message: &str) -> Option<&str> {
    let rest = message.split_once(ATTEMPT_LABEL)?.1.strip_prefix('=')?;
    rest.split(|c: char| !c.is_ascii_hexdigit()).next().filter(|id| !id.is_empty())
}

async fn given_up(kubeconfig: Option<&Path>) -> anyhow::Result<Vec<String>> {
    let warnings = Collection::of::<Event>().with_fields(&format!("reason={SUSPECTED_STRAY}"));
    let cluster = connect::cluster(kubeconfig, None).await?;
    let events: Vec<Event> = cluster.list(&warnings).await.context("cannot list the gateway's Events")?;
    Ok(events.iter().filter_map(|event| attempt_in(event.message.as_deref()?)).map(String::from).collect())
}

async fn allocated_for(attempts: &[String], kubeconfig: &Path) -> anyhow::Result<Vec<Stray>> {
    let cluster = connect::cluster(Some(kubeconfig), None).await?;
    let mut strays = Vec::new();
    for batch in attempts.chunks(ATTEMPTS_PER_LIST) {
        let labelled =
            Collection::of::<GameServer>().labelled(&format!("{ATTEMPT_LABEL} in ({})", batch.join(",")));
        let servers: Vec<GameServer> =
            cluster.list(&labelled).await.context("cannot list the remote cluster's GameServers")?;
        let is_held = |server: &&GameServer| {
            server.status.state == State::Allocated && server.metadata.deletion_timestamp.is_none()
        };
        strays.extend(servers.iter().filter(is_held).map(|server| Stray {
            namespace: server.metadata.namespace.clone().unwrap_or_default(),
            name: server.metadata.name.clone().unwrap_or_default(),
            last_allocated: server.annotation(keys::LAST_ALLOCATED).unwrap_or_default().to_owned(),
            attempt: server.label(ATTEMPT_LABEL).unwrap_or_default().to_owned(),
        }));
    }
    strays.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(strays)
}
