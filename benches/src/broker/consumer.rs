use std::mem;

use bytes::{BufMut, Bytes, BytesMut};
use leveret_codec::{Message, ShortStr, WriteQueue, basic};

const BATCH_BYTES: usize = 256 << 10;
/// Before the delivery tag come the frame's prefix, the method's id and the consumer tag's length,
/// and then the consumer tag itself.
const BYTES_BEFORE_TAG: usize = 7 + 4 + 1;

/// A consumer, with a batch of deliveries that is encoded once. Only its tags are ever rewritten.
pub(super) struct Consumer {
    pub(super) tag: ShortStr,
    pub(super) queue: ShortStr,
    pub(super) no_ack: bool,
    pub(super) size: u32,
    batch: Bytes,
    delivery_bytes: usize,
}

impl Consumer {
    pub(super) fn new(channel: u16, request: &basic::Consume, size: u32, frame_max: u32) -> Self {
        let (tag, queue) = (request.consumer_tag.clone(), request.queue.clone());
        let deliver = basic::Deliver {
            consumer_tag: tag.clone(),
            routing_key: queue.clone(),
            ..Default::default()
        };
        let message = Message::persistent(body(size as usize));
        let (mut frames, mut delivery) = (WriteQueue::new(), Vec::new());
        frames.push_message(channel, &deliver, &message, frame_max).expect("it fits any frame");
        delivery.put(frames);

        let batch = delivery.repeat(BATCH_BYTES.div_ceil(delivery.len())).into();
        Self { tag, queue, no_ack: request.no_ack, size, batch, delivery_bytes: delivery.len() }
    }

    /// The most deliveries in a batch.
    pub(super) fn batch_messages(&self) -> usize {
        self.batch.len() / self.delivery_bytes
    }

    /// `count` deliveries, numbered from `first_tag`. If the last batch is gone, nothing is copied.
    pub(super) fn batch(&mut self, first_tag: u64, count: usize) -> Bytes {
        let offset = BYTES_BEFORE_TAG + self.tag.as_bytes().len();
        let mut batch = BytesMut::from(mem::take(&mut self.batch));
        for (delivery, tag) in batch.chunks_mut(self.delivery_bytes).take(count).zip(first_tag..) {
            delivery[offset..offset + 8].copy_from_slice(&tag.to_be_bytes());
        }
        self.batch = batch.freeze();
        self.batch.slice(..count * self.delivery_bytes)
    }
}

/// A JSON object where there is room for one, so that a SQL job can read it.
fn body(size: usize) -> Vec<u8> {
    let (start, end) = (br#"{"id":17,"v":""#, br#""}"#);
    match size.checked_sub(start.len() + end.len()) {
        Some(room) => [&start[..], &vec![b'x'; room], end].concat(),
        None => vec![b'x'; size],
    }
}
