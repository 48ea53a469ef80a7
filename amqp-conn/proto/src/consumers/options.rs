use leveret_codec::{ShortStr, basic};

use super::stream::STREAM_OFFSET;

/// What a consumer asks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConsumeOptions {
    /// The queue, the tag, the flags and the arguments.
    pub consume: basic::Consume,
    /// The most deliveries to hold unsettled; 0 is no limit. The default is 256.
    pub prefetch: u16,
    /// How far it may fall behind where the prefetch sets no bound. The default is 64 MiB.
    pub max_buffered_bytes: usize,
    /// Whether nothing else uses its channel. Only then does it consume again after the broker's
    /// cancel, since that costs the channel if the queue is gone. The default is false.
    pub owns_channel: bool,
    /// Whether it goes on after its channel is lost, as it does by default.
    pub resumes: bool,
    /// The number of redeliveries near which it logs a warning.
    pub delivery_limit: DeliveryLimit,
}

/// How often a queue is taken to deliver a message again before it drops it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeliveryLimit {
    /// What this connection declared, or else the broker's default.
    OfQueue,
    /// This often, or without limit.
    Assumed(Option<u32>),
}

impl ConsumeOptions {
    /// The defaults, for this queue.
    pub fn new(queue: ShortStr) -> Self {
        Self {
            consume: basic::Consume { queue, ..Default::default() },
            prefetch: 256,
            max_buffered_bytes: 64 << 20,
            owns_channel: false,
            resumes: true,
            delivery_limit: DeliveryLimit::OfQueue,
        }
    }

    /// The prefetch, if the broker keeps to it. RabbitMQ 3 does not for a stream.
    pub(super) fn prefetch_limit(&self) -> Option<u64> {
        let is_kept = self.prefetch > 0 && !self.consume.no_ack && !self.reads_stream();
        is_kept.then_some(self.prefetch.into())
    }

    pub(super) fn reads_stream(&self) -> bool {
        self.consume.arguments.get(STREAM_OFFSET).is_some()
    }
}
