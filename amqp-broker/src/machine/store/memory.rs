//! The memory that messages take, and the alarm that blocks publishers.

use std::ops::Deref;
use std::sync::Arc;

use leveret_codec::ShortStr;

use crate::machine::letter::Letter;

/// What a letter costs beside its bytes: itself, and the allocator's share of its parts.
const LETTER_BYTES: u64 = 256;
/// What each holder of a letter costs: a slot in a collection that may be half empty.
const SLOT_BYTES: u64 = 96;
/// What a routing key from a header costs beside its bytes.
const KEY_BYTES: usize = 64;

static LOW_ON_MEMORY: ShortStr = ShortStr::from_static("low on memory");

#[derive(Debug)]
pub(crate) struct Memory {
    limit: u64,
    used: u64,
    low: bool,
    forced: Option<ShortStr>,
}

/// A share in a letter, which counts against the limit until the last is passed to
/// [`Memory::release`]. However many queues hold a letter, its bytes count once.
#[derive(Debug)]
#[must_use]
pub(crate) struct Held(Arc<Letter>);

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

    pub(crate) fn admit(&mut self, letter: Letter) -> Held {
        self.charge(cost(&letter) + SLOT_BYTES);
        Held(Arc::new(letter))
    }

    pub(crate) fn share(&mut self, held: &Held) -> Held {
        self.charge(SLOT_BYTES);
        Held(Arc::clone(&held.0))
    }

    pub(crate) fn release(&mut self, held: Held) {
        let is_last = Arc::strong_count(&held.0) == 1;
        self.refund(SLOT_BYTES + if is_last { cost(&held) } else { 0 });
    }

    pub(crate) fn charge(&mut self, bytes: u64) {
        self.used += bytes;
        self.low |= self.used > self.limit;
    }

    pub(crate) fn refund(&mut self, bytes: u64) {
        self.used -= bytes;
        // Ending the alarm at the limit itself would block and unblock for every message.
        self.low &= self.used > self.limit - self.limit / 4;
    }
}

impl Deref for Held {
    type Target = Letter;

    fn deref(&self) -> &Letter {
        &self.0
    }
}

fn cost(letter: &Letter) -> u64 {
    let Letter { message, routing_key, copies, .. } = letter;
    let copies = copies.iter().flat_map(|copies| copies.open.iter().chain(&copies.blind));
    let keys =
        routing_key.as_bytes().len() + copies.map(|key| key.len() + KEY_BYTES).sum::<usize>();
    (message.body().len() + message.properties().encoded_len() + keys) as u64 + LETTER_BYTES
}
