//! The headers that a broker adds to a delivery.

use leveret_codec::Properties;

use crate::Envelope;

impl Envelope {
    /// How often a quorum queue has delivered it before. Other queues keep no count.
    pub fn earlier_deliveries(&self) -> Option<u64> {
        // Since RabbitMQ 4.3 the first leaves out what was nacked, and the second has all.
        self.counted_deliveries().max(number(self.properties(), "x-acquired-count"))
    }

    /// How many of its earlier deliveries count towards a quorum queue's delivery limit.
    pub(crate) fn counted_deliveries(&self) -> Option<u64> {
        number(self.properties(), "x-delivery-count")
    }

    /// Its place in the stream that it came from, if it came from one.
    pub fn stream_offset(&self) -> Option<u64> {
        number(self.properties(), "x-stream-offset")
    }
}

fn number(properties: &Properties, header: &str) -> Option<u64> {
    properties.headers().ok()??.get(header)?.as_i64()?.try_into().ok()
}
