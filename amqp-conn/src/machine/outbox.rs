use std::collections::VecDeque;

use leveret_codec::limits::MIN_FRAME_BYTES;
use leveret_codec::{AnyMethod, EncodeError, Frame, Method, PROTOCOL_HEADER, WriteQueue};

use super::Event;

/// All that the machine produces: frames for the broker and events for its owner.
#[derive(Debug)]
pub(super) struct Outbox {
    pub(super) frames: WriteQueue,
    pub(super) frame_max: u32,
    pub(super) events: VecDeque<Event>,
}

impl Outbox {
    /// Starts with the protocol header.
    pub(super) fn new() -> Self {
        let mut frames = WriteQueue::new();
        frames
            .push_frame(&Frame::ProtocolHeader(PROTOCOL_HEADER), MIN_FRAME_BYTES)
            .expect("it is not a sized frame");
        Self { frames, frame_max: MIN_FRAME_BYTES, events: VecDeque::new() }
    }

    /// Queues a method that is small by nature, or has passed [`check_fits`](Self::check_fits).
    #[inline]
    pub(super) fn send(&mut self, channel: u16, method: &impl AnyMethod) {
        self.frames.push_method(channel, method, self.frame_max).expect("the method fits a frame");
    }

    pub(super) fn check_fits(&self, method: &Method) -> Result<(), EncodeError> {
        WriteQueue::new().push_method(0, method, self.frame_max)
    }

    #[inline]
    pub(super) fn emit(&mut self, event: Event) {
        self.events.push_back(event);
    }
}
