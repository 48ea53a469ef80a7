use std::time::Duration;

use leveret_codec::Escaped;
use leveret_conn::{Channel, Connection, ConnectionBuilder, Consumer, Delivery, StreamOffset};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::{
    Batch, Committer, Context, Count, Ending, Error, Meter, Origin, Reader, Record, Result, Source,
    State,
};

/// A stream that has sent nothing for this long has been read to its end.
const STREAM_SILENCE: Duration = Duration::from_secs(1);

/// Reads the first messages of a queue, and leaves them there, in order and marked as redelivered.
///
/// Each look at a quorum queue counts towards its delivery limit, and by default the 21st deletes
/// the messages. So it refuses one unless it is [`force`](Self::force)d.
#[derive(Clone, Debug)]
#[must_use]
pub struct Peek {
    broker: ConnectionBuilder,
    queue: String,
    count: u16,
    force: bool,
}

impl Peek {
    /// Looks at up to `count` messages of `queue`.
    pub fn new(broker: ConnectionBuilder, queue: impl Into<String>, count: u16) -> Self {
        Self { broker, queue: queue.into(), count, force: false }
    }

    /// Whether to look even at a quorum queue.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// AMQP cannot ask for a queue's type. But only a stream takes an offset, and any other queue
    /// names its type in its refusal, which needs no permission but to read.
    async fn choose_way(&self, connection: &Connection) -> Result<Way> {
        let as_stream = connection.consumer(&self.queue).prefetch(self.count.max(1));
        let refusal = match as_stream.stream_offset(StreamOffset::First).open().await {
            Ok(consumer) => return Ok(Way::Stream(consumer)),
            Err(refusal) => refusal,
        };
        let Some(text) = refusal.reply().map(|reply| reply.text().to_string()) else {
            return Err(refusal.into());
        };
        let queue = Escaped::new(&self.queue);
        match text.rsplit_once(" of queue type ").map(|(_, kind)| kind) {
            Some("rabbit_quorum_queue") if !self.force => {
                let problem = format!(
                    "\"{queue}\" is a quorum queue, where each peek counts towards the delivery \
                     limit and by default the 21st deletes the messages; force it to peek anyway"
                );
                return Err(Error::other(problem));
            }
            Some("rabbit_classic_queue") => {}
            _ if self.force || is_embedded(connection) => {}
            _ => tracing::warn!(
                "cannot tell whether \"{queue}\" is a quorum queue, which 21 peeks would empty"
            ),
        }
        Ok(Way::Get(connection.channel().await?, None))
    }
}

/// Leveret's own broker has only classic queues.
fn is_embedded(connection: &Connection) -> bool {
    connection.peer().properties().get("product") == Some("Leveret".into())
}

impl Source for Peek {
    type Reader = PeekReader;

    async fn open(self, context: Context) -> Result<PeekReader> {
        // After a reconnect it would show the same messages again.
        let broker = self.broker.clone().recovery(None).max_message_bytes(u64::MAX);
        let connection = broker.connect().await?;
        connection.inspect_queue(&self.queue).await?;
        let way = self.choose_way(&connection).await?;
        Ok(PeekReader {
            connection,
            way,
            peek: self,
            shown: 0,
            stopped: false,
            meter: context.meter().clone(),
        })
    }
}

/// An open [`Peek`]. It settles nothing, whatever is committed.
#[derive(Debug)]
pub struct PeekReader {
    connection: Connection,
    way: Way,
    peek: Peek,
    shown: u16,
    stopped: bool,
    meter: Meter,
}

#[derive(Debug)]
enum Way {
    /// With the get that is under way. A poll that dropped it would requeue its message.
    Get(Channel, Option<JoinHandle<leveret_conn::Result<Option<Delivery>>>>),
    Stream(Consumer),
}

impl PeekReader {
    async fn next(&mut self) -> Result<Option<Delivery>> {
        Ok(match &mut self.way {
            _ if self.shown == self.peek.count => None,
            Way::Get(channel, pending) => {
                let (channel, queue) = (channel.clone(), self.peek.queue.clone());
                let get = || tokio::spawn(async move { channel.get(queue).await });
                let got = pending.get_or_insert_with(get).await;
                *pending = None;
                got.map_err(Error::other)??
            }
            Way::Stream(consumer) => {
                timeout(STREAM_SILENCE, consumer.recv()).await.unwrap_or(Ok(None))?
            }
        })
    }
}

impl Reader for PeekReader {
    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Ending>> {
        if self.stopped {
            return Ok(Some(Ending::Stopped));
        }
        let Some(delivery) = self.next().await? else { return Ok(Some(Ending::Finished)) };
        self.shown += 1;
        self.meter.add(Count::RecordsIn, 1);
        self.meter.add(Count::BytesIn, delivery.body().len() as u64);
        // Its receipt is let go: the close puts all of them back at once, in order.
        batch.records.push(Record::received(delivery.split().0, Origin::new(self.shown.into())));
        Ok(None)
    }

    fn barrier(&mut self, _: u64) -> State {
        State::default()
    }

    fn committer(&self) -> Committer {
        Committer::default()
    }

    fn withhold(&mut self, _: Origin) {}

    fn stop(&mut self) {
        self.stopped = true;
    }

    async fn close(self) -> Result<()> {
        Ok(self.connection.close().await?)
    }
}
