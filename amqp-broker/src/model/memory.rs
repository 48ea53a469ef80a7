//! The memory that messages take, and the alarm that blocks publishers.

use std::sync::Arc;

use leveret_codec::ShortStr;

use super::deaths::Death;
use super::message::{ExtraKeys, History, MessageRef, StoredMessage};

/// What a message costs beside its bytes: itself, its address, and the allocator's share.
const MESSAGE_BYTES: u64 = 320;
/// What each holder of a message costs: a slot in a collection that may be half empty.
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

impl Memory {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, used: 0, low: false, forced: None }
    }

    pub(crate) fn limit(&self) -> u64 {
        self.limit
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

    pub(crate) fn is_exhausted(&self) -> bool {
        self.used > self.limit.saturating_mul(CEILING_FACTOR).saturating_add(CEILING_MARGIN_BYTES)
    }

    pub(crate) fn force_alarm(&mut self, reason: Option<ShortStr>) {
        self.forced = reason;
    }

    pub(crate) fn admit(&mut self, stored: StoredMessage) -> MessageRef {
        self.charge(cost(&stored, 1));
        MessageRef(Arc::new(stored))
    }

    pub(crate) fn share(&mut self, held: &MessageRef) -> MessageRef {
        self.charge(SLOT_BYTES);
        MessageRef(Arc::clone(&held.0))
    }

    pub(crate) fn share_history(&mut self, History { original, deaths }: &History) -> Box<History> {
        Box::new(History { original: self.share(original), deaths: deaths.clone() })
    }

    pub(crate) fn release(&mut self, mut held: MessageRef) {
        let Some(stored) = Arc::get_mut(&mut held.0) else { return self.refund(SLOT_BYTES) };
        self.refund(cost(stored, 1));
        if let Some(history) = stored.history.take() {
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

/// What a message with this many holders counts for.
pub(crate) fn cost(stored: &StoredMessage, holders: usize) -> u64 {
    let StoredMessage { address, message, extra_keys, history, .. } = stored;
    let keys =
        address.routing_key.as_bytes().len() + extra_keys.as_deref().map_or(0, ExtraKeys::bytes);
    let own = match history {
        Some(history) => history.deaths.iter().map(Death::bytes).sum(),
        None => message.body().len(),
    };
    (own + message.properties().encoded_len() + keys) as u64
        + MESSAGE_BYTES
        + SLOT_BYTES * holders as u64
}
