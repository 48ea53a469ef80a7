use std::collections::VecDeque;
use std::time::Instant;
use std::{fmt, mem};

use bytes::Bytes;
use leveret_codec::limits::MIN_FRAME_BYTES;
use leveret_codec::{AnyMethod, EncodeError, Frame, Method, PROTOCOL_HEADER, WriteQueue};

use super::{Event, Token, Totals, WireChannel};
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
    /// Publishes that succeeded before any of `events`. As events, they would be eight times as large.
    pub(super) confirmed: VecDeque<Token>,
    /// Only a hint, so it need not keep its place among the events.
    pub(super) writable: VecDeque<WireChannel>,
    /// Published bodies that are no longer needed. Dropping one may run its owner's code.
    pub(super) released: Vec<Bytes>,
    /// When each channel that has had a nack is to let it take effect, in order.
    pub(super) nacks_due: VecDeque<(Instant, WireChannel)>,
    pub(super) totals: Totals,
    /// When the latest input came.
    pub(super) now: Instant,
    /// When a reply, or a channel's oldest confirm, last came.
    pub(super) last_answer: Option<Instant>,
}

impl Outbox {
    /// Starts with the protocol header.
    pub(super) fn new(now: Instant) -> Self {
        let mut frames = WriteQueue::new();
        frames
            .push_frame(&Frame::ProtocolHeader(PROTOCOL_HEADER), MIN_FRAME_BYTES)
            .expect("it is not a sized frame");
        Self {
            method_bytes: frames.len(),
            frames,
            frame_max: MIN_FRAME_BYTES,
            events: VecDeque::new(),
            confirmed: VecDeque::new(),
            writable: VecDeque::new(),
            released: Vec::new(),
            nacks_due: VecDeque::new(),
            totals: Totals::default(),
            now,
            last_answer: None,
        }
    }

    /// Queues a method that is small by nature, or has passed [`check_fits`](Self::check_fits).
    #[inline]
    pub(super) fn send(&mut self, channel: u16, method: &impl AnyMethod) {
        let before = self.frames.len();
        self.frames.push_method(channel, method, self.frame_max).expect("the method fits a frame");
        self.method_bytes += self.frames.len() - before;
    }

    /// Queues a heartbeat, unless there is something else to show that the client lives.
    pub(super) fn send_heartbeat(&mut self) {
        if self.frames.is_empty() {
            self.frames.push_heartbeat();
            self.method_bytes = self.frames.len();
        }
    }

    /// How many bytes of messages have been queued so far.
    #[inline]
    pub(super) fn published(&self) -> u64 {
        self.totals.taken + (self.frames.len() - self.method_bytes) as u64
    }

    /// Takes note that the broker has read all up to a request.
    #[inline]
    pub(super) fn note_read(&mut self, request: u64) {
        self.totals.answered = self.totals.answered.max(request);
    }

    /// Takes note that an answer has come, and says when.
    #[inline]
    pub(super) fn note_answer(&mut self) -> Option<Instant> {
        self.last_answer = Some(self.now);
        self.last_answer
    }

    /// Swaps the frames with `drained`, whose memory is used again.
    pub(super) fn hand_over(&mut self, drained: &mut WriteQueue) {
        self.totals.taken = self.published();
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
