//! What connections share: the vhosts, the queues, and every message from its arrival to its removal.

mod backlog;
mod memory;
mod queue;
mod settings;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use leveret_codec::ShortStr;

use self::backlog::Backlog;
pub(super) use self::backlog::Entry;
pub(super) use self::memory::Held;
use self::memory::Memory;
use self::queue::Queue;
pub use self::queue::QueueState;
pub(super) use self::settings::Settings;
use super::events::Journal;
use super::vhost::{Vhost, VhostId};
use super::{Access, Config, ConnectionId, Event, Removal};

#[derive(Debug)]
pub(super) struct Store {
    queues: BTreeMap<QueueId, Queue>,
    vhosts: Vec<Vhost>,
    vhost_ids: BTreeMap<Vec<u8>, VhostId>,
    /// The exclusive queues of each connection that has any.
    owned: BTreeMap<ConnectionId, BTreeSet<QueueId>>,
    serial: u64,
    /// Queues that may have a message to deliver or to drop.
    due: VecDeque<QueueId>,
    /// Consumers whose channels have yet to learn that they are cancelled.
    cancelled: VecDeque<ConsumerKey>,
    pub(super) access: Access,
    pub(super) message_limit: u64,
    pub(super) memory: Memory,
    pub(super) faults: Faults,
    pub(super) journal: Journal,
}

#[derive(Debug, Default)]
pub(super) struct Faults {
    pub(super) nack_publishes: bool,
    pub(super) hold_confirms: bool,
}

/// Never reused, so that a late ack cannot touch a new queue of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueueId(u64);

/// Where a queue finds its consumer. The serial number is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ConsumerKey {
    pub(super) serial: u64,
    pub(super) connection: ConnectionId,
    pub(super) channel: u16,
}

/// What becomes of a delivered message.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fate {
    Requeue,
    Remove(Removal),
}

/// Queues.
impl Store {
    pub(super) fn new(Config { limits, access }: Config) -> Self {
        let names = access.vhosts().into_iter().map(<[u8]>::to_vec);
        let vhost_ids: BTreeMap<_, _> = names.zip((0..).map(VhostId)).collect();
        Self {
            queues: BTreeMap::new(),
            vhosts: vhost_ids.keys().map(|_| Vhost::new()).collect(),
            vhost_ids,
            owned: BTreeMap::new(),
            serial: 0,
            due: VecDeque::new(),
            cancelled: VecDeque::new(),
            access,
            message_limit: limits.message_bytes,
            memory: Memory::new(limits.memory_bytes),
            faults: Faults::default(),
            journal: Journal::default(),
        }
    }

    /// A number that it has not given before.
    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn find_vhost(&self, name: &[u8]) -> Option<VhostId> {
        self.vhost_ids.get(name).copied()
    }

    pub(super) fn vhost(&self, id: VhostId) -> &Vhost {
        &self.vhosts[id.0]
    }

    pub(super) fn vhost_mut(&mut self, id: VhostId) -> &mut Vhost {
        &mut self.vhosts[id.0]
    }

    pub(super) fn find(&self, vhost: &str, queue: &str) -> Option<QueueId> {
        self.vhost(self.find_vhost(vhost.as_bytes())?).queue(queue.as_bytes())
    }

    pub(super) fn find_everywhere(&self, queue: &str) -> Vec<QueueId> {
        self.vhosts.iter().filter_map(|vhost| vhost.queue(queue.as_bytes())).collect()
    }

    /// A queue that was just found, or that has an unsettled delivery.
    pub(super) fn queue(&self, id: QueueId) -> &Queue {
        &self.queues[&id]
    }

    pub(super) fn create(&mut self, vhost: VhostId, name: ShortStr, settings: Settings) -> QueueId {
        let id = QueueId(self.next_serial());
        if let Some(owner) = settings.owner {
            self.owned.entry(owner).or_default().insert(id);
        }
        self.vhost_mut(vhost).add_queue(name.clone(), id);
        self.queues.insert(id, Queue::new(vhost, name, settings));
        id
    }

    /// Removes the ready messages, and counts them.
    pub(super) fn purge(&mut self, id: QueueId) -> usize {
        let count = self.queue(id).ready.len();
        (0..count).for_each(|_| self.remove_head(id, Removal::Purged));
        count
    }

    /// Deletes a queue, and counts the ready messages that went with it.
    pub(super) fn delete(&mut self, id: QueueId) -> usize {
        let count = self.purge(id);
        self.cancel_consumers(id);
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.is_deleted = true;
            self.vhosts[queue.vhost.0].remove_queue(&queue.name);
            if let Some(owned) = queue.settings.owner.and_then(|owner| self.owned.get_mut(&owner)) {
                owned.remove(&id);
            }
            if queue.unacked == 0 {
                self.queues.remove(&id);
            }
        }
        count
    }

    pub(super) fn delete_exclusive_queues(&mut self, owner: ConnectionId) {
        for id in self.owned.remove(&owner).unwrap_or_default() {
            self.delete(id);
        }
    }
}

/// Messages.
impl Store {
    /// Gives each queue a letter, and says whether none refused it.
    pub(super) fn enqueue_all(&mut self, queues: &[QueueId], letter: Held) -> bool {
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
        if queue.settings.rejects_at(queue.ready.len()) {
            self.memory.release(letter);
            return false;
        }
        self.journal.record(|| Event::Enqueued {
            queue: queue.name.clone(),
            message: letter.message.clone(),
        });
        queue.ready.push(letter);
        schedule(&mut self.due, id, queue);
        true
    }

    /// Takes a queue's head, which counts as unacked until it is passed to `settle`.
    pub(super) fn take(&mut self, id: QueueId) -> Option<Entry> {
        let queue = self.queues.get_mut(&id)?;
        let entry = queue.ready.pop()?;
        queue.unacked += 1;
        Some(entry)
    }

    pub(super) fn settle(&mut self, id: QueueId, entry: Entry, fate: Fate) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        queue.unacked -= 1;
        let cause = match fate {
            Fate::Remove(cause) => cause,
            Fate::Requeue if queue.is_deleted => Removal::Purged,
            Fate::Requeue => {
                queue.ready.requeue(entry);
                return schedule(&mut self.due, id, queue);
            }
        };
        self.journal.record(|| Event::Removed {
            queue: queue.name.clone(),
            message: entry.letter.message.clone(),
            cause,
        });
        self.memory.release(entry.letter);
        if queue.is_deleted && queue.unacked == 0 {
            self.queues.remove(&id);
        }
    }

    fn remove_head(&mut self, id: QueueId, cause: Removal) {
        if let Some(entry) = self.take(id) {
            self.settle(id, entry, Fate::Remove(cause));
        }
    }
}

/// Consumers.
impl Store {
    /// Adds a consumer, unless it or another wants the queue to itself.
    #[must_use]
    pub(super) fn subscribe(
        &mut self,
        id: QueueId,
        consumer: ConsumerKey,
        exclusive: bool,
    ) -> bool {
        let Some(queue) = self.queues.get_mut(&id) else { return false };
        if !queue.consumers.is_empty() && (exclusive || queue.has_exclusive_consumer) {
            return false;
        }
        queue.has_exclusive_consumer = exclusive;
        queue.consumers.insert(consumer);
        self.line_up(id, consumer);
        true
    }

    pub(super) fn unsubscribe(&mut self, id: QueueId, consumer: ConsumerKey) {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| !queue.is_deleted) else {
            return;
        };
        queue.consumers.remove(&consumer);
        queue.line.retain(|waiting| *waiting != consumer);
        if queue.settings.auto_delete && queue.consumers.is_empty() {
            self.delete(id);
        }
    }

    pub(super) fn cancel_consumers(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.line.clear();
            self.cancelled.extend(mem::take(&mut queue.consumers));
        }
    }

    /// Puts a consumer at the back of its queue's line, for one message.
    pub(super) fn line_up(&mut self, id: QueueId, consumer: ConsumerKey) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.line.push_back(consumer);
            schedule(&mut self.due, id, queue);
        }
    }

    /// Whether `next_cancelled` or `next_turn` has anything to do.
    pub(super) fn has_work(&self) -> bool {
        !self.due.is_empty() || !self.cancelled.is_empty()
    }

    pub(super) fn next_cancelled(&mut self) -> Option<ConsumerKey> {
        self.cancelled.pop_front()
    }

    /// Takes out of its line a consumer whose queue has a message. Queues take turns, and one
    /// drops its excess only when no consumer will take it.
    pub(super) fn next_turn(&mut self) -> Option<ConsumerKey> {
        while let Some(id) = self.due.pop_front() {
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            if queue.can_deliver() {
                self.due.push_back(id);
                return queue.line.pop_front();
            }
            queue.is_due = false;
            while self.queue(id).must_drop_head() {
                self.remove_head(id, Removal::Overflowed);
            }
        }
        None
    }
}

fn schedule(due: &mut VecDeque<QueueId>, id: QueueId, queue: &mut Queue) {
    if !queue.is_due && (queue.can_deliver() || queue.must_drop_head()) {
        queue.is_due = true;
        due.push_back(id);
    }
}
