use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  source <(leveret completions bash)
  leveret completions zsh > ~/.zfunc/_leveret
  leveret completions fish > ~/.config/fish/completions/leveret.fish";

/// Print a script that completes commands and flags in a shell
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

pub(crate) fn run(Args { shell }: Args) -> Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "leveret", &mut script);
    io::stdout().write_all(&script).context("cannot write to stdout")
}
