//! `usher join`: lets one cluster's gateways allocate in another.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{anyhow, ensure};
use clap::value_parser;
use usher_api::{parse_duration, syntax};

use crate::{
    config::read_text,
    ops::join::{self, Config, Mode, Options, Side, Verification},
    routing::EndpointAddress,
    runtime,
    tls::Trust,
};

/// Leaves room for the prefix in a certificate's common name, which holds 64 characters.
const LONGEST_NAME: usize = 56;

const EXAMPLES: &str = "Examples:
  usher join --from eu --to us --both-ways
  usher join --from eu --to us --endpoint us.example.com --priority 1 --weight 50
  usher join --from eu --to us --out-dir clusters/
  usher join --from eu --to us --renew";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The kubeconfig context of the cluster that forwards
    #[arg(long, value_name = "CONTEXT")]
    from: String,

    /// The context of the cluster that it forwards to
    #[arg(long, value_name = "CONTEXT")]
    to: String,

    /// Also let the second cluster forward to the first
    #[arg(long, conflicts_with_all = ["front_door", "server_ca"])]
    both_ways: bool,

    /// The file that has both contexts [default: KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// What policies and certificates call the first cluster [default: its context]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    from_name: Option<String>,

    /// What they call the second [default: its context]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    to_name: Option<String>,

    /// The namespace that matchmakers name in the first cluster, where the policy goes
    #[arg(short, long, value_name = "NAME", default_value = "default", value_parser = parse_namespace)]
    namespace: String,

    /// The namespace of the game servers in the second [default: as it is, or else --namespace]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    to_namespace: Option<String>,

    /// Where both clusters' gateways are installed [default: where the Service agones-allocator is]
    #[arg(long, value_name = "NAME", value_parser = parse_namespace)]
    gateway_namespace: Option<String>,

    /// The second cluster's gateway [default: as it is, or else its Service's load balancer]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    endpoint: Vec<EndpointAddress>,

    /// With --both-ways, the same for the first cluster
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', requires = "both_ways")]
    from_endpoint: Vec<EndpointAddress>,

    /// The CA of the second cluster's gateway [default: the one in its Secrets, or else the system's roots]
    #[arg(long, value_name = "FILE")]
    server_ca: Option<PathBuf>,

    /// The policy's priority; lower is tried first [default: as it is, or else 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(0..))]
    priority: Option<i32>,

    /// Its share within that priority [default: as it is, or else 100]
    #[arg(long, value_name = "N")]
    weight: Option<u32>,

    /// The first cluster has no game servers, so write no policy that leads to it
    #[arg(long)]
    front_door: bool,

    /// Replace the client certificate, with no failed call
    #[arg(long)]
    renew: bool,

    /// How long a new client certificate lasts
    #[arg(long, value_name = "N", default_value_t = 365, value_parser = value_parser!(u32).range(1..=3650))]
    days: u32,

    /// How long the gateway may take to accept a new certificate. Kubelets take a minute or so to mount it
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = parse_duration)]
    wait: Duration,

    /// Do not call the gateway, as when it cannot be reached from here. A renewal then waits all of --wait
    #[arg(long)]
    no_verify: bool,

    /// Change nothing, and print the manifests, private key included
    #[arg(long)]
    print: bool,

    /// Change nothing, and write the manifests into a folder for each cluster
    #[arg(long, value_name = "DIR", conflicts_with = "print")]
    out_dir: Option<PathBuf>,
}

fn parse_namespace(text: &str) -> Result<String, String> {
    syntax::dns_label(text.trim()).map(|()| text.trim().to_owned())
}

fn parse_name(text: &str) -> Result<String, String> {
    let name = parse_namespace(&text.to_ascii_lowercase())?;
    if name.len() > LONGEST_NAME {
        Err(format!("must be no more than {LONGEST_NAME} characters"))
    } else {
        Ok(name)
    }
}

/// A context such as `gke_acme_europe-west1_games`, as the name of an object.
fn name_from(context: &str) -> Result<String, String> {
    let words = context.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    parse_name(&words.collect::<Vec<_>>().join("-"))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mode = if args.print || args.out_dir.is_some() {
        Mode::Export(args.out_dir.clone())
    } else {
        Mode::Apply(Verification { wait: args.wait, verifies: !args.no_verify })
    };
    runtime::single_threaded(join::run(Config {
        kubeconfig: args.kubeconfig.clone(),
        from: side(&args.from, args.from_name.as_deref(), "--from-name")?,
        to: side(&args.to, args.to_name.as_deref(), "--to-name")?,
        options: options(args)?,
        reverse: args.both_ways.then(|| args.from_endpoint.clone()),
        mode,
    }))
}

fn side(context: &str, name: Option<&str>, flag: &str) -> anyhow::Result<Side> {
    let name = name.map_or_else(|| name_from(context), |name| Ok(name.to_owned()));
    let name =
        name.map_err(|rule| anyhow!("the context {context:?} makes no name, which {rule}; pass {flag}"))?;
    Ok(Side { context: context.to_owned(), name })
}

fn options(args: &Args) -> anyhow::Result<Options> {
    let read_ca = |path: &Path| {
        let pem = read_text(path)?;
        Trust::default().add_pem(pem.as_bytes()).map_err(|error| error.in_file(path))?;
        ensure!(
            !pem.contains("PRIVATE KEY"),
            "{} holds a private key; pass only the CA's certificate",
            path.display()
        );
        Ok(pem.into_bytes())
    };
    Ok(Options {
        namespace: args.namespace.clone(),
        to_namespace: args.to_namespace.clone(),
        gateway_namespace: args.gateway_namespace.clone(),
        endpoints: args.endpoint.clone(),
        endpoint_flag: "--endpoint",
        server_ca: args.server_ca.as_deref().map(read_ca).transpose()?,
        priority: args.priority,
        weight: args.weight,
        has_servers: !args.front_door,
        renew: args.renew,
        lifetime: Duration::from_hours(24) * args.days,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contexts_become_names() {
        for (context, name) in [
            ("EU", Some("eu")),
            ("gke_acme_europe-west1_games", Some("gke-acme-europe-west1-games")),
            ("arn:aws:eks:us-east-1:1234:cluster/games", Some("arn-aws-eks-us-east-1-1234-cluster-games")),
            ("admin@eu.", Some("admin-eu")),
            ("__", None),
            (&"x".repeat(57), None),
        ] {
            assert_eq!(name_from(context).ok().as_deref(), name, "{context}");
        }
    }
}
