//! Deliveries that a client holds, and how it acks them or gives them back.

use std::time::Duration;

use leveret_codec::basic;

use super::Channel;
use crate::machine::Removal;
use crate::machine::outbox::Outbox;
use crate::machine::refusal::Refusal;
use crate::machine::store::{Entry, Fate, Moment, QueueId, Store, Timer};

/// How often a channel looks again while its oldest delivery has no time limit.
const RECHECK: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Unacked {
    queue: QueueId,
    entry: Entry,
    /// The serial number of its consumer, unless it came by `basic.get`.
    consumer: Option<u64>,
    sent: Moment,
}

impl Channel {
    /// Keeps the message just sent under the last delivery tag, unless no ack will come.
    pub(super) fn note_sent(
        &mut self,
        queue: QueueId,
        entry: Entry,
        consumer: Option<u64>,
        no_ack: bool,
        store: &mut Store,
    ) {
        if no_ack {
            return store.settle(queue, entry, Fate::Remove(Removal::SentNoAck));
        }
        let sent = store.clock.now();
        self.unacked.insert(self.last_delivery_tag, Unacked { queue, entry, consumer, sent });
        if self.unacked_timer.is_none()
            && let Some(timeout) = store.consumer_timeout(queue)
        {
            self.set_unacked_timer(Some(sent.saturating_add(timeout)), store);
        }
    }

    /// Refuses to go on if the oldest delivery has been held for too long. RabbitMQ, too, looks
    /// at no other.
    pub(crate) fn check_unacked(&mut self, store: &mut Store) -> Result<(), Refusal> {
        let now = store.clock.now();
        let mut due = None;
        if let Some((_, oldest)) = self.unacked.first_key_value() {
            due = Some(match store.consumer_timeout(oldest.queue) {
                Some(timeout) if now - oldest.sent >= timeout => {
                    return Err(Refusal::AckTimeout {
                        channel: self.number,
                        millis: timeout.as_millis(),
                    });
                }
                Some(timeout) => oldest.sent.saturating_add(timeout),
                None => now + RECHECK,
            });
        }
        self.set_unacked_timer(due, store);
        Ok(())
    }

    pub(super) fn set_unacked_timer(&mut self, due: Option<Moment>, store: &mut Store) {
        let timer = Timer::Unacked(self.client.connection, self.number);
        store.clock.set(timer, &mut self.unacked_timer, due);
    }

    pub(super) fn settle(
        &mut self,
        tag: u64,
        multiple: bool,
        fate: Fate,
        store: &mut Store,
    ) -> Result<(), Refusal> {
        if multiple && tag == 0 {
            self.settle_up_to(u64::MAX, fate, store);
            return Ok(());
        }
        // Even with `multiple`, the tag itself must be unsettled.
        let named = self.unacked.remove(&tag).ok_or(Refusal::UnknownTag(tag))?;
        if multiple {
            self.settle_up_to(tag, fate, store);
        }
        self.settle_one(tag, named, fate, store);
        Ok(())
    }

    pub(super) fn recover(
        &mut self,
        requeue: bool,
        no_wait: bool,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        if !requeue {
            return Err(Refusal::Unimplemented("requeue=false"));
        }
        self.requeue_all(store);
        self.reply(&basic::RecoverOk, no_wait, outbox);
        Ok(())
    }

    /// Takes effect at once, even in a transaction.
    pub(super) fn requeue_all(&mut self, store: &mut Store) {
        while let Some((_, unacked)) = self.unacked.pop_first() {
            self.apply(unacked, Fate::Requeue, store);
        }
    }

    fn settle_up_to(&mut self, tag: u64, fate: Fate, store: &mut Store) {
        while let Some(oldest) = self.unacked.first_entry().filter(|oldest| *oldest.key() <= tag) {
            let (tag, unacked) = oldest.remove_entry();
            self.settle_one(tag, unacked, fate, store);
        }
    }

    fn settle_one(&mut self, tag: u64, unacked: Unacked, fate: Fate, store: &mut Store) {
        match &mut self.transaction {
            Some(transaction) => transaction.settle(tag, unacked, fate),
            None => self.apply(unacked, fate, store),
        }
    }

    pub(super) fn apply(&mut self, unacked: Unacked, fate: Fate, store: &mut Store) {
        store.settle(unacked.queue, unacked.entry, fate);
        if let Some(serial) = unacked.consumer {
            self.release_window(serial, store);
        }
    }
}
