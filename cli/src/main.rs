//! The `leveret` command.

// These macros panic when their stream is closed.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod commands;
mod signals;
mod stderr;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use crate::commands::Command;

const AFTER_HELP: &str = "\
Examples:
  leveret broker             Start a broker to try things on
  leveret decode client.bin  Show the frames of a recorded connection

Exit status:
  0  All done, and nothing lost
  1  Failed; the cause is on stderr
  2  Bad usage";

#[derive(Debug, Parser)]
#[command(version, about, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            stderr::print(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start the async runtime")?;
    let result = runtime.block_on(command.run());
    // Dropping the runtime would wait for blocking work, such as a read of an idle stdin.
    runtime.shutdown_background();
    result
}
