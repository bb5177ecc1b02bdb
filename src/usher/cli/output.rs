//! Output formats, and how a failed command ends.

use std::{
    io::{self, Write},
    process::ExitCode,
};

/// Reports `error` with its causes on one line. Help and usage errors keep clap's form and exit code.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let _ = usage.print();
        return if usage.use_stderr() { ExitCode::from(2) } else { ExitCode::SUCCESS };
    }
    let _ = writeln!(io::stderr(), "error: {}", crate::telemetry::causes(error.as_ref()));
    ExitCode::FAILURE
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}
