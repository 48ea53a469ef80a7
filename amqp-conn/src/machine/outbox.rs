use std::collections::VecDeque;
use std::{fmt, mem};

use leveret_codec::limits::MIN_FRAME_BYTES;
use leveret_codec::{AnyMethod, EncodeError, Frame, Method, PROTOCOL_HEADER, WriteQueue};

use super::Event;
use crate::Violation;

/// How many bytes of replies and acks may wait for a broker that goes on sending and does not read.
/// That is over a million acks, each in a frame of its own.
const MAX_UNREAD_BYTES: usize = 32 << 20;

/// All that the machine produces: frames for the broker and events for its owner.
pub(super) struct Outbox {
    pub(super) frames: WriteQueue,
    /// The part of `frames` that is not messages, which their publishers bound.
    method_bytes: usize,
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
        Self { frames, method_bytes: 0, frame_max: MIN_FRAME_BYTES, events: VecDeque::new() }
    }

    /// Queues a method that is small by nature, or has passed [`check_fits`](Self::check_fits).
    #[inline]
    pub(super) fn send(&mut self, channel: u16, method: &impl AnyMethod) {
        let before = self.frames.len();
        self.frames.push_method(channel, method, self.frame_max).expect("the method fits a frame");
        self.method_bytes += self.frames.len() - before;
    }

    /// Swaps the frames with `drained`, whose memory is used again.
    pub(super) fn hand_over(&mut self, drained: &mut WriteQueue) {
        mem::swap(drained, &mut self.frames);
        self.method_bytes = 0;
    }

    #[inline]
    pub(super) fn check_backlog(&self) -> Result<(), Violation> {
        if self.method_bytes > MAX_UNREAD_BYTES {
            return Err(Violation::Unexpected("a flood of frames whose replies go unread"));
        }
        Ok(())
    }

    pub(super) fn check_fits(&self, method: &Method) -> Result<(), EncodeError> {
        WriteQueue::new().push_method(0, method, self.frame_max)
    }

    #[inline]
    pub(super) fn emit(&mut self, event: Event) {
        self.events.push_back(event);
    }
}

/// Leaves out the bytes of the frames, which may hold a password.
impl fmt::Debug for Outbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outbox")
            .field("bytes", &self.frames.len())
            .field("frame_max", &self.frame_max)
            .field("events", &self.events)
            .finish()
    }
}
