//! What connections share: the vhosts, the queues, and every message until its removal.

mod backlog;
mod clock;
mod consumers;
mod dead_letters;
mod memory;
mod messages;
mod queue;
mod settings;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use leveret_codec::ShortStr;

use self::backlog::Backlog;
pub(super) use self::backlog::Entry;
use self::clock::Clock;
pub(super) use self::clock::{Moment, Timer};
pub(super) use self::consumers::ConsumerKey;
pub(super) use self::dead_letters::History;
use self::memory::Memory;
pub(super) use self::memory::{Held, cost};
pub(super) use self::messages::Fate;
use self::queue::Queue;
pub use self::queue::QueueState;
pub(super) use self::settings::Settings;
use super::events::Journal;
use super::vhost::{Vhost, VhostId};
use super::{Access, Config, ConnectionId};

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
    /// Routed, and on their way into these queues.
    dead_letters: VecDeque<(QueueId, Held)>,
    /// Consumers whose channels have yet to learn that they are cancelled.
    cancelled: VecDeque<ConsumerKey>,
    consumer_timeout: Option<Duration>,
    pub(super) clock: Clock,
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

/// Queues.
impl Store {
    pub(super) fn new(Config { limits, access, consumer_timeout, epoch }: Config) -> Self {
        let names = access.vhosts().into_iter().map(<[u8]>::to_vec);
        let vhost_ids: BTreeMap<_, _> = names.zip((0..).map(VhostId)).collect();
        Self {
            queues: BTreeMap::new(),
            vhosts: vhost_ids.keys().map(|_| Vhost::new()).collect(),
            vhost_ids,
            owned: BTreeMap::new(),
            serial: 0,
            due: VecDeque::new(),
            dead_letters: VecDeque::new(),
            cancelled: VecDeque::new(),
            consumer_timeout,
            clock: Clock::new(epoch),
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

    /// Notes that a queue was used. Without consumers, it has its `x-expires` to be used again.
    pub(super) fn touch(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id)
            && let Some(expires) = queue.settings.expires
        {
            let due = (queue.consumers.len() == 0).then(|| self.clock.now() + expires);
            self.clock.set(Timer::Unused(id), &mut queue.unused_timer, due);
        }
    }

    /// How long a delivery from this queue may stay unacked.
    pub(super) fn consumer_timeout(&self, id: QueueId) -> Option<Duration> {
        self.queue(id).settings.consumer_timeout.or(self.consumer_timeout)
    }

    /// Deletes a queue, and counts the ready messages that went with it.
    pub(super) fn delete(&mut self, id: QueueId) -> usize {
        let count = self.purge(id);
        self.cancel_consumers(id);
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.is_deleted = true;
            self.clock.set(Timer::Head(id), &mut queue.head_timer, None);
            self.clock.set(Timer::Unused(id), &mut queue.unused_timer, None);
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
        let is_added = queue.consumers.add(consumer, exclusive);
        queue.schedule(id, &mut self.due);
        self.touch(id);
        is_added
    }

    pub(super) fn unsubscribe(&mut self, id: QueueId, consumer: ConsumerKey) {
        let Some(queue) = self.queues.get_mut(&id).filter(|queue| !queue.is_deleted) else {
            return;
        };
        queue.consumers.remove(consumer);
        if queue.settings.auto_delete && queue.consumers.len() == 0 {
            self.delete(id);
        } else {
            queue.schedule(id, &mut self.due);
            self.touch(id);
        }
    }

    pub(super) fn cancel_consumers(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            self.cancelled.extend(queue.consumers.remove_all());
        }
    }

    pub(super) fn next_cancelled(&mut self) -> Option<ConsumerKey> {
        self.cancelled.pop_front()
    }

    /// Puts a consumer in its queue's line, for one message.
    pub(super) fn line_up(&mut self, id: QueueId, consumer: ConsumerKey) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.consumers.line_up(consumer);
            queue.schedule(id, &mut self.due);
        }
    }
}
