//! What happens to a client that leaves a delivery unacked for too long.

use std::collections::BTreeSet;
use std::time::Duration;

use leveret_codec::basic;

use super::Channel;
use crate::machine::outbox::Outbox;
use crate::model::{Moment, Refusal};
use crate::store::{Requeue, Settlement, Store, Timer};

/// How often a channel looks again while its oldest delivery has no time limit.
const RECHECK: Duration = Duration::from_secs(60);

impl Channel {
    /// Notes that the delivery with this tag must be settled by `deadline`.
    pub(super) fn watch(&mut self, tag: u64, deadline: Moment, store: &mut Store) {
        if store.like.cancels_on_ack_timeout() {
            self.deadlines.insert((deadline, tag));
        }
        if self.unacked_timer.is_none_or(|due| deadline < due) {
            self.set_unacked_timer(Some(deadline), store);
        }
    }

    /// Deals with the deliveries that are overdue. A refusal closes the channel.
    pub(crate) fn check_unacked(
        &mut self,
        can_cancel: bool,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        let due = match store.like.cancels_on_ack_timeout() {
            true => self.take_back_overdue(can_cancel, store, outbox)?,
            false => self.check_oldest(store.clock.now())?,
        };
        self.set_unacked_timer(due, store);
        Ok(())
    }

    /// RabbitMQ 4.2 looks at no other. Returns when to look again.
    fn check_oldest(&self, now: Moment) -> Result<Option<Moment>, Refusal> {
        let Some((_, oldest)) = self.unacked.first_key_value() else { return Ok(None) };
        match oldest.deadline {
            Some(deadline) if deadline <= now => {
                let millis = (deadline - oldest.sent).as_millis() as i128;
                Err(Refusal::AckTimeout { channel: self.number, millis })
            }
            deadline => Ok(deadline.or(Some(now + RECHECK))),
        }
    }

    /// RabbitMQ 4.3 requeues them and tells the client that their consumers are cancelled, but the
    /// channel keeps both the tags and the consumers. Returns when to look again.
    fn take_back_overdue(
        &mut self,
        can_cancel: bool,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<Option<Moment>, Refusal> {
        let mut told = BTreeSet::new();
        while let Some(&(deadline, tag)) = self.deadlines.first() {
            if deadline > store.clock.now() {
                return Ok(Some(deadline));
            }
            self.deadlines.pop_first();
            let Some(unacked) = self.unacked.get_mut(&tag) else { continue };
            let Some(checkout) = unacked.checkout.take() else { continue };
            store.settle(checkout, Settlement::Requeue(Requeue::TimedOut));
            let consumer = unacked.consumer.and_then(|serial| self.consumers.get_mut(&serial));
            let Some(consumer) = consumer.filter(|_| can_cancel) else {
                return Err(Refusal::AckTimeout { channel: self.number, millis: -1 });
            };
            let (key, consumer_tag) = (consumer.key, consumer.tag().clone());
            consumer.overdue += 1;
            store.unsubscribe(consumer.queue, key);
            if told.insert(key) {
                outbox.method(self.number, &basic::Cancel { consumer_tag, no_wait: true });
            }
            self.release_window(key.serial, store);
        }
        Ok(None)
    }

    /// A consumer starts again once its client has settled all that was taken back from it,
    /// unless its queue has gone meanwhile.
    pub(super) fn settle_overdue(&mut self, serial: u64, store: &mut Store) {
        if let Some(consumer) = self.consumers.get_mut(&serial) {
            consumer.overdue -= 1;
            let key = consumer.key;
            if consumer.overdue == 0 && !store.add_consumer(consumer.queue, key, false) {
                self.remove_consumer(key, store);
            }
        }
    }

    pub(super) fn set_unacked_timer(&mut self, due: Option<Moment>, store: &mut Store) {
        let timer = Timer::Unacked(self.connection, self.number);
        store.clock.set(timer, &mut self.unacked_timer, due);
    }
}
