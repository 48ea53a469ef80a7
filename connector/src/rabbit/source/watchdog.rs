//! Warnings of the two ways in which a broker takes back or drops what a slow job holds.

use std::time::Duration;

use leveret_conn::Properties;
use tokio::time::sleep;

use super::ledger::SharedLedger;

/// Warns whenever messages have gone unacked for most of the broker's timeout.
pub(super) async fn watch_consumer_timeout(ledger: SharedLedger, consumer_timeout: Duration) {
    let mut warned_of = None;
    loop {
        sleep((consumer_timeout / 20).max(Duration::from_millis(50))).await;
        let since = ledger.lock().waiting_since();
        let held = since.map(|since| since.elapsed()).unwrap_or_default();
        if held > consumer_timeout / 4 * 3 && since != warned_of {
            warned_of = since;
            tracing::warn!(
                "messages have waited {held:.0?} for a checkpoint; after {consumer_timeout:?} the \
                 broker takes them back"
            );
        }
    }
}

/// Warns each time that a message has come nearer to its queue's delivery limit than any before.
#[derive(Debug)]
pub(super) struct DeliveryLimit {
    limit: u32,
    warns_from: i64,
}

impl DeliveryLimit {
    pub(super) fn new(limit: u32) -> Self {
        Self { limit, warns_from: (i64::from(limit) * 3 / 4).max(1) }
    }

    pub(super) fn check(&mut self, redelivered: &Properties) {
        if let Some(count) = integer_header(redelivered, "x-delivery-count")
            && count >= self.warns_from
        {
            self.warns_from = count.saturating_add(1);
            tracing::warn!(
                "a message has been redelivered {count} times; after {} a quorum queue drops it, \
                 unless the queue has a dead-letter exchange",
                self.limit
            );
        }
    }
}

pub(super) fn integer_header(properties: &Properties, name: &str) -> Option<i64> {
    properties.headers().ok()??.get(name)?.as_i64()
}
