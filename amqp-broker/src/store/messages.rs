//! A message's way through a queue: in, out to a client, and back or away.

use std::borrow::Cow;

use leveret_codec::{Message, ShortStr};

use super::backlog::Entry;
use super::{Store, quorum, streams};
use crate::model::{
    Address, ConsumerKey, Event, MessageRef, Moment, Overflow, QueueId, QueueType, Reason, Removal,
};

/// A message that a client has been given. It counts as unacked until [`Store::settle`] has it.
#[derive(Debug)]
#[must_use]
pub(crate) struct Checkout {
    pub(crate) queue: QueueId,
    /// None for `basic.get`.
    consumer: Option<ConsumerKey>,
    entry: Entry,
}

/// What becomes of a delivered message.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Settlement {
    Requeue(Requeue),
    Remove(Removal),
}

/// Why a message comes back. Only quorum queues care.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Requeue {
    /// By `basic.nack` or `basic.recover`.
    Nacked,
    Rejected,
    ChannelClosed,
    TimedOut,
}

impl Checkout {
    pub(crate) fn address(&self) -> &Address {
        &self.entry.stored.address
    }

    pub(crate) fn is_redelivered(&self) -> bool {
        self.entry.returns > 0
    }
}

/// In.
impl Store {
    /// Gives each queue a message, and says whether none refused it.
    pub(crate) fn enqueue_all(&mut self, queues: &[QueueId], stored: MessageRef) -> bool {
        let Some((&last, others)) = queues.split_last() else {
            self.memory.release(stored);
            return true;
        };
        let mut is_accepted = true;
        for &id in others {
            let copy = self.memory.share(&stored);
            is_accepted &= self.enqueue(id, copy);
        }
        self.enqueue(last, stored) && is_accepted
    }

    /// Gives each queue a message that nobody waits to have confirmed, between deliveries.
    pub(super) fn send_to(&mut self, queues: Vec<QueueId>, stored: MessageRef) {
        self.arriving.extend(queues.into_iter().map(|id| (id, self.memory.share(&stored))));
        self.memory.release(stored);
    }

    pub(super) fn enqueue(&mut self, id: QueueId, stored: MessageRef) -> bool {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| !queue.is_deleted) else {
            self.memory.release(stored);
            return true;
        };
        if queue.refuses(&stored) {
            if queue.settings.overflow == Overflow::RejectPublishToDeadLetters {
                self.dead_letter(id, &stored, Reason::MaxLength);
            }
            self.memory.release(stored);
            return false;
        }
        self.events.record(|| Event::Enqueued {
            queue: queue.definition.name.clone(),
            message: stored.message.clone(),
        });
        if queue.log.is_some() {
            self.append(id, stored);
        } else {
            queue.push(stored, self.clock.now(), self.like);
            queue.schedule(id, &mut self.due);
        }
        true
    }
}

/// Out.
impl Store {
    /// Whether `next_cancelled` or `next_turn` has anything to do.
    pub(crate) fn has_work(&self) -> bool {
        !(self.due.is_empty()
            && self.cancelled.is_empty()
            && self.arriving.is_empty()
            && self.forwarding.is_empty())
    }

    /// A waiting consumer whose queue has a message. It waits no longer. Queues take turns.
    ///
    /// As on RabbitMQ, a new message is offered to consumers before its queue's limits judge it,
    /// and a requeued one after. Dead letters arrive one at a time for the same reason.
    pub(crate) fn next_turn(&mut self) -> Option<ConsumerKey> {
        loop {
            let Some(&id) = self.due.front() else {
                if let Some((id, stored)) = self.arriving.pop_front() {
                    self.enqueue(id, stored);
                } else {
                    let id = self.forwarding.pop_first()?;
                    self.forward_dead_letter(id);
                }
                continue;
            };
            let Some(queue) = self.queues.get_mut(&id) else {
                self.due.pop_front();
                continue;
            };
            // A quorum queue's length alone never judges a message before its consumers have.
            let spares_excess = queue.is_unchecked && queue.quorum.is_some();
            if queue.is_unchecked {
                queue.is_unchecked = false;
            } else if queue.can_deliver() {
                self.due.rotate_left(1);
                return queue.consumers.next();
            } else {
                queue.is_due = false;
                self.due.pop_front();
            }
            if queue.may_lose_head() {
                if !spares_excess && queue.must_drop_head() {
                    self.drop_excess(id);
                }
                self.drop_expired(id);
            }
        }
    }

    /// Takes the next message for a consumer, or with none for `basic.get`.
    pub(crate) fn take(&mut self, id: QueueId, consumer: Option<ConsumerKey>) -> Option<Checkout> {
        let queue = self.queues.get_mut(&id)?;
        let entry = match queue.log {
            Some(_) => self.read(id, consumer?)?,
            None => queue.pop()?,
        };
        let queue = self.queues.get_mut(&id)?;
        queue.unacked += 1;
        queue.quorum.iter_mut().for_each(|quorum| quorum.add_held(consumer));
        if queue.ready.head_expiry().is_some() {
            self.drop_expired(id);
        }
        Some(Checkout { queue: id, consumer, entry })
    }

    /// A message as its client is to see it, with the headers that its queue adds.
    pub(crate) fn outgoing<'a>(
        &self,
        Checkout { queue, entry, .. }: &'a Checkout,
    ) -> Cow<'a, Message> {
        let rewritten = match self.queue(*queue).definition.kind {
            QueueType::Stream => streams::as_read(&entry.stored, entry.position).ok(),
            QueueType::Quorum if entry.returns > 0 => {
                let acquired = if self.like.counts_only_failures() { entry.returns } else { 0 };
                let counts = [("x-delivery-count", entry.failures), ("x-acquired-count", acquired)];
                let headers = counts.into_iter().filter(|(_, count)| *count > 0);
                let headers = headers
                    .map(|(name, count)| (ShortStr::from_static(name), i64::from(count).into()));
                entry.stored.with_headers(headers).ok()
            }
            _ => None,
        };
        rewritten.map_or(Cow::Borrowed(&entry.stored.message), Cow::Owned)
    }
}

/// Back, or away.
impl Store {
    pub(crate) fn settle(&mut self, checkout: Checkout, settlement: Settlement) {
        let Checkout { queue: id, consumer, entry } = checkout;
        let Some(queue) = self.queues.get_mut(&id) else { return };
        queue.unacked -= 1;
        if let Some(quorum) = &mut queue.quorum {
            quorum.remove_held(consumer);
            queue.promote_consumer();
            queue.schedule(id, &mut self.due);
        }
        let is_last = queue.is_deleted && queue.unacked == 0;
        match settlement {
            // To a stream, any settlement only makes room for another delivery.
            _ if queue.log.is_some() => self.memory.release(entry.stored),
            Settlement::Remove(cause) => self.remove(id, entry.stored, cause),
            Settlement::Requeue(_) if queue.is_deleted => {
                self.remove(id, entry.stored, Removal::Purged);
            }
            Settlement::Requeue(why) => self.requeue(id, entry, why),
        }
        if is_last {
            self.queues.remove(&id);
        }
    }

    fn requeue(&mut self, id: QueueId, mut entry: Entry, why: Requeue) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let has_failed = matches!(why, Requeue::Rejected | Requeue::ChannelClosed)
            || !self.like.counts_only_failures();
        entry.returns = entry.returns.saturating_add(1);
        entry.failures = entry.failures.saturating_add(has_failed.into());
        let limit = queue.settings.delivery_limit;
        if limit.is_some_and(|limit| entry.failures > limit) {
            return self.remove(id, entry.stored, Removal::DeliveryLimit);
        }
        let delay =
            queue.settings.delayed_retry.and_then(|it| it.delay(has_failed, entry.failures));
        let is_plain_return =
            why == Requeue::Nacked || why == Requeue::Rejected && !self.like.counts_only_failures();
        match (&mut queue.quorum, delay) {
            (None, _) => queue.ready.restore(entry),
            (Some(quorum), Some(delay)) => {
                quorum.delay(entry, self.clock.now() + delay);
                return self.wake_by(id, self.clock.now() + delay);
            }
            // With no limit, a message that always fails would hold up the others for ever. It
            // goes to the back, and loses its priority.
            (Some(_), None) if limit.is_none() && is_plain_return => {
                queue.ready.push(Entry { priority: quorum::priority(None, self.like), ..entry });
            }
            (Some(_), None) => queue.ready.push_returned(entry),
        }
        queue.is_unchecked = true;
        queue.schedule(id, &mut self.due);
    }

    pub(super) fn end_retry_delays(&mut self, id: QueueId) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let Some(quorum) = &mut queue.quorum else { return };
        while let Some(entry) = quorum.pop_delayed(self.clock.now()) {
            queue.ready.push_returned(entry);
        }
        let next = quorum.next_delay_end();
        queue.schedule(id, &mut self.due);
        next.into_iter().for_each(|due| self.wake_by(id, due));
    }

    /// Removes the ready messages, and counts them.
    pub(super) fn purge(&mut self, id: QueueId) -> usize {
        let count = self.queue(id).ready.len();
        (0..count).for_each(|_| self.remove_head(id, Removal::Purged));
        self.queues.entry(id).and_modify(|queue| queue.ready.restart_turns());
        count
    }

    /// Drops the retries and dead letters that a quorum queue holds back.
    pub(super) fn drop_withheld(&mut self, id: QueueId) {
        while let Some(quorum) = self.queues.get_mut(&id).and_then(|queue| queue.quorum.as_mut()) {
            quorum.retry_stuck();
            if let Some(entry) = quorum.pop_delayed(Moment::MAX) {
                self.remove(id, entry.stored, Removal::Purged);
            } else if let Some(discarded) = quorum.pop_discarded() {
                self.memory.release(discarded.stored);
            } else {
                break;
            }
        }
    }

    pub(super) fn drop_excess(&mut self, id: QueueId) {
        while self.queue(id).has_excess() {
            self.remove_head(id, Removal::Overflowed);
        }
    }

    /// As on RabbitMQ, a message expires only at the head: one behind a live message waits.
    pub(super) fn drop_expired(&mut self, id: QueueId) {
        while let Some(expiry) = self.queue(id).ready.head_expiry() {
            if expiry > self.clock.now() {
                return self.wake_by(id, expiry);
            }
            self.remove_head(id, Removal::Expired);
        }
    }

    fn remove_head(&mut self, id: QueueId, cause: Removal) {
        if let Some(entry) = self.queues.get_mut(&id).and_then(|queue| queue.pop()) {
            self.remove(id, entry.stored, cause);
        }
    }

    /// Ends a queue's hold on a message that it has already taken out.
    pub(super) fn remove(&mut self, id: QueueId, stored: MessageRef, cause: Removal) {
        let queues = &self.queues;
        self.events.record(|| Event::Removed {
            queue: queues[&id].definition.name.clone(),
            message: stored.message.clone(),
            cause,
        });
        if let Some(reason) = Reason::of(cause).filter(|_| !queues[&id].is_deleted) {
            self.dead_letter(id, &stored, reason);
        }
        self.memory.release(stored);
    }
}
