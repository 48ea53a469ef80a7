//! Deliveries that a client holds, and how it acks them or gives them back.

use std::time::Duration;

use leveret_codec::basic;

use super::Channel;
use crate::machine::outbox::Outbox;
use crate::model::{Moment, Refusal, Removal};
use crate::store::{Checkout, Requeue, Settlement, Store};

#[derive(Debug)]
pub(super) struct Unacked {
    /// None once its queue has taken it back for being overdue.
    pub(super) checkout: Option<Checkout>,
    /// The serial number of its consumer, unless it came by `basic.get`.
    pub(super) consumer: Option<u64>,
    pub(super) sent: Moment,
    pub(super) deadline: Option<Moment>,
}

impl Channel {
    /// Keeps the message just sent under the last delivery tag, unless no ack will come. `timeout`
    /// is what its consumer asked for.
    pub(super) fn note_sent(
        &mut self,
        checkout: Checkout,
        consumer: Option<u64>,
        no_ack: bool,
        timeout: Option<Duration>,
        store: &mut Store,
    ) {
        if no_ack {
            return store.settle(checkout, Settlement::Remove(Removal::SentNoAck));
        }
        let (tag, sent) = (self.last_delivery_tag, store.clock.now());
        let deadline = store.ack_timeout(checkout.queue, timeout).map(|it| sent.saturating_add(it));
        self.unacked.insert(tag, Unacked { checkout: Some(checkout), consumer, sent, deadline });
        if let Some(deadline) = deadline {
            self.watch(tag, deadline, store);
        }
    }

    pub(super) fn settle(
        &mut self,
        tag: u64,
        multiple: bool,
        settlement: Settlement,
        store: &mut Store,
    ) -> Result<(), Refusal> {
        if !multiple {
            let unacked = self.unacked.remove(&tag).ok_or(Refusal::UnknownTag(tag))?;
            self.settle_one(tag, unacked, settlement, store);
            return Ok(());
        }
        let last = match tag {
            0 => u64::MAX,
            // Even with `multiple`, the tag itself must be unsettled.
            _ if !self.unacked.contains_key(&tag) => return Err(Refusal::UnknownTag(tag)),
            _ => tag,
        };
        for (tag, unacked) in self.take_up_to(last) {
            self.settle_one(tag, unacked, settlement, store);
        }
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
            return Err(Refusal::Unsupported("requeue=false".into()));
        }
        // It takes effect at once, even in a transaction.
        for (tag, unacked) in self.take_up_to(u64::MAX) {
            self.apply(tag, unacked, Settlement::Requeue(Requeue::Nacked), store);
        }
        self.reply(&basic::RecoverOk, no_wait, outbox);
        Ok(())
    }

    /// A quorum queue shows the order: each consumer's messages, and then those of `basic.get` by
    /// their tags as text, so that 10 comes before 2.
    pub(super) fn requeue_on_close(&mut self, store: &mut Store) {
        let mut all = self.take_up_to(u64::MAX);
        all.sort_by_cached_key(|(tag, unacked)| unacked.consumer.ok_or_else(|| tag.to_string()));
        for (tag, unacked) in all {
            self.apply(tag, unacked, Settlement::Requeue(Requeue::ChannelClosed), store);
        }
    }

    /// In the order in which RabbitMQ settles them: those of `basic.get`, then each consumer's.
    fn take_up_to(&mut self, last: u64) -> Vec<(u64, Unacked)> {
        let mut taken: Vec<_> = self.unacked.extract_if(..=last, |_, _| true).collect();
        taken.sort_by_key(|(_, unacked)| unacked.consumer);
        taken
    }

    fn settle_one(
        &mut self,
        tag: u64,
        unacked: Unacked,
        settlement: Settlement,
        store: &mut Store,
    ) {
        match &mut self.transaction {
            Some(transaction) => transaction.settle(tag, unacked, settlement),
            None => self.apply(tag, unacked, settlement, store),
        }
    }

    pub(super) fn apply(
        &mut self,
        tag: u64,
        unacked: Unacked,
        settlement: Settlement,
        store: &mut Store,
    ) {
        let Unacked { checkout, consumer, deadline, .. } = unacked;
        if let Some(deadline) = deadline {
            self.deadlines.remove(&(deadline, tag));
        }
        if let Some(checkout) = checkout {
            store.settle(checkout, settlement);
            consumer.into_iter().for_each(|serial| self.release_window(serial, store));
        } else if let Some(serial) = consumer {
            self.settle_overdue(serial, store);
        }
    }
}
