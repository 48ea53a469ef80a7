//! Warnings of the ways in which a broker takes back, repeats or drops a job's messages.

use std::time::Duration;

use leveret_codec::Escaped;
use leveret_conn::{Envelope, Error, QueueType, Status};
use tokio::time::{sleep, timeout};

use super::context::SplitContext;
use super::ledger::SharedLedger;
use crate::rabbit::is_missing;

/// How long a job that has ended waits to hear whether its queue is still there.
const LAST_LOOK: Duration = Duration::from_secs(2);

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
    warns_from: u64,
}

impl DeliveryLimit {
    pub(super) fn new(limit: u32) -> Self {
        Self { limit, warns_from: (u64::from(limit) * 3 / 4).max(1) }
    }

    pub(super) fn check(&mut self, redelivered: &Envelope) {
        if let Some(count) = redelivered.earlier_deliveries()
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

/// For a message that the client has refused, whose count of deliveries is therefore not known.
pub(super) fn warn_of_spent_delivery(queue: &SplitContext) {
    if queue.queue_type == Some(QueueType::Quorum) {
        tracing::warn!(
            "each run that fails at this message spends one of its deliveries; after {} quorum \
             queue \"{}\" drops it, unless the queue has a dead-letter exchange",
            queue.reader.source.delivery_limit,
            Escaped::new(&queue.label)
        );
    }
}

/// No client can read a queue's delivery limit, or see a message that was dropped on its way.
pub(super) fn warn_of_spent_deliveries(queue: &SplitContext) {
    if queue.queue_type == Some(QueueType::Quorum) && queue.is_first_loss() {
        tracing::warn!(
            "each consumer that is lost spends a delivery of every message sent to it; past its \
             x-delivery-limit, quorum queue \"{}\" drops them unless it has a dead-letter exchange",
            Escaped::new(&queue.label)
        );
    }
}

pub(super) fn warn_of_lost_acks(cause: &Error) {
    tracing::warn!("the last acks may be lost, and their messages then come again: {cause}");
}

/// For a job that has ended before its queue was empty.
pub(super) async fn warn_if_queue_is_gone(queue: &SplitContext) {
    let connection = &queue.reader.connection;
    if queue.found.is_some()
        && matches!(connection.status(), Status::Ready)
        && let Ok(Err(refusal)) = timeout(LAST_LOOK, connection.inspect_queue(queue.name())).await
        && is_missing(&refusal)
    {
        warn_that_queue_is_gone(queue);
    }
}

pub(super) fn warn_that_queue_is_gone(queue: &SplitContext) {
    tracing::warn!(
        "queue \"{}\" is gone, with any messages that it still held; an auto-delete queue goes \
             with its last consumer",
        Escaped::new(&queue.label)
    );
}
