//! The commands, and the one place that wires roles together.
//!
//! Each command is a module with `Args` and a synchronous `run`, which picks its own runtime.

mod certs;
mod crds;
mod dev;
mod invocation;
mod output;
mod runtime;
mod serve;

use std::process::{ExitCode, Termination};

/// A multi-cluster allocation gateway and controllers for dedicated game servers on Kubernetes.
#[derive(clap::Parser)]
#[command(name = "usher", version, max_term_width = 110, args_override_self = true)]
enum Command {
    /// Run the gateway, the controllers and the API server extensions, or some of them.
    Serve(Box<serve::Args>),
    /// Run three regions on this machine, with no cluster.
    Dev(dev::Args),
    /// Make a CA, and server and client certificates from it.
    Certs(certs::Args),
    /// Print the CustomResourceDefinitions as YAML, for `kubectl apply -f -`.
    Crds(crds::Args),
}

/// Runs the command that the process's arguments and environment ask for.
pub fn main() -> ExitCode {
    // Fails only when a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    invocation::parse().and_then(run).unwrap_or_else(|error| output::fail(&error))
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(*args).map(Termination::report),
        Command::Dev(args) => dev::run(args).map(Termination::report),
        Command::Certs(args) => certs::run(args).map(Termination::report),
        Command::Crds(args) => crds::run(&args).map(Termination::report),
    }
}
