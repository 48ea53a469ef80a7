//! What waits to be sent on one connection, and the bounds on it.

use std::mem;

use leveret_codec::limits::DEFAULT_FRAME_BYTES;
use leveret_codec::{AnyMethod, Frame, Message, PROTOCOL_HEADER, WriteQueue};

/// What a frame adds to its payload.
pub(super) const FRAMING_BYTES: u32 = 8;
/// Deliveries stop while this much is waiting.
const DELIVERY_BYTES: usize = 256 << 10;
/// Reading stops while this much is waiting apart from deliveries. They are left out so that
/// a client which is busy writing cannot deadlock on one large message.
const REPLY_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Outbox {
    frames: WriteQueue,
    delivery_bytes: usize,
    pub(super) frame_max: u32,
}

impl Outbox {
    pub(super) fn new() -> Self {
        Self { frames: WriteQueue::new(), delivery_bytes: 0, frame_max: DEFAULT_FRAME_BYTES }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub(super) fn has_room_for_deliveries(&self) -> bool {
        self.frames.len() < DELIVERY_BYTES
    }

    pub(super) fn has_room_for_replies(&self) -> bool {
        self.frames.len() - self.delivery_bytes < REPLY_BYTES
    }

    pub(super) fn take(&mut self) -> WriteQueue {
        self.delivery_bytes = 0;
        mem::take(&mut self.frames)
    }

    pub(super) fn protocol_header(&mut self) {
        self.frame(&Frame::ProtocolHeader(PROTOCOL_HEADER));
    }

    pub(super) fn heartbeat(&mut self) {
        self.frames.push_heartbeat();
    }

    pub(super) fn method(&mut self, channel: u16, method: &impl AnyMethod) {
        self.frames
            .push_method(channel, method, self.frame_max)
            .expect("the broker's methods fit the smallest frame");
    }

    pub(super) fn delivery(&mut self, channel: u16, method: &impl AnyMethod, message: &Message) {
        let before = self.frames.len();
        self.message(channel, method, message);
        self.delivery_bytes += self.frames.len() - before;
    }

    pub(super) fn message(&mut self, channel: u16, method: &impl AnyMethod, message: &Message) {
        if self.frames.push_message(channel, method, message, self.frame_max).is_ok() {
            return;
        }
        // The header is over this client's `frame_max` and cannot be split. RabbitMQ sends it too.
        let (body, properties) = (message.body(), message.properties().clone());
        self.method(channel, method);
        self.frame(&Frame::Header { channel, body_size: body.len() as u64, properties });
        for chunk in body.chunks((self.frame_max - FRAMING_BYTES) as usize) {
            self.frame(&Frame::Body { channel, chunk: body.slice_ref(chunk) });
        }
    }

    fn frame(&mut self, frame: &Frame) {
        self.frames.push_frame(frame, u32::MAX).expect("what was received fits a frame");
    }
}
