use leveret_codec::{FieldValue, ShortStr};
use leveret_proto::{ConsumeOptions, DeliveryLimit, Mode};

use crate::topology::{Arguments, queue_name};
use crate::{Channel, Consumer, Result, StreamOffset};

/// The settings of a [`Consumer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerBuilder {
    channel: Channel,
    queue: Vec<u8>,
    tag: Vec<u8>,
    arguments: Arguments,
    /// All but those three, which are checked at the opening.
    options: ConsumeOptions,
}

impl ConsumerBuilder {
    pub(super) fn new(channel: Channel, queue: &[u8]) -> Self {
        let mut options = ConsumeOptions::new(ShortStr::default());
        options.prefetch = channel.defaults().prefetch;
        options.owns_channel = channel.is_admin();
        options.consume.no_ack = queue == Consumer::DIRECT_REPLY_TO.as_bytes();
        Self {
            channel,
            queue: queue.to_vec(),
            tag: Vec::new(),
            arguments: Arguments::default(),
            options,
        }
    }

    /// The most deliveries that it holds unsettled. The default is 256. With 0 there is no limit
    /// but [`max_buffered_bytes`](Self::max_buffered_bytes).
    pub fn prefetch(mut self, prefetch: u16) -> Self {
        self.options.prefetch = prefetch;
        self
    }

    /// The name that the broker shows for it. By default the broker picks one.
    pub fn tag(self, tag: impl AsRef<[u8]>) -> Self {
        Self { tag: tag.as_ref().to_vec(), ..self }
    }

    /// With `true`, the broker forgets each message as it sends it, and ignores the prefetch.
    /// **A crash, a lost connection or dropping the consumer then loses messages.**
    pub fn no_ack(mut self, no_ack: bool) -> Self {
        self.options.consume.no_ack = no_ack;
        self
    }

    /// With `true`, it must be the queue's only consumer. Quorum queues ignore this.
    pub fn exclusive(mut self, exclusive: bool) -> Self {
        self.options.consume.exclusive = exclusive;
        self
    }

    /// With `false`, it ends with the cause when its channel is lost or the broker cancels it,
    /// even though the connection [recovers](crate::Recovery). That is for callers who must account
    /// for each loss, and then open another.
    pub fn resume(mut self, resumes: bool) -> Self {
        self.options.resumes = resumes;
        self
    }

    /// The queue's limit on redeliveries, near which a warning is logged, or `None` for no warning.
    /// The default is the limit that this connection declared, or else 20 from RabbitMQ 4 on.
    pub fn assumed_delivery_limit(mut self, limit: impl Into<Option<u32>>) -> Self {
        self.options.delivery_limit = DeliveryLimit::Assumed(limit.into());
        self
    }

    /// Consumers with a higher priority get the messages while they have room. The default is 0.
    pub fn priority(self, priority: i32) -> Self {
        self.argument("x-priority", priority)
    }

    /// Where to start in a stream. After a reconnect it goes on from where it was. The default is
    /// [`Next`](StreamOffset::Next).
    ///
    /// A broker does not say which offset `Next`, `Last` or an age stood for. So after a loss that
    /// comes before the first delivery, the consumer starts by time. It skips nothing, and may get
    /// messages that were written a few seconds before its start.
    ///
    /// **Always set this for a stream that this connection has not declared.** Nothing else shows
    /// that it is one, so a reconnect would skip messages, and RabbitMQ 3 would close the connection
    /// over a delivery that is not acked.
    pub fn stream_offset(self, offset: StreamOffset) -> Self {
        self.argument("x-stream-offset", offset)
    }

    /// How far behind a consumer may fall before it ends with
    /// [`Error::FellBehind`](crate::Error::FellBehind). The default is 64 MiB. Deliveries that are
    /// within a prefetch limit never overflow. The read buffers that waiting deliveries keep in
    /// memory add about a quarter at most.
    pub fn max_buffered_bytes(mut self, bytes: usize) -> Self {
        self.options.max_buffered_bytes = bytes;
        self
    }

    /// Sets any argument.
    pub fn argument(mut self, key: impl AsRef<[u8]>, value: impl Into<FieldValue>) -> Self {
        self.arguments.set(key, value);
        self
    }

    /// Starts consuming. Dropped while waiting, it cancels the consumer again.
    pub async fn open(self) -> Result<Consumer> {
        let Self { mut channel, mut options, .. } = self;
        options.consume.queue = queue_name(&self.queue)?;
        options.consume.consumer_tag = ShortStr::new("the consumer tag", &self.tag)?;
        options.consume.arguments = self.arguments.build()?;
        if options.owns_channel {
            channel = channel.open_another(Mode::Plain).await?;
        }
        Consumer::start(channel, options).await
    }
}
