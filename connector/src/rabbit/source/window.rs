//! How many messages a split asks for at a time.

use std::time::Duration;

use leveret_conn::Envelope;
use tokio::time::Instant;

/// After acks have been prompt for this long, a window that has shrunk doubles.
const REGROWTH: Duration = Duration::from_secs(10);
/// A sink that is never prompt may still be fast enough, so after this long it doubles anyway.
const SLOW_REGROWTH: Duration = Duration::from_secs(600);
/// After so many ack timeouts in a row on single messages, the sink will never keep up.
const MOST_LONE_TIMEOUTS: u32 = 3;

#[derive(Debug)]
pub(super) struct Window {
    prefetch: u16,
    /// What is left of it after ack timeouts.
    size: u16,
    resized_at: Instant,
    lone_timeouts: u32,
    /// For a queue that counts deliveries: from this count on, a message is suspect.
    suspect_from: Option<u64>,
    /// One at a time, until a message comes that is not suspect. A message that ends each run then
    /// spends only its own deliveries, and not those of a window full behind it.
    is_cautious: bool,
}

impl Window {
    pub(super) fn new(prefetch: u16, delivery_limit: Option<u32>) -> Self {
        Self {
            prefetch,
            size: prefetch,
            resized_at: Instant::now(),
            lone_timeouts: 0,
            suspect_from: delivery_limit.map(|limit| (limit / 4).max(1).into()),
            is_cautious: delivery_limit.is_some(),
        }
    }

    pub(super) fn size(&self) -> u16 {
        if self.is_cautious { 1 } else { self.size }
    }

    pub(super) fn full_size(&self) -> u16 {
        self.size
    }

    pub(super) fn restore(&mut self) {
        self.size = self.prefetch;
    }

    pub(super) fn note_arrival(&mut self, envelope: &Envelope) {
        self.is_cautious = self.is_cautious
            && envelope.redelivered()
            && envelope.earlier_deliveries() >= self.suspect_from;
    }

    pub(super) fn note_prompt_acks(&mut self, since: Instant) {
        let is_due = || since.elapsed() >= REGROWTH || self.resized_at.elapsed() >= SLOW_REGROWTH;
        if self.size < self.prefetch && is_due() {
            self.resize(self.size.saturating_mul(2));
        }
    }

    pub(super) fn note_loss(&mut self) {
        self.is_cautious = self.suspect_from.is_some();
    }

    /// Shrinks after an ack timeout on a subscription that had this `window`, and `received` so many
    /// in all. The answer is false if that cannot help.
    pub(super) fn shrink(&mut self, window: u16, received: u64) -> bool {
        self.resize(self.size.min(window) / 4);
        self.lone_timeouts = if received <= 1 { self.lone_timeouts + 1 } else { 0 };
        self.lone_timeouts < MOST_LONE_TIMEOUTS
    }

    fn resize(&mut self, size: u16) {
        (self.size, self.resized_at) = (size.clamp(1, self.prefetch), Instant::now());
    }
}
