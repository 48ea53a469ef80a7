//! A message's way through a queue: in, out to a client, and back or away.

use super::dead_letters::Reason;
use super::settings::Overflow;
use super::{ConsumerKey, Entry, Held, QueueId, Store, Timer};
use crate::machine::{Event, Removal};

/// What becomes of a delivered message.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fate {
    Requeue,
    Remove(Removal),
}

impl Store {
    /// Gives each queue a letter, and says whether none refused it.
    pub(crate) fn enqueue_all(&mut self, queues: &[QueueId], letter: Held) -> bool {
        let Some((&last, others)) = queues.split_last() else {
            self.memory.release(letter);
            return true;
        };
        let mut is_accepted = true;
        for &id in others {
            let copy = self.memory.share(&letter);
            is_accepted &= self.enqueue(id, copy);
        }
        self.enqueue(last, letter) && is_accepted
    }

    fn enqueue(&mut self, id: QueueId, letter: Held) -> bool {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| !queue.is_deleted) else {
            self.memory.release(letter);
            return true;
        };
        if queue.refuses(&letter) {
            if queue.settings.overflow == Overflow::RejectPublishToDeadLetters {
                self.dead_letter(id, &letter, Reason::MaxLength);
            }
            self.memory.release(letter);
            return false;
        }
        self.journal.record(|| Event::Enqueued {
            queue: queue.name.clone(),
            message: letter.message.clone(),
        });
        queue.push(letter, self.clock.now());
        queue.schedule(id, &mut self.due);
        true
    }

    /// Takes a queue's head for a client. It counts as unacked until it is passed to `settle`.
    pub(crate) fn take(&mut self, id: QueueId) -> Option<Entry> {
        let queue = self.queues.get_mut(&id)?;
        let entry = queue.take()?;
        if queue.ready.head_expiry().is_some() {
            self.drop_expired(id);
        }
        Some(entry)
    }

    pub(crate) fn settle(&mut self, id: QueueId, entry: Entry, fate: Fate) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        queue.unacked -= 1;
        let cause = match fate {
            Fate::Remove(cause) => cause,
            Fate::Requeue if queue.is_deleted => Removal::Purged,
            Fate::Requeue => {
                queue.ready.requeue(entry);
                queue.has_requeued = true;
                return queue.schedule(id, &mut self.due);
            }
        };
        self.journal.record(|| Event::Removed {
            queue: queue.name.clone(),
            message: entry.letter.message.clone(),
            cause,
        });
        if queue.is_deleted {
            if queue.unacked == 0 {
                self.queues.remove(&id);
            }
        } else if let Some(reason) = Reason::of(cause) {
            self.dead_letter(id, &entry.letter, reason);
        }
        self.memory.release(entry.letter);
    }

    /// Removes the ready messages, and counts them.
    pub(crate) fn purge(&mut self, id: QueueId) -> usize {
        let count = self.queue(id).ready.len();
        (0..count).for_each(|_| self.remove_head(id, Removal::Purged));
        count
    }

    /// Whether `next_cancelled` or `next_turn` has anything to do.
    pub(crate) fn has_work(&self) -> bool {
        !self.due.is_empty() || !self.cancelled.is_empty() || !self.dead_letters.is_empty()
    }

    /// Takes out of its line a consumer whose queue has a message. Queues take turns.
    ///
    /// As on RabbitMQ, a new message is offered to consumers before its queue's limits judge it,
    /// and a requeued one after. Dead letters arrive one at a time for the same reason.
    pub(crate) fn next_turn(&mut self) -> Option<ConsumerKey> {
        loop {
            let Some(&id) = self.due.front() else {
                let (id, letter) = self.dead_letters.pop_front()?;
                self.enqueue(id, letter);
                continue;
            };
            let Some(queue) = self.queues.get_mut(&id) else {
                self.due.pop_front();
                continue;
            };
            if queue.has_requeued {
                queue.has_requeued = false;
            } else if queue.can_deliver() {
                self.due.rotate_left(1);
                return queue.consumers.next();
            } else {
                queue.is_due = false;
                self.due.pop_front();
            }
            if queue.may_lose_head() {
                self.drop_excess(id);
                self.drop_expired(id);
            }
        }
    }

    fn drop_excess(&mut self, id: QueueId) {
        while self.queue(id).must_drop_head() {
            self.remove_head(id, Removal::Overflowed);
        }
    }

    /// As on RabbitMQ, a message expires only at the head: one behind a live message waits.
    fn drop_expired(&mut self, id: QueueId) {
        let now = self.clock.now();
        while self.queue(id).ready.head_expiry().is_some_and(|expiry| expiry <= now) {
            self.remove_head(id, Removal::Expired);
        }
        // A timer that is early does no harm, so a busy queue seldom has to move its own.
        if let Some(queue) = self.queues.get_mut(&id)
            && let Some(expiry) = queue.ready.head_expiry()
            && queue.head_timer.is_none_or(|due| expiry < due)
        {
            self.clock.set(Timer::Head(id), &mut queue.head_timer, Some(expiry));
        }
    }

    pub(crate) fn handle_head_timer(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.head_timer = None;
            self.drop_expired(id);
        }
    }

    fn remove_head(&mut self, id: QueueId, cause: Removal) {
        if let Some(entry) = self.queues.get_mut(&id).and_then(|queue| queue.take()) {
            self.settle(id, entry, Fate::Remove(cause));
        }
    }
}
