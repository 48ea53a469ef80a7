//! The counting broker as a process of its own.

use std::io::{self, BufRead, Write};
use std::process::ExitCode;

use clap::Parser;
use leveret_benches::{CountingBroker, Pace, Supply};

/// An AMQP 0-9-1 broker that only counts and confirms, for measuring clients
///
/// Prints its URL, answers each line on stdin with its tally as a line of JSON, and exits when
/// stdin closes. A queue's name, such as orders.size-100.count-5000, overrides --size and --count.
#[derive(Debug, Parser)]
#[command(name = "counting-broker")]
struct Args {
    /// The port on 127.0.0.1, or 0 for any that is free
    #[arg(long, default_value_t = 0)]
    port: u16,

    /// When to answer a client that sends little at a time
    #[arg(long, value_enum, default_value_t)]
    pace: Pace,

    /// Speak TLS, with a new certificate in a temporary file that the URL names
    #[arg(long)]
    tls: bool,

    #[command(flatten)]
    supply: Supply,
}

fn main() -> ExitCode {
    match serve(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve(Args { port, pace, tls, supply }: Args) -> io::Result<()> {
    let start = if tls { CountingBroker::start_tls } else { CountingBroker::start };
    let broker = start(port, supply, pace)?;
    writeln!(io::stdout(), "{}", broker.url())?;
    while io::stdin().lock().skip_until(b'\n')? > 0 {
        writeln!(io::stdout(), "{}", serde_json::to_string(&broker.tally())?)?;
    }
    Ok(())
}
