//! The command line and the output that every client's driver has.

mod deliveries;
mod job;
mod measurement;

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::RangedU64ValueParser;

pub use self::deliveries::Deliveries;
pub use self::job::{Job, Scenario};
pub use self::measurement::{Measurement, Stopwatch, median};
use crate::{BrokerProcess, Supply, sibling};

/// Does one job with one client, and prints what it cost as a line of JSON
#[derive(Debug, Parser)]
struct Args {
    scenario: Scenario,

    /// The broker [default: a counting broker, started for this run]
    #[arg(long)]
    url: Option<String>,

    /// An existing queue [default: one that the counting broker fills for this run]
    #[arg(long)]
    queue: Option<String>,

    /// The length of each body
    #[arg(long, value_name = "BYTES", default_value_t = 100)]
    size: usize,

    /// How many messages
    #[arg(long, default_value_t = 1_000_000)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    count: usize,

    /// The most unconfirmed or unacked messages
    #[arg(long, default_value_t = Job::WINDOW, value_parser = clap::value_parser!(u16).range(1..))]
    window: u16,

    /// Run on tokio's multi-thread runtime, in place of one thread
    #[arg(long)]
    multi_thread: bool,
}

/// The `main` of a driver: reads the job from the command line, runs it, and prints the result.
pub fn main<F>(run: impl FnOnce(Job) -> F) -> Result<()>
where
    F: Future<Output = Result<Measurement>> + Send + 'static,
{
    let Args { scenario, url, queue, size, count, window, multi_thread } = Args::parse();
    let mut own_broker = None;
    let url = match url {
        Some(url) => url,
        None => own_broker.insert(start_broker(scenario)?).url().to_owned(),
    };
    let queue = queue.unwrap_or_else(|| Supply::queue_name("bench", size, count));
    let job = Job { scenario, url, queue, size, count, window };

    let mut runtime = match multi_thread {
        true => tokio::runtime::Builder::new_multi_thread(),
        false => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    // As a task, the job can share a worker with its client's tasks, which is the cheaper way.
    let measurement = runtime.block_on(runtime.spawn(run(job)))??;
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&measurement)?)?)
}

fn start_broker(scenario: Scenario) -> Result<BrokerProcess> {
    let pace = if scenario == Scenario::Latency { "eager" } else { "gathering" };
    BrokerProcess::spawn(sibling("counting-broker")?.args(["--pace", pace]))
        .context("cannot start the counting-broker beside this program; build it, or give --url")
}
