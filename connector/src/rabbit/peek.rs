use std::future::ready;
use std::time::Duration;

use leveret_codec::Escaped;
use leveret_conn::{Channel, Connection, ConnectionBuilder, Delivery, QueueType, ReplyCode};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::ensure_queue;
use crate::{
    Batch, Committer, Context, Count, Ending, Error, Meter, Origin, RabbitReader, RabbitSource,
    Reader, Record, Result, Source, State,
};

const POLL_TIMEOUT: Duration = Duration::from_millis(100);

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
        // After a reconnect it would show the same messages again.
        let broker = broker.recovery(None).max_message_bytes(u64::MAX);
        Self { broker, queue: queue.into(), count, force: false }
    }

    /// Whether to look even at a quorum queue.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Starts on gets, unless the queue needs a consumer.
    async fn try_gets(&self, connection: &Connection, meter: &Meter) -> Result<Option<Gets>> {
        ensure_queue(connection, self.queue.as_bytes(), None).await?;
        let queue_type = connection.queue_type(&self.queue).await?;
        match queue_type {
            Some(QueueType::Quorum) if !self.force => {
                return Err(Error::QuorumPeek { queue: self.queue.clone() });
            }
            Some(QueueType::Quorum | QueueType::Stream) => return Ok(None),
            _ => {}
        }
        let channel = connection.channel().await?;
        let mut next = None;
        if queue_type.is_none() && self.count > 0 {
            match channel.get(&self.queue).await {
                // Only a stream refuses that.
                Err(refusal) if refusal.code() == Some(ReplyCode::NOT_IMPLEMENTED) => {
                    return Ok(None);
                }
                first => next = Some(tokio::spawn(ready(first))),
            }
        }
        if queue_type.is_none() && !self.force {
            tracing::warn!(
                "cannot tell whether \"{}\" has a delivery limit, which each peek would count towards",
                Escaped::new(&self.queue)
            );
        }
        Ok(Some(Gets {
            connection: connection.clone(),
            channel,
            queue: self.queue.clone(),
            next,
            count: self.count,
            shown: 0,
            is_stopped: false,
            meter: meter.clone(),
        }))
    }
}

impl Source for Peek {
    type Reader = PeekReader;

    async fn open(self, context: Context) -> Result<PeekReader> {
        let connection = self.broker.clone().connect().await?;
        if let Some(gets) = self.try_gets(&connection, context.meter()).await? {
            return Ok(PeekReader(Way::Gets(gets)));
        }
        // Nothing was sent on it.
        let _ = connection.close().await;
        let source = RabbitSource::new(self.broker, self.queue).peek(self.count);
        let splits = source.enumerator().assign();
        Ok(PeekReader(Way::Consumer(Box::new(source.open_splits(splits, context).await?))))
    }
}

/// An open [`Peek`]. It settles nothing, whatever is committed.
#[derive(Debug)]
pub struct PeekReader(Way);

#[derive(Debug)]
enum Way {
    /// A consumer's leaving would delete an auto-delete queue.
    Gets(Gets),
    /// A quorum queue puts back in order only what one consumer has held.
    Consumer(Box<RabbitReader>),
}

#[derive(Debug)]
struct Gets {
    connection: Connection,
    channel: Channel,
    queue: String,
    /// The get that is under way. A poll that dropped it would requeue its message.
    next: Option<JoinHandle<leveret_conn::Result<Option<Delivery>>>>,
    count: u16,
    shown: u16,
    is_stopped: bool,
    meter: Meter,
}

impl Gets {
    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Ending>> {
        if self.is_stopped {
            return Ok(Some(Ending::Stopped));
        }
        if self.shown == self.count {
            return Ok(Some(Ending::Finished));
        }
        let next = self.next.get_or_insert_with(|| {
            let (channel, queue) = (self.channel.clone(), self.queue.clone());
            tokio::spawn(async move { channel.get(queue).await })
        });
        let Ok(fetched) = timeout(POLL_TIMEOUT, next).await else { return Ok(None) };
        self.next = None;
        let Some(delivery) = fetched.map_err(Error::other)?? else {
            return Ok(Some(Ending::Finished));
        };
        self.shown += 1;
        self.meter.add(Count::RecordsIn, 1);
        self.meter.add(Count::BytesIn, delivery.body().len() as u64);
        // Its receipt is let go: the close puts all of them back at once, in order.
        batch.records.push(Record::received(delivery.split().0, Origin::new(self.shown.into())));
        Ok(None)
    }
}

impl Reader for PeekReader {
    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Ending>> {
        match &mut self.0 {
            Way::Gets(gets) => gets.poll(batch).await,
            Way::Consumer(reader) => reader.poll(batch).await,
        }
    }

    fn barrier(&mut self, _: u64) -> State {
        State::default()
    }

    fn committer(&self) -> Committer {
        Committer::default()
    }

    fn withhold(&mut self, _: Origin) {}

    fn stop(&mut self) {
        match &mut self.0 {
            Way::Gets(gets) => gets.is_stopped = true,
            Way::Consumer(reader) => reader.stop(),
        }
    }

    async fn close(self) -> Result<()> {
        match self.0 {
            Way::Gets(gets) => Ok(gets.connection.close().await?),
            Way::Consumer(reader) => reader.close().await,
        }
    }
}
