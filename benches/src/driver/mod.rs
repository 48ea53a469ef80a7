//! The command line and the output that every client's driver has.

mod deliveries;
mod job;
mod measurement;
mod order;
mod tasks;

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::RangedU64ValueParser;

pub use self::deliveries::Deliveries;
pub use self::job::{Job, Scenario, check_body};
pub use self::measurement::{Measurement, Stopwatch, median};
pub use self::order::Order;
pub use self::tasks::{Handlers, in_tasks};
use crate::{BrokerProcess, Pace, Supply};

const NO_BROKER: &str =
    "cannot start the counting-broker beside this program; build it, or give --url";

/// Does one job with one client, and prints what it cost as a line of JSON
#[derive(Debug, Parser)]
struct Args {
    scenario: Scenario,

    /// The broker [default: a counting broker, started for this run]
    #[arg(long)]
    url: Option<String>,

    /// That counting broker's pace [default: eager where each confirm is awaited, or else gathering]
    #[arg(long, conflicts_with = "url")]
    pace: Option<Pace>,

    /// Reach that counting broker over TLS
    #[arg(long, conflicts_with = "url")]
    tls: bool,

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

    /// How many tasks publish [default: 16 in publish-tasks, 500 in confirm-channels, and 64 in
    /// confirm-tasks and confirm-prebuilt]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000))]
    tasks: Option<usize>,

    /// Run on tokio's multi-thread runtime, in place of one thread
    #[arg(long)]
    multi_thread: bool,
}

/// The `main` of a driver: reads the job from the command line, runs it, and prints the result.
pub fn main<F>(run: impl FnOnce(Job) -> F) -> Result<()>
where
    F: Future<Output = Result<Measurement>> + Send + 'static,
{
    let Args { scenario, url, pace, tls, queue, size, count, window, tasks, multi_thread } =
        Args::parse();
    let mut own_broker = None;
    let url = match url {
        Some(url) => url,
        None => {
            let broker =
                BrokerProcess::beside(pace.unwrap_or(scenario.pace()), tls).context(NO_BROKER)?;
            own_broker.insert(broker).url().to_owned()
        }
    };
    let queue = queue.unwrap_or_else(|| Supply::queue_name("bench", size, count));
    let tasks = tasks.unwrap_or(scenario.tasks());
    let job = Job { scenario, url, queue, size, count, window, tasks };

    let mut runtime = match multi_thread {
        true => tokio::runtime::Builder::new_multi_thread(),
        false => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    // As a task, the job can share a worker with its client's tasks, which is the cheaper way.
    let measurement = runtime.block_on(runtime.spawn(run(job)))??;
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&measurement)?)?)
}
