use anyhow::Result;
use leveret_connector::{FileSink, Meter, Peek, Pipeline};

use crate::args::{self, BrokerArgs, FormatArg};
use crate::job::{Destination, Job};
use crate::progress::Goal;
use crate::report::Report;

const EXAMPLES: &str = "\
Examples:
  leveret peek -q orders               The first ten bodies
  leveret peek -q orders -c 1 -f dump  The first message, with its headers";

/// Show the first messages of a queue, and leave them there
///
/// They stay in order, and are marked as redelivered. Other consumers do not get them meanwhile.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The queue
    #[arg(short, long, value_parser = args::queue_name)]
    queue: String,

    /// The most messages to show
    #[arg(short, long, value_name = "N", default_value = "10", value_parser = args::count(0..=u16::MAX))]
    count: u16,

    /// How the output is laid out
    #[arg(short, long, default_value = "lines")]
    format: FormatArg,

    /// Peek even at a quorum queue, where by default the 21st peek deletes the messages
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    broker: BrokerArgs,
}

pub(crate) async fn run(args: Args, report: &mut Report) -> Result<()> {
    let source = Peek::new(args.broker.builder("peek")?, args.queue, args.count).force(args.force);
    let job = Job {
        meter: Meter::default(),
        verb: "Showed",
        goal: Goal::Unknown.beside_stdout(),
        kept: None,
        destination: Destination::Output,
    };
    let pipeline = Pipeline::new(source, FileSink::stdout().format(args.format.into()))
        .meter(job.meter.clone());
    job.watch(report, |stop| pipeline.run_until(stop)).await.map(drop)
}
