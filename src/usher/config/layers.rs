//! Flags over the environment over a settings file.
//!
//! clap already prefers a flag to its variable and the variable to the default, so a settings file only has to
//! replace defaults. Every layer therefore passes through the same parser.

use std::{collections::HashSet, error::Error as _, ffi::OsStr, path::Path};

use anyhow::anyhow;
use clap::{Arg, ArgAction, Command};
use serde_json::{Map, Value};
use usher_api::parse_bool;

use super::{read_text, yaml_documents};

/// The flag that names the settings file, on the commands that take one.
pub const FILE_FLAG: &str = "config";

/// The settings that no flag, variable or file has changed. Each must have a default.
pub fn flag_defaults<T: clap::Args>() -> T {
    let command = T::augment_args(Command::new("").no_binary_name(true)).mut_args(|arg| arg.env(None));
    T::from_arg_matches(&command.get_matches_from([""; 0])).expect("every flag has a default")
}

/// Gives each flag that has no variable of Agones' the variable `USHER_<FLAG>`.
pub fn with_own_variables(command: Command) -> Command {
    command.mut_args(|arg| match (arg.get_env(), arg.get_long()) {
        (None, Some(flag)) => {
            let variable = format!("USHER_{}", flag.to_ascii_uppercase().replace('-', "_"));
            arg.env(variable)
        }
        _ => arg,
    })
}

/// Reads flags as Agones' programs do: an empty variable is unset, a switch that has a variable also takes
/// `=true` or `=false`, and a negative number is a value.
pub fn with_go_conventions(command: Command, is_blank: impl Fn(&OsStr) -> bool) -> Command {
    command.mut_args(|mut arg| {
        let Some(blank) = arg.get_env().map(&is_blank) else { return arg };
        if matches!(arg.get_action(), ArgAction::SetTrue) {
            arg = arg
                .action(ArgAction::Set)
                .value_parser(parse_bool)
                .value_name("BOOL")
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .default_value("false")
                .required(false);
        } else if arg.get_action().takes_values() {
            arg = arg.allow_negative_numbers(true);
        }
        if blank { arg.env(None) } else { arg }
    })
}

/// Makes the settings in a YAML file the defaults of `command`. Its keys are flag names.
pub fn with_file(command: Command, path: &Path) -> anyhow::Result<Command> {
    with_settings(command, &read_text(path)?).map_err(|problem| anyhow!("{}: {problem}", path.display()))
}

fn with_settings(mut command: Command, text: &str) -> Result<Command, String> {
    let mut documents = yaml_documents(text).map_err(|error| error.to_string())?;
    let settings = match (documents.pop(), documents.is_empty()) {
        (None, _) => Map::new(),
        (Some(Value::Object(settings)), true) => settings,
        _ => return Err("expected one YAML document of `flag-name: value` lines".to_owned()),
    };
    let mut seen = HashSet::new();
    for (key, value) in settings {
        let arg = find_flag(&command, &key)?;
        let id = arg.get_id().clone();
        if !seen.insert(id.clone()) {
            return Err(format!("{key:?} is set twice"));
        }
        let values = flag_values(arg, value).map_err(|problem| format!("{key}: {problem}"))?;
        if !values.is_empty() {
            command = command.mut_arg(id, |arg| arg.default_values(values).required(false));
        }
    }
    Ok(command)
}

/// `tls-dir`, `tls_dir`, `tlsDir` and `--tls-dir` can only mean one thing, so all are taken.
fn find_flag<'a>(command: &'a Command, key: &str) -> Result<&'a Arg, String> {
    let fold = |name: &str| name.trim().replace(['-', '_'], "").to_lowercase();
    let folded = fold(key);
    let nearest = command
        .get_arguments()
        .filter_map(|arg| Some((arg, arg.get_long().filter(|flag| *flag != FILE_FLAG)?)))
        .min_by_key(|(_, flag)| strsim::damerau_levenshtein(&fold(flag), &folded));
    match nearest {
        Some((arg, flag)) if fold(flag) == folded => Ok(arg),
        Some((_, flag)) => Err(format!("unknown setting {key:?}; the nearest is {flag:?}")),
        None => Err(format!("unknown setting {key:?}")),
    }
}

/// The value as it would be typed after the flag, checked now so that an error can name the file.
fn flag_values(arg: &Arg, value: Value) -> Result<Vec<String>, String> {
    let text = |value: Value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let values = match value {
        Value::Null => vec![],
        Value::Array(items) if matches!(arg.get_action(), ArgAction::Append) => {
            items.into_iter().map(text).collect()
        }
        Value::Array(_) => return Err("expected one value, not a list".to_owned()),
        // A mapping is either feature gates or a flag that takes JSON.
        Value::Object(gates) if gates.values().all(Value::is_boolean) && !gates.is_empty() => {
            vec![gates.iter().map(|(name, on)| format!("{name}={on}")).collect::<Vec<_>>().join("&")]
        }
        other => vec![text(other)],
    };
    let values: Vec<String> = match arg.get_value_delimiter() {
        Some(comma) => values.iter().flat_map(|v| v.split(comma)).map(|v| v.trim().to_owned()).collect(),
        None => values,
    };
    values.iter().try_for_each(|value| check(arg, value))?;
    Ok(values)
}

fn check(arg: &Arg, value: &str) -> Result<(), String> {
    let lone =
        Arg::new("value").value_parser(arg.get_value_parser().clone()).ignore_case(arg.is_ignore_case_set());
    let Err(error) = Command::new("").arg(lone).try_get_matches_from(["", "--", value]) else {
        return Ok(());
    };
    let choices: Vec<_> =
        arg.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
    Err(match error.source() {
        Some(cause) => format!("invalid value {value:?}: {cause}"),
        None if choices.is_empty() => format!("invalid value {value:?}"),
        None => format!("invalid value {value:?}: expected one of {}", choices.join(", ")),
    })
}

#[cfg(test)]
mod tests;
