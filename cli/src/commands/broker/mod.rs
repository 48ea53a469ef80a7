use std::io::{self, Write};
use std::net::SocketAddr;

use anyhow::{Context, Result};
use leveret_broker::Broker;

use crate::{args, signals, stderr};

const EXAMPLES: &str = "\
Examples:
  leveret broker                       Listen on AMQP's usual port
  leveret broker --listen 127.0.0.1:0  Take any free port
  leveret broker --memory-limit 2GiB   Hold a larger backlog";

/// Run an in-memory broker, for tests and first runs
///
/// Prints its URL when it is ready, and runs until SIGINT or SIGTERM. Clients log in as guest with
/// password guest. It keeps nothing on disk, and is not for production.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Where to listen; without HOST, on every IPv4 interface. Whoever can reach this address can log in
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5672", value_parser = args::socket_address)]
    listen: SocketAddr,

    /// Block publishers while messages take more memory than this
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = args::size(1..=usize::MAX))]
    memory_limit: usize,
}

pub(crate) async fn run(Args { listen, memory_limit }: Args) -> Result<()> {
    // Before the URL is out, since whoever reads it may send a signal at once.
    let stop = signals::stop_requested()?;
    let broker = Broker::builder()
        .listen(listen)
        .memory_limit(memory_limit as u64)
        .start()
        .await
        .with_context(|| {
        format!("cannot listen on {listen} (--listen sets another address)")
    })?;

    stderr::print("This broker keeps nothing on disk and is not for production. Ctrl-C stops it.");
    writeln!(io::stdout(), "{}", broker.url()).context("cannot write the URL to stdout")?;

    stop.await;
    broker.shutdown().await;
    Ok(())
}
