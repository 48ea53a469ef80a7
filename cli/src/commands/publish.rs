use std::io::{self, Cursor, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leveret_conn::ConnectionBuilder;
use leveret_connector::{Count, Ending, FileSource, Format, OnError, Pipeline, RabbitSink};

use crate::args::{self, BrokerArgs, Field, FormatArg, PolicyArgs, QueueTypeArg};
use crate::failure::Usage;
use crate::job::{Destination, Job};
use crate::maybe::Maybe;
use crate::monitoring::MetricsArgs;
use crate::progress::Goal;
use crate::report::Report;
use crate::stderr;

const EXAMPLES: &str = "\
Examples:
  leveret publish orders.jsonl -q orders --declare           A message a line
  leveret publish -e amq.topic -r eu.sale -b '{\"id\": 1}'     One message
  leveret publish backup.dump -f dump -q orders              Restore a dump
  leveret publish big.jsonl -q orders --checkpoint-dir load  Resume after a crash";

/// Send messages from a file or stdin
///
/// Succeeds only if the broker has confirmed every message and routed it to a queue. A message that
/// is refused or in doubt is sent again, which can duplicate it.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("destination").required(true))]
pub(crate) struct Args {
    /// The input [default: stdin]
    pub(super) file: Option<PathBuf>,

    /// Send straight to this queue
    #[arg(short, long, group = "destination", value_parser = args::queue_name)]
    queue: Option<String>,

    /// Send to this exchange
    #[arg(short, long, group = "destination")]
    exchange: Option<String>,

    /// The routing key for the exchange [default: a dumped message's own, or else empty]
    #[arg(short, long, value_name = "KEY", conflicts_with_all = ["queue", "keep_routes"])]
    routing_key: Option<String>,

    /// Send each message of a dump by the exchange and key with which it reached the dumped queue. For a dead letter, that is its last route and not its first
    #[arg(long, group = "destination")]
    keep_routes: bool,

    /// How the input is laid out
    #[arg(short, long, default_value = "lines")]
    format: FormatArg,

    /// Send this one message, and read no input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["file", "format", "checkpoint_dir"])]
    body: Option<String>,

    /// Set this header on each message; may be repeated. It is text, unless it has a type: KEY::int=2, or float, bool or timestamp
    #[arg(short = 'H', long, value_name = "KEY=VALUE", value_parser = args::header)]
    header: Vec<Field>,

    /// The content type of each message that has none [default: application/json, and none for a dump]
    #[arg(short = 'C', long, value_name = "TYPE")]
    content_type: Option<String>,

    /// Let the broker keep the messages in memory only, and lose them if it restarts
    #[arg(long)]
    transient: bool,

    /// Make persistent each message of a dump that has no delivery_mode. Lines are persistent anyway
    #[arg(long, conflicts_with = "transient")]
    persistent: bool,

    /// Create the queue, durable, if it is missing
    #[arg(long, conflicts_with_all = ["exchange", "keep_routes"])]
    declare: bool,

    /// The type of a queue that is created [default: the broker's]
    #[arg(long, value_name = "TYPE", requires = "declare")]
    queue_type: Option<QueueTypeArg>,

    /// Give up after this long without progress, as in a full queue, an alarm or an outage
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = args::duration)]
    confirm_timeout: Duration,

    /// The most messages that await a confirm; 1 keeps the order through any failure [default: 1000]
    #[arg(long, value_name = "N", value_parser = args::count(0..=usize::MAX))]
    max_unconfirmed: Option<usize>,

    /// The largest message; the broker's own limit may be lower
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = args::size(1..=u64::MAX))]
    max_message_bytes: u64,

    /// Keep a dumped message's user-id even if it is not this login's
    #[arg(long)]
    keep_user_id: bool,

    /// Record progress here, and resume from it. Lines then get ids by which `consume` drops repeats
    #[arg(long, value_name = "DIR")]
    checkpoint_dir: Option<PathBuf>,

    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    broker: BrokerArgs,
    #[command(flatten)]
    metrics: MetricsArgs,
}

pub(crate) async fn run(args: Args, report: &mut Report) -> Result<()> {
    args.check()?;
    let broker = args.broker.builder("publish")?;
    let sink = args.sink(&broker)?;
    let (source, goal) = match &args.body {
        Some(body) => (
            FileSource::stream("--body", Cursor::new(body.clone())).format(Format::Raw),
            Goal::Unknown,
        ),
        None => input(args.file.as_deref(), args.format)?,
    };
    let [meter] = args.metrics.meters(["publish"])?;
    let destination = Destination::Broker { is_mandatory: args.policy.is_mandatory() };
    let job = Job { meter, verb: "Published", goal, kept: None, destination };
    let source = source
        .max_message_bytes(args.max_message_bytes)
        .warn_of_transient(args.format == FormatArg::Dump && !args.persistent);
    let pipeline = Pipeline::new(source, sink)
        .on_error(args.policy.on_error(&broker)?)
        .stop_timeout(args.confirm_timeout)
        .meter(job.meter.clone())
        .maybe(args.checkpoint_dir, Pipeline::checkpoint_dir);
    let ending = job.watch(report, |stop| pipeline.run_until(stop)).await;
    if args.exchange.is_some() && job.meter.get(Count::Unroutable) > 0 {
        hint_at_types(&args.header);
    }
    let ending = ending?;
    ensure!(ending == Ending::Finished, "stopped before the end of the input");
    Ok(())
}

/// A headers exchange never matches the text "2" with the number 2.
fn hint_at_types(headers: &[Field]) {
    for Field { key, .. } in headers.iter().filter(|header| header.is_ambiguous) {
        stderr::print(format_args!(
            "hint: -H made {key} text, which matches no binding to a number or a boolean; \
             -H {key}::int=VALUE or -H {key}::bool=VALUE does"
        ));
    }
}

/// The file, or stdin if there is none or it is `-`.
pub(super) fn input(file: Option<&Path>, format: FormatArg) -> Result<(FileSource, Goal)> {
    let Some(path) = file.filter(|&path| path != "-") else {
        let is_typed = io::stdin().is_terminal();
        if is_typed {
            stderr::print("Reading messages from the terminal. Ctrl-D ends them.");
        }
        let goal = if is_typed { Goal::Hidden } else { Goal::Unknown };
        return Ok((FileSource::stdin().format(format.into()), goal));
    };
    // Before anything is declared for it.
    let metadata = path.metadata().with_context(|| format!("cannot open {}", path.display()))?;
    ensure!(!metadata.is_dir(), "cannot read {}: it is a folder", path.display());
    let is_sized = metadata.is_file() && format != FormatArg::Dump;
    let goal = if is_sized { Goal::Bytes(metadata.len()) } else { Goal::Unknown };
    Ok((FileSource::path(path).format(format.into()), goal))
}

impl Args {
    fn check(&self) -> Result<(), Usage> {
        let lacks_key = self.exchange.as_deref() == Some("") && self.routing_key.is_none();
        Err(Usage::new(match self.format {
            FormatArg::Dump if self.transient => {
                "--transient does not go with a dump, whose messages keep their delivery mode"
            }
            FormatArg::Dump => return Ok(()),
            _ if self.keep_routes => "--keep-routes needs --format dump",
            _ if lacks_key => "the default exchange needs a queue's name for its --routing-key",
            _ => return Ok(()),
        }))
    }

    fn sink(&self, broker: &ConnectionBuilder) -> Result<RabbitSink> {
        let is_dump = self.format == FormatArg::Dump;
        let sink = RabbitSink::new(broker.clone());
        let sink = if is_dump { sink.keep_properties() } else { sink };
        let sink =
            if is_dump && !self.persistent { sink } else { sink.persistent(!self.transient) };
        let sink = self.header.iter().fold(sink, |sink, it| sink.header(&it.key, it.value.clone()));
        let to_declare = self.queue.as_ref().filter(|_| self.declare);
        let window = self.max_unconfirmed.or(self.broker.first_url()?.confirms_each().then_some(1));
        let on_unroutable = self.policy.on_unroutable(broker)?;
        Ok(sink
            .maybe(self.queue.as_ref(), RabbitSink::queue)
            .maybe(self.exchange.as_ref(), RabbitSink::exchange)
            .maybe(self.routing_key.as_ref(), RabbitSink::routing_key)
            .maybe(
                to_declare.map(|name| QueueTypeArg::queue(self.queue_type, name)),
                RabbitSink::declare,
            )
            .maybe(self.content_type.as_ref(), RabbitSink::content_type)
            .maybe(window, RabbitSink::max_unconfirmed)
            .must_exist(matches!(on_unroutable, OnError::Fail))
            .confirm_timeout(self.confirm_timeout)
            .max_message_bytes(self.max_message_bytes)
            .keep_user_id(self.keep_user_id)
            .on_error(self.policy.on_error(broker)?)
            .mandatory(self.policy.is_mandatory())
            .on_unroutable(on_unroutable))
    }
}
