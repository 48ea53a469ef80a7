//! The memory that messages take, and the alarm that blocks publishers.

use leveret_codec::{Message, ShortStr};

/// What a message costs beside its bytes: a slot in a collection that may be half empty, and the
/// allocator's share of its body and properties.
const OVERHEAD_BYTES: u64 = 192;

static LOW_ON_MEMORY: ShortStr = ShortStr::from_static("low on memory");

#[derive(Debug)]
pub(crate) struct Memory {
    limit: u64,
    used: u64,
    low: bool,
    forced: Option<ShortStr>,
}

impl Memory {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, used: 0, low: false, forced: None }
    }

    pub(crate) fn used(&self) -> u64 {
        self.used
    }

    /// Why publishers must wait, if they must.
    pub(crate) fn alarm(&self) -> Option<&ShortStr> {
        self.forced.as_ref().or(self.low.then_some(&LOW_ON_MEMORY))
    }

    pub(crate) fn force_alarm(&mut self, reason: Option<ShortStr>) {
        self.forced = reason;
    }

    pub(super) fn charge(&mut self, message: &Message) {
        self.used += cost(message);
        self.low |= self.used > self.limit;
    }

    pub(super) fn refund(&mut self, message: &Message) {
        self.used -= cost(message);
        // Ending the alarm at the limit itself would block and unblock for every message.
        self.low &= self.used > self.limit - self.limit / 4;
    }
}

fn cost(message: &Message) -> u64 {
    (message.body().len() + message.properties().encoded_len()) as u64 + OVERHEAD_BYTES
}
