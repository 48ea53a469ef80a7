//! The memory that messages take, and the alarm that blocks publishers.

use std::ops::Deref;
use std::sync::Arc;

use leveret_codec::ShortStr;

use super::dead_letters::Death;
use crate::machine::letter::{Copies, Letter};

/// What a letter costs beside its bytes: itself, its address, and the allocator's share.
const LETTER_BYTES: u64 = 320;
/// What each holder of a letter costs: a slot in a collection that may be half empty.
const SLOT_BYTES: u64 = 96;

/// Blocking publishers does not stop dead letters from multiplying. They are dropped once memory
/// has reached this many times the limit, and the margin besides.
const CEILING_FACTOR: u64 = 4;
const CEILING_MARGIN_BYTES: u64 = 64 << 20;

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

    /// Whether the alarm would go on if all but `bytes` were freed.
    pub(crate) fn stays_low_with(&self, bytes: u64) -> bool {
        // Ending the alarm at the limit itself would block and unblock for every message.
        self.low && bytes > self.limit - self.limit / 4
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.used > self.limit.saturating_mul(CEILING_FACTOR).saturating_add(CEILING_MARGIN_BYTES)
    }

    pub(crate) fn force_alarm(&mut self, reason: Option<ShortStr>) {
        self.forced = reason;
    }

    pub(crate) fn admit(&mut self, letter: Letter) -> Held {
        self.charge(cost(&letter, 1));
        Held(Arc::new(letter))
    }

    pub(crate) fn share(&mut self, held: &Held) -> Held {
        self.charge(SLOT_BYTES);
        Held(Arc::clone(&held.0))
    }

    pub(crate) fn release(&mut self, mut held: Held) {
        let Some(letter) = Arc::get_mut(&mut held.0) else { return self.refund(SLOT_BYTES) };
        self.refund(cost(letter, 1));
        if let Some(history) = letter.history.take() {
            self.release(history.original);
        }
    }

    pub(crate) fn charge(&mut self, bytes: u64) {
        self.used += bytes;
        self.low |= self.used > self.limit;
    }

    pub(crate) fn refund(&mut self, bytes: u64) {
        self.used -= bytes;
        self.low = self.stays_low_with(self.used);
    }
}

impl Deref for Held {
    type Target = Letter;

    fn deref(&self) -> &Letter {
        &self.0
    }
}

/// What a letter with this many holders counts for.
pub(crate) fn cost(letter: &Letter, holders: usize) -> u64 {
    let Letter { address, message, copies, history, .. } = letter;
    let keys = address.routing_key.as_bytes().len() + copies.as_deref().map_or(0, Copies::bytes);
    let own = match history {
        Some(history) => history.deaths.iter().map(Death::bytes).sum(),
        None => message.body().len(),
    };
    (own + message.properties().encoded_len() + keys) as u64
        + LETTER_BYTES
        + SLOT_BYTES * holders as u64
}
