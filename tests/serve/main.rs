//! The `usher` process from outside: its settings, probes, telemetry and shutdown, and `usher certs`.

mod certs;
mod lifecycle;
mod settings;

use std::process::Command;

use rig::{Output, Result};

const USHER: &str = env!("CARGO_BIN_EXE_usher");

/// Runs `usher` to its end, with only these variables.
async fn usher(args: &[&str], variables: &[(&str, &str)]) -> Result<Output> {
    rig::run(Command::new(USHER).args(args).env_clear().envs(variables.iter().copied()), "").await
}
