//! What commands print. `println!` panics when its reader has gone, as in `usher crds | head`.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Context;

/// Writes `text` and a line feed to standard output. A reader that has left is not an error.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Reports `error` with its causes on one line. Help and usage errors keep clap's form and exit code.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let _ = usage.print();
        return if usage.use_stderr() { ExitCode::from(2) } else { ExitCode::SUCCESS };
    }
    let _ = writeln!(io::stderr(), "error: {}", crate::telemetry::causes(error.as_ref()));
    ExitCode::FAILURE
}
