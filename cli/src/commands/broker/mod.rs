mod logins;
mod options;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Context, Result};

use self::options::Options;
use crate::{child, signals, stderr};

const USUAL_PORT: u16 = 5672;
const ANY_PORT: u16 = 0;

const EXAMPLES: &str = "\
Examples:
  leveret broker                       Listen on AMQP's usual port
  leveret broker --listen 127.0.0.1:0  Take any free port
  leveret broker -- npm test           Run tests, with AMQP_URL set to a broker of their own
  leveret broker --memory-limit 2GiB   Hold a larger backlog
  leveret broker --definitions prod.json --http 127.0.0.1:15672
                                       Start with production's topology, and serve the HTTP API";

/// Run an in-memory broker, for tests and first runs
///
/// Prints its URL when it is ready, then that of --http, and runs until SIGINT or SIGTERM. Unless --user is given,
/// clients log in as guest with password guest. It keeps nothing on disk, and is not for
/// production.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Run this with AMQP_URL set, then stop and exit with its status
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[command(flatten)]
    pub(super) options: Options,
}

pub(crate) async fn run(Args { command, options }: Args) -> Result<()> {
    match command.split_first() {
        Some((program, arguments)) => serve_command(&options, program, arguments).await,
        None => serve_until_stopped(&options).await,
    }
}

async fn serve_until_stopped(options: &Options) -> Result<()> {
    // Before the URL is out, since whoever reads it may send a signal at once.
    let stop = signals::stop_requested()?;
    let broker = options.start(USUAL_PORT).await?;

    stderr::print("This broker keeps nothing on disk and is not for production. Ctrl-C stops it.");
    // In one write, since a reader may close the pipe after the first line.
    let urls: String =
        [broker.url()].into_iter().chain(broker.http_url()).map(|url| url + "\n").collect();
    io::stdout().write_all(urls.as_bytes()).context("cannot write the URL to stdout")?;

    stop.await;
    broker.shutdown().await;
    Ok(())
}

async fn serve_command(
    options: &Options,
    program: &OsString,
    arguments: &[OsString],
) -> Result<()> {
    let broker = options.start(ANY_PORT).await?;
    let outcome = child::run(program, arguments, &options.logins.variables(&broker)?).await;
    broker.shutdown().await;
    outcome
}
