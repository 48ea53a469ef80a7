//! A loop of publishes or receives that never has to wait must still let the driver run.
//!
//! Tokio makes a task yield after 128 units of budget, and each yield costs a write. A message is so
//! cheap that at a unit each, those writes would cost as much as the messages.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU16, Ordering};
use std::task::{Context, Poll, ready};

use tokio::task::coop;

const UNITS_PER_YIELD: u16 = 128;
const MOST_MESSAGES_PER_UNIT: u16 = 4;

#[derive(Debug)]
pub(super) struct Budget {
    messages_per_unit: u16,
    /// How many may go before the next unit is spent. Tasks that share it may miscount.
    left: AtomicU16,
}

impl Budget {
    pub(super) fn for_publisher() -> Self {
        Self { messages_per_unit: MOST_MESSAGES_PER_UNIT, left: AtomicU16::new(0) }
    }

    /// The acks go out after about half of the prefetch, so that the broker need not stop.
    pub(super) fn for_consumer(prefetch: u16) -> Self {
        let messages_per_unit =
            prefetch.div_ceil(2 * UNITS_PER_YIELD).clamp(1, MOST_MESSAGES_PER_UNIT);
        Self { messages_per_unit, left: AtomicU16::new(0) }
    }

    #[inline]
    pub(super) async fn spend(&self) {
        poll_fn(|cx| self.poll_spend(cx)).await;
    }

    #[inline]
    pub(super) fn poll_spend(&self, cx: &mut Context<'_>) -> Poll<()> {
        let left = match self.left.load(Ordering::Relaxed) {
            0 => {
                ready!(coop::poll_proceed(cx)).made_progress();
                self.messages_per_unit
            }
            left => left,
        };
        self.left.store(left - 1, Ordering::Relaxed);
        Poll::Ready(())
    }
}
