//! The terminal: results go to standard output and progress to standard error. Either may be closed.

use std::{fmt::Display, io::Write};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub fn print(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Someone else's text as one short line that cannot steer a terminal.
pub fn one_line(text: &str) -> String {
    text.chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Ctrl-C and SIGTERM. None is missed from when this is made.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// Waits for Ctrl-C or SIGTERM.
pub async fn interrupted() -> Result<()> {
    Interrupts::listen()?.next().await;
    Ok(())
}
