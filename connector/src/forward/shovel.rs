use std::future::pending;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use leveret_codec::Escaped;
use leveret_conn::{Connection, ConnectionBuilder, FieldTable, Peer, Queue};

use super::site::Site;
use super::{Buffer, forwarding_sink, own_queue_name, trail};
use crate::rabbit::persist;
use crate::{
    Batch, Ending, Error, Meter, OnError, Pipeline, QueueType, RabbitSink, RabbitSource, Result,
};

const TRAIL: &str = "x-shovelled";
const TIMESTAMP: &str = "x-shovelled-timestamp";

/// Moves messages from a queue or an exchange to a queue or an exchange, on any two brokers.
///
/// A message is acked at the source only once the destination has confirmed and routed it. If it
/// matches no queue there, the shovel stops and says so. It waits out a full queue or an outage of
/// either broker without limit. Bodies and properties are forwarded as they are, except as
/// [`RabbitSink::routing_key`] and [`RabbitSink::keep_user_id`] say.
///
/// ```no_run
/// # use leveret_connector::conn::Connection;
/// # use leveret_connector::{DeleteAfter, Shovel};
/// # async fn run() -> leveret_connector::Result<()> {
/// let (old, new) = (Connection::builder("amqp://old"), Connection::builder("amqp://new"));
/// Shovel::from_queue(old, "orders", new).dest_queue("orders").delete_after(DeleteAfter::QueueLength).run().await
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Shovel {
    name: Option<String>,
    src: ConnectionBuilder,
    intake: Intake,
    buffer: Buffer,
    prefetch: u16,
    parallelism: usize,
    delete_after: DeleteAfter,
    max_rate: Option<f64>,

    dest: ConnectionBuilder,
    outlet: Outlet,
    declaration: Option<Queue>,
    forward_headers: bool,
    timestamp_header: bool,
    keep_user_id: bool,
    on_error: OnError,
    on_unroutable: OnError,
    meter: Meter,
}

#[derive(Clone, Debug)]
enum Intake {
    Queue(String),
    Exchange { exchange: String, key: Option<String> },
}

#[derive(Clone, Debug)]
enum Outlet {
    Queue(String),
    Exchange { exchange: String, key: Option<String> },
    Own,
}

/// When a shovel ends by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeleteAfter {
    /// It runs until it is stopped.
    #[default]
    Never,
    /// After as many messages as the queue had at the start, or sooner if it runs empty.
    QueueLength,
    /// After this many messages.
    Count(u64),
}

impl Shovel {
    /// Takes the messages of `queue`, which must exist, from `src` to `dest`. Until it is given a
    /// destination there, each keeps its exchange and routing key.
    pub fn from_queue(
        src: ConnectionBuilder,
        queue: impl Into<String>,
        dest: ConnectionBuilder,
    ) -> Self {
        Self::new(src, Intake::Queue(queue.into()), dest)
    }

    /// Takes what `exchange` routes by `key`, or with no key all that it gets, from `src` to `dest`.
    ///
    /// The messages collect in a durable queue, `leveret.shovel.<name>`, which stays when the shovel
    /// stops, so that a restart loses none.
    pub fn from_exchange(
        src: ConnectionBuilder,
        exchange: impl Into<String>,
        key: Option<&str>,
        dest: ConnectionBuilder,
    ) -> Self {
        Self::new(
            src,
            Intake::Exchange { exchange: exchange.into(), key: key.map(str::to_owned) },
            dest,
        )
    }

    /// The name in forward headers and of a buffer queue. By default it is made of both ends'.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sends straight to this queue.
    pub fn dest_queue(self, queue: impl Into<String>) -> Self {
        Self { outlet: Outlet::Queue(queue.into()), ..self }
    }

    /// Sends to this exchange, with `key` or else with each message's own routing key.
    pub fn dest_exchange(self, exchange: impl Into<String>, key: Option<&str>) -> Self {
        let outlet = Outlet::Exchange { exchange: exchange.into(), key: key.map(str::to_owned) };
        Self { outlet, ..self }
    }

    /// Creates this queue at the destination, unless it exists.
    pub fn declare(self, queue: Queue) -> Self {
        Self { declaration: Some(queue), ..self }
    }

    /// The most unacked messages that each reader holds. The default is 1,000.
    pub fn prefetch(self, prefetch: u16) -> Self {
        Self { prefetch, ..self }
    }

    /// How many readers compete for the queue. Only one keeps the order.
    pub fn parallelism(self, parallelism: usize) -> Self {
        Self { parallelism, ..self }
    }

    /// When it ends by itself.
    pub fn delete_after(self, delete_after: DeleteAfter) -> Self {
        Self { delete_after, ..self }
    }

    /// Holds the average rate to this many messages a second.
    pub fn max_rate(self, messages_per_second: f64) -> Self {
        Self { max_rate: Some(messages_per_second), ..self }
    }

    /// The type of a buffer queue that is created. The default is the broker's.
    pub fn buffer_type(mut self, queue_type: QueueType) -> Self {
        self.buffer.queue_type = Some(queue_type);
        self
    }

    /// Lets the broker delete a buffer queue, with its messages, when it has been unused this long.
    pub fn buffer_expires(mut self, unused_for: Duration) -> Self {
        self.buffer.expires = Some(unused_for);
        self
    }

    /// Whether to add this shovel to each message's `x-shovelled` header, as the plugin can.
    pub fn add_forward_headers(self, forward_headers: bool) -> Self {
        Self { forward_headers, ..self }
    }

    /// Whether to set `x-shovelled-timestamp`, in seconds since 1970.
    pub fn add_timestamp_header(self, timestamp_header: bool) -> Self {
        Self { timestamp_header, ..self }
    }

    /// As [`RabbitSink::keep_user_id`].
    pub fn keep_user_id(self, keep_user_id: bool) -> Self {
        Self { keep_user_id, ..self }
    }

    /// What becomes of a message that the destination refuses for what it is.
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// What becomes of a message that matches no queue at the destination.
    pub fn on_unroutable(self, on_unroutable: OnError) -> Self {
        Self { on_unroutable, ..self }
    }

    /// Counts on this meter.
    pub fn meter(self, meter: Meter) -> Self {
        Self { meter, ..self }
    }

    /// Runs until [`delete_after`](Self::delete_after) says.
    pub async fn run(self) -> Result<()> {
        self.run_until(pending()).await.map(drop)
    }

    /// As [`Pipeline::run_until`].
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<Ending> {
        let mut stop = pin!(stop);
        let pipeline = tokio::select! {
            biased;
            pipeline = self.plan() => pipeline?,
            () = &mut stop => return Ok(Ending::Stopped),
        };
        pipeline.run_until(stop).await
    }

    fn new(src: ConnectionBuilder, intake: Intake, dest: ConnectionBuilder) -> Self {
        Self {
            name: None,
            src,
            intake,
            buffer: Buffer::default(),
            prefetch: 1000,
            parallelism: 1,
            delete_after: DeleteAfter::Never,
            max_rate: None,
            dest,
            outlet: Outlet::Own,
            declaration: None,
            forward_headers: false,
            timestamp_header: false,
            keep_user_id: false,
            on_error: OnError::Fail,
            on_unroutable: OnError::Fail,
            meter: Meter::default(),
        }
    }

    /// Looks at both brokers, and builds the job.
    async fn plan(self) -> Result<Pipeline<RabbitSource, RabbitSink>> {
        let (src, dest) = (self.src.clone().connect().await?, self.dest.clone().connect().await?);
        let (from, to) = (src.peer(), dest.peer());
        if from.url() == to.url() && self.delete_after == DeleteAfter::Never && self.feeds_itself()
        {
            let problem = "with this destination, messages would go round for ever";
            return Err(Error::option("dest_uri", problem));
        }
        let name =
            self.name.clone().unwrap_or_else(|| self.default_name(&Site::pair(&from, &to).1));
        let source = self.source(&src, &name).await?;
        // Nothing was sent on them.
        let _ = tokio::join!(src.close(), dest.close());

        let mut pipeline = Pipeline::new(source, self.sink()).on_error(self.on_error.clone());
        if let Some(rate) = self.max_rate {
            pipeline = pipeline.max_rate(rate);
        }
        if self.forward_headers || self.timestamp_header {
            let entry =
                self.forward_headers.then(|| self.trail_entry(&name, &from, &to)).transpose()?;
            pipeline = pipeline.transform(stamp(entry, self.timestamp_header));
        }
        Ok(pipeline.meter(self.meter))
    }

    async fn source(&self, connection: &Connection, name: &str) -> Result<RabbitSource> {
        let source = match &self.intake {
            Intake::Queue(queue) => RabbitSource::new(self.src.clone(), queue).declare_queue(false),
            Intake::Exchange { exchange, key } => {
                Buffer::check_exchange(connection, exchange, key.as_slice(), "src_exchange_key")
                    .await?;
                let queue = own_queue_name("shovel", name);
                tracing::info!(
                    "messages collect in queue \"{}\", even while the shovel is stopped",
                    Escaped::new(&queue)
                );
                self.buffer.source(self.src.clone(), &queue, exchange, key.as_slice())?
            }
        };
        let source = match (self.delete_after, &self.intake) {
            (DeleteAfter::Never, _) => source,
            (DeleteAfter::Count(count), _) => source.limit(count),
            (DeleteAfter::QueueLength, Intake::Queue(queue)) => {
                let length =
                    persist(connection, || connection.inspect_queue(queue)).await?.messages();
                source.limit(length.into()).until_empty(true)
            }
            (DeleteAfter::QueueLength, Intake::Exchange { .. }) => {
                return Err(Error::option(
                    "src_delete_after",
                    "queue-length needs a queue for its source",
                ));
            }
        };
        // Under a rate, a batch is a tenth of a second's worth, and the window, which a stop sends at
        // once, is a second's.
        let worth = |seconds: f64, most: u16| {
            self.max_rate.map_or(most, |rate| ((rate * seconds) as u16).max(1).min(most))
        };
        Ok(source
            .prefetch(worth(1.0, self.prefetch))
            .batch_size(worth(0.1, 256).into())
            .parallelism(self.parallelism))
    }

    fn sink(&self) -> RabbitSink {
        let mut sink = forwarding_sink(self.dest.clone());
        sink = match &self.outlet {
            Outlet::Queue(queue) => sink.queue(queue),
            Outlet::Exchange { exchange, key: Some(key) } => {
                sink.exchange(exchange).routing_key(key)
            }
            Outlet::Exchange { exchange, key: None } => sink.exchange(exchange),
            Outlet::Own => sink,
        };
        if let Some(queue) = &self.declaration {
            sink = sink.declare(queue.clone());
        }
        sink.must_exist(matches!(self.on_unroutable, OnError::Fail))
            .max_unconfirmed(usize::from(self.prefetch).saturating_mul(self.parallelism).max(1))
            .keep_user_id(self.keep_user_id)
            .on_error(self.on_error.clone())
            .on_unroutable(self.on_unroutable.clone())
    }

    /// The same for every run of one job, and different for any other.
    fn default_name(&self, site: &Site) -> String {
        let join = |parameters: Vec<(&str, &str)>| -> String {
            let kind = |name: &'_ str| name.rsplit('-').next().unwrap_or_default().to_owned();
            parameters.iter().map(|(name, value)| format!(" {} {value}", kind(name))).collect()
        };
        format!(
            "from{} to {site}{}",
            join(self.intake.parameters()),
            join(self.outlet.parameters())
        )
    }

    /// Whether, within one virtual host, what it sends would come back to it.
    fn feeds_itself(&self) -> bool {
        match (&self.intake, &self.outlet) {
            (_, Outlet::Own) => true,
            (Intake::Queue(from), Outlet::Queue(to)) => from == to,
            (
                Intake::Exchange { exchange: from, key: bound },
                Outlet::Exchange { exchange, key },
            ) => from == exchange && (key.is_none() || bound.is_none() || key == bound),
            _ => false,
        }
    }

    fn trail_entry(&self, name: &str, src: &Peer, dest: &Peer) -> Result<FieldTable> {
        let own = [
            ("shovelled-by", "leveret"),
            ("shovel-type", "dynamic"),
            ("shovel-name", name),
            ("shovel-vhost", src.vhost().to_str().unwrap_or_default()),
            ("src-uri", src.url()),
            ("dest-uri", dest.url()),
        ];
        let entries =
            own.into_iter().chain(self.intake.parameters()).chain(self.outlet.parameters());
        Ok(entries
            .fold(FieldTable::builder(), |table, (key, value)| table.entry(key, value))
            .build()?)
    }
}

impl Intake {
    fn parameters(&self) -> Vec<(&'static str, &str)> {
        match self {
            Self::Queue(queue) => vec![("src-queue", queue)],
            Self::Exchange { exchange, key: None } => vec![("src-exchange", exchange)],
            Self::Exchange { exchange, key: Some(key) } => {
                vec![("src-exchange", exchange), ("src-exchange-key", key)]
            }
        }
    }
}

impl Outlet {
    fn parameters(&self) -> Vec<(&'static str, &str)> {
        match self {
            Self::Queue(queue) => vec![("dest-queue", queue)],
            Self::Exchange { exchange, key: None } => vec![("dest-exchange", exchange)],
            Self::Exchange { exchange, key: Some(key) } => {
                vec![("dest-exchange", exchange), ("dest-exchange-key", key)]
            }
            Self::Own => Vec::new(),
        }
    }
}

fn stamp(entry: Option<FieldTable>, timestamp: bool) -> impl FnMut(&mut Batch) -> Result<()> {
    move |batch| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed();
        trail::rewrite_headers(batch, |headers, _| {
            let headers = match &entry {
                Some(entry) => trail::extend(headers, TRAIL, entry.clone())?,
                None => headers.to_builder(),
            };
            Ok(Some(if timestamp {
                headers.remove(TIMESTAMP).entry(TIMESTAMP, now)
            } else {
                headers
            }))
        });
        Ok(())
    }
}
