//! From the process's arguments and environment to a checked command.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use clap::{CommandFactory, FromArgMatches};

use super::{Command, modes};
use crate::config::layers;

const GATEWAY: &str = "serve";
const SIDECAR: &str = "sdk-server";

pub fn parse() -> anyhow::Result<Command> {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    let mut usher = command().mut_subcommands(|command| layers::with_go_conventions(command, is_blank));

    if let Some(implied) = implied_command(&usher, arguments.get(1..).unwrap_or_default(), is_blank) {
        arguments.insert(arguments.len().min(1), implied.into());
        if implied == GATEWAY {
            usher =
                usher.mut_subcommand(GATEWAY, |serve| serve.mut_arg("roles", |a| a.default_value("gateway")));
        }
    }
    if arguments.len() < 2 {
        arguments = vec!["usher".into(), "--help".into()];
    }
    if let Some((command, path)) = settings_file(&usher, &arguments) {
        let name = command.get_name().to_owned();
        let layered = layers::with_file(command, &path)?;
        usher = usher.mut_subcommand(name, |_| layered);
    }
    let matches = usher.clone().try_get_matches_from(arguments)?;
    let command = Command::from_arg_matches(&matches)?;
    if let Some((name, matches)) = matches.subcommand()
        && let Some(definition) = usher.find_subcommand(name)
    {
        let given = modes::GivenFlags::new(definition, matches);
        match &command {
            Command::Serve(config) => modes::refuse_for_serve(config, &given)?,
            Command::SdkServer(config) => modes::refuse_for_sidecar(config, &given)?,
            Command::Status(args) => args.refuse_unused(&given)?,
            _ => {}
        }
    }
    Ok(command)
}

/// Every command and flag, with its variable. The completions and the manual's tables are made from it.
pub fn command() -> clap::Command {
    Command::command().mut_subcommands(|command| {
        if takes_file(&command) { layers::with_own_variables(command) } else { command }
    })
}

fn is_blank(variable: &OsStr) -> bool {
    env::var_os(variable).is_none_or(|value| value.is_empty())
}

fn has_flag(command: &clap::Command, flag: &str) -> bool {
    command.get_arguments().any(|arg| arg.get_long() == Some(flag))
}

fn takes_file(command: &clap::Command) -> bool {
    has_flag(command, layers::FILE_FLAG)
}

/// What to run when usher's image stands in for one of Agones', whose programs have no subcommands.
fn implied_command(
    usher: &clap::Command,
    arguments: &[OsString],
    is_blank: impl Fn(&OsStr) -> bool,
) -> Option<&'static str> {
    let is_set = |variable: &str| !is_blank(variable.as_ref());
    let first = arguments.first().map(|argument| argument.to_string_lossy());
    let is_explicit =
        |word: &str| !word.starts_with('-') || ["-h", "--help", "-V", "--version"].contains(&word);
    if first.as_deref().is_some_and(is_explicit) {
        return None;
    }
    let knows = |command, flag| usher.find_subcommand(command).is_some_and(|command| has_flag(command, flag));
    let has_sidecar_flag = arguments
        .iter()
        .filter_map(|argument| argument.to_str()?.strip_prefix("--")?.split('=').next())
        .any(|flag| knows(SIDECAR, flag) && !knows(GATEWAY, flag));
    if is_set("GAMESERVER_NAME") || has_sidecar_flag {
        Some(SIDECAR)
    } else {
        (first.is_some() || is_set("HTTP_PORT") || is_set("GRPC_PORT")).then_some(GATEWAY)
    }
}

/// The chosen command and its settings file, from a first pass that leaves mistakes to the second.
fn settings_file(usher: &clap::Command, arguments: &[OsString]) -> Option<(clap::Command, PathBuf)> {
    let command = usher.find_subcommand(arguments.get(1)?).filter(|command| takes_file(command))?;
    let matches = command.clone().ignore_errors(true).try_get_matches_from(arguments.get(1..)?).ok()?;
    let path = matches.try_get_one::<PathBuf>(layers::FILE_FLAG).ok()??;
    Some((command.clone(), path.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed() {
        Command::command().debug_assert();
    }

    #[test]
    fn without_a_command_the_surroundings_choose_one() {
        let flag = |name: &'static str| clap::Arg::new(name).long(name);
        let usher = clap::Command::new("usher")
            .subcommand(clap::Command::new(GATEWAY).arg(flag("grpc-port")))
            .subcommand(clap::Command::new(SIDECAR).args([flag("grpc-port"), flag("local")]));
        for (arguments, variable, expected) in [
            ("", "", None),
            ("", "GRPC_PORT", Some(GATEWAY)),
            ("", "GAMESERVER_NAME", Some(SIDECAR)),
            ("--grpc-port=1", "", Some(GATEWAY)),
            ("--grpc-port=1", "GAMESERVER_NAME", Some(SIDECAR)),
            ("--grpc-port 1 --local", "", Some(SIDECAR)),
            ("--help", "GAMESERVER_NAME", None),
            ("crds", "HTTP_PORT", None),
        ] {
            let words: Vec<OsString> = arguments.split_whitespace().map(Into::into).collect();
            let implied = implied_command(&usher, &words, |name| name != variable);
            assert_eq!(implied, expected, "{variable} usher {arguments}");
        }
    }
}
