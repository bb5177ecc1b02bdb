//! Refusing a flag that the chosen mode would ignore.
//!
//! Only the command line counts. Variables and settings files are often shared by processes in different modes.

use anyhow::bail;
use clap::{ArgMatches, parser::ValueSource};

/// The flags on the command line, each with its heading in the help.
pub struct GivenFlags(Vec<(String, Option<String>)>);

impl GivenFlags {
    pub fn new(command: &clap::Command, matches: &ArgMatches) -> Self {
        let typed = command
            .get_arguments()
            .filter(|arg| matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine));
        Self(
            typed
                .filter_map(|arg| Some((arg.get_long()?.into(), arg.get_help_heading().map(Into::into))))
                .collect(),
        )
    }

    pub fn flags(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(flag, heading)| (flag.as_str(), heading.as_deref()))
    }

    /// Fails if one of `flags` was given. `when` ends the sentence "--flag has no effect ...".
    pub fn refuse(&self, flags: &[&str], when: &str) -> anyhow::Result<()> {
        match self.flags().find(|(flag, _)| flags.contains(flag)) {
            Some((flag, _)) => bail!("--{flag} has no effect {when}"),
            None => Ok(()),
        }
    }
}
