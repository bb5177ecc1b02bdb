//! `usher explain`: prints a gateway's dry run of a request.

use std::process::ExitCode;

use super::{allocate::Call, output::Format};
use crate::{
    terminal::{print, printable, table},
    wire::{
        json,
        pb::usher::{
            Cluster, Explanation, Health, LeftOut, SelectorCount, Step, matchmaking_client::MatchmakingClient,
        },
    },
};

pub const AFTER_HELP: &str = "\
It takes the flags of `usher allocate`, and allocates nothing.

Examples:
  usher explain --fleet arena --multi-cluster
  usher explain --fleet arena --player eu=20,us=95 --player eu=70,us=40 --max-latency 80
  usher explain -f request.json -o json";

pub fn run(call: &Call) -> anyhow::Result<ExitCode> {
    let mut client = call.connection.client(MatchmakingClient::with_origin)?;
    let rpc = async |request| client.explain(request).await;
    call.send(call.message()?, rpc, |reply| match call.output {
        Format::Json => print(String::from_utf8_lossy(&json::encode(reply.get_ref()))),
        Format::Text => print(describe(reply.get_ref())),
    })
}

fn describe(Explanation { summary, plan, left_out }: &Explanation) -> String {
    let mut paragraphs = vec![printable(summary)];
    paragraphs.extend((1..).zip(plan).map(|(place, step)| describe_step(place, step)));
    if !left_out.is_empty() {
        let row = |out: &LeftOut| {
            [format!("   {}", out.cluster.as_ref().map(name).unwrap_or_default()), out.reason.clone()]
        };
        paragraphs.push(format!("Left out:\n{}", table(left_out.iter().map(row))));
    }
    paragraphs.join("\n\n")
}

fn describe_step(place: usize, step: &Step) -> String {
    let cluster = step.cluster.clone().unwrap_or_default();
    let mut facts = vec![format!("namespace {}", step.namespace)];
    if cluster.weight > 0 {
        facts.push(format!("priority {}, weight {}", cluster.priority, cluster.weight));
    }
    facts.extend(step.worst_latency_ms.map(|latency| format!("worst latency {latency} ms")));
    let health = match cluster.health() {
        Health::Healthy => "healthy".to_owned(),
        Health::Drained => "drained".to_owned(),
        _ => format!("failing ({})", cluster.reason),
    };
    let mut lines = vec![printable(&format!("{place}. {}: {health}; {}", name(&cluster), facts.join(", ")))];
    if !step.note.is_empty() {
        lines.push(format!("   {}", printable(&step.note)));
    }
    if !step.selectors.is_empty() {
        lines.push(table((1..).zip(&step.selectors).flat_map(|(number, count)| clause_rows(number, count))));
    }
    lines.join("\n")
}

fn clause_rows(number: usize, count: &SelectorCount) -> Vec<[String; 3]> {
    let row =
        |heading: String, servers: String, what: &str| [heading, format!("{servers:>6}"), what.to_owned()];
    let mut rows =
        vec![row(format!("   selector {number}"), count.servers.to_string(), "servers in the namespace")];
    let clauses = count.clauses.iter();
    rows.extend(clauses.map(|clause| row(String::new(), format!("-{}", clause.ruled_out), &clause.clause)));
    rows.push(row(String::new(), format!("= {}", count.matching), "match"));
    rows
}

fn name(cluster: &Cluster) -> String {
    match cluster.region.as_str() {
        region if region.is_empty() || region == cluster.name => cluster.name.clone(),
        region => format!("{} in {region}", cluster.name),
    }
}
