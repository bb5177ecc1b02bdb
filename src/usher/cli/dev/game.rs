//! The program that stands in for every game server's container.

use std::{env, ffi::OsString, path::PathBuf};

use anyhow::Context;
use usher_api::Gates;

use crate::embedded::processes;

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Game {
    /// Agones' feature gates, such as 'PlayerTracking=true'
    #[arg(long, env = "FEATURE_GATES", value_name = "GATES", default_value = "", hide_default_value = true)]
    pub feature_gates: Gates,

    /// Your game server, in place of the example. It gets its port in PORT, and for $(PORT) in its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Game {
    pub fn is_example(&self) -> bool {
        self.command.is_empty()
    }

    /// How a node of this name runs the game.
    pub fn on(&self, node: String, logs: PathBuf) -> anyhow::Result<processes::Options> {
        let command = if self.is_example() {
            let usher = env::current_exe().context("cannot find usher's own program")?;
            // The flag overrides a template's LOG_LEVEL, which is meant for another program.
            vec![usher.into(), "example-game".into(), "--log-level=info".into()]
        } else {
            self.command.clone()
        };
        Ok(processes::Options { node, command, logs, gates: self.feature_gates })
    }
}
