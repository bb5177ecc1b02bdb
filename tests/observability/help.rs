//! `--help` and completions, for every command that there is.

use std::process::Command;

use clap::error::ErrorKind;
use rig::{Context, Result, ensure, run};

use crate::support::usher;

/// The words that lead to `command`, and to each command under it that is not hidden.
fn paths(command: &clap::Command, path: &[String]) -> Vec<Vec<String>> {
    let under = command.get_subcommands().filter(|each| !each.is_hide_set());
    let under = under.flat_map(|each| paths(each, &[path, &[each.get_name().to_owned()]].concat()));
    [path.to_vec()].into_iter().chain(under).collect()
}

/// Each call of usher in some shell lines.
fn calls(examples: &str) -> Result<Vec<Vec<String>>> {
    let mut calls = Vec::new();
    for line in examples.replace("\\\n", "").lines().filter(|line| line.contains("usher ")) {
        let words = shlex::split(line).with_context(|| format!("a shell cannot read {line:?}"))?;
        let commands = words.split(|word| ["|", ">", ">>", "<", "&&", "&"].contains(&word.as_str()));
        calls.extend(
            commands.filter(|words| words.first().is_some_and(|first| first == "usher")).map(Vec::from),
        );
    }
    Ok(calls)
}

async fn check_examples(path: &[String]) -> Result {
    let arguments: Vec<_> = path.iter().map(String::as_str).chain(["--help"]).collect();
    let help = usher(&arguments).await?.success()?;
    let (_, examples) = help.rsplit_once("\nExamples:\n").context("its after_help has no `Examples:`")?;
    ensure!(
        examples.lines().all(|line| line.is_empty() || line.starts_with(' ')),
        "the examples are not last"
    );
    let calls = calls(examples)?;
    ensure!(calls.iter().any(|call| call[1..].starts_with(path)), "no example runs it");
    for call in calls {
        if let Err(error) = usher::cli::command().try_get_matches_from(&call) {
            ensure!(error.kind() == ErrorKind::DisplayHelp, "{call:?}: {error}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn every_commands_help_ends_with_examples_that_it_accepts() {
    let (paths, mut faults) = (paths(&usher::cli::command(), &[]), Vec::new());
    assert!(paths.contains(&vec!["dev".into(), "cut".into()]));
    for path in paths {
        faults.extend(
            check_examples(&path).await.err().map(|fault| format!("usher {}: {fault:#}", path.join(" "))),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn bash_completes_commands_flags_and_values() -> Result {
    let script = usher(&["completions", "bash"]).await?.success()?;
    for (typed, expected) in [
        ("sta", "status"),
        ("serve --otlp", "--otlp-endpoint"),
        ("status -o j", "json"),
        ("dev cut a", "asia"),
    ] {
        let press_tab = format!(
            r#"COMP_WORDS=(usher {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _usher usher "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let offered = run(&mut Command::new("bash"), &format!("{script}\n{press_tab}\n")).await?.success()?;
        assert_eq!(offered.trim(), expected, "usher {typed}");
    }
    for shell in ["zsh", "fish", "PowerShell", "elvish"] {
        assert!(usher(&["completions", shell]).await?.success()?.contains("otlp-endpoint"), "{shell}");
    }
    Ok(())
}
