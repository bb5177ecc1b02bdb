//! The program that stands in for every game server's container.

use std::{env, ffi::OsString, path::PathBuf};

use anyhow::Context;
use usher_api::Gates;

use super::node;

#[derive(Clone)]
pub struct Game {
    pub feature_gates: Gates,
    /// Empty for the example game.
    pub command: Vec<OsString>,
}

impl Game {
    pub fn is_example(&self) -> bool {
        self.command.is_empty()
    }

    /// How a node of this name runs the game.
    pub fn node_options(&self, node: String, logs: PathBuf) -> anyhow::Result<node::Options> {
        let command = if self.is_example() {
            let usher = env::current_exe().context("cannot find usher's own program")?;
            // The flag overrides a template's LOG_LEVEL, which is meant for another program.
            vec![usher.into(), "example-game".into(), "--log-level=info".into()]
        } else {
            self.command.clone()
        };
        Ok(node::Options { node, command, logs, gates: self.feature_gates })
    }
}
