//! `usher completions`: a script that completes commands and flags in a shell.

use clap_complete::Shell;

use crate::terminal::print;

const EXAMPLES: &str = "\
Examples:
  usher completions bash > ~/.local/share/bash-completion/completions/usher
  usher completions zsh > ~/.zfunc/_usher
  usher completions fish > ~/.config/fish/completions/usher.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    // The generator panics if it cannot write, so it does not write to a pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::command(), "usher", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}
