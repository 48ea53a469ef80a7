//! One queue: its messages, its consumers, and what its limits allow.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use leveret_codec::Message;

use super::backlog::{Backlog, Entry};
use super::consumers::Consumers;
use super::log::Log;
use super::quorum::{self, Quorum};
use crate::model::{
    ConsumerKey, Like, MessageRef, Moment, Overflow, Policy, QueueDefinition, QueueId, QueueType,
    Settings, StoredMessage, VhostId,
};

#[derive(Debug)]
pub(crate) struct Queue {
    pub(super) vhost: VhostId,
    pub(crate) definition: QueueDefinition,
    policy: Option<Arc<Policy>>,
    pub(crate) settings: Settings,
    /// Empty in a stream.
    pub(super) ready: Backlog,
    /// Of a quorum queue.
    pub(super) quorum: Option<Box<Quorum>>,
    /// Of a stream.
    pub(super) log: Option<Box<Log>>,
    pub(super) unacked: usize,
    pub(super) consumers: Consumers,
    pub(super) timer: Option<Moment>,
    pub(super) unused_timer: Option<Moment>,
    /// Whether its limits must be applied before it next delivers.
    pub(super) is_unchecked: bool,
    /// Whether it is in the store's list of queues to attend to.
    pub(super) is_due: bool,
    /// A deleted queue stays, without its name, until its last delivery is settled.
    pub(super) is_deleted: bool,
}

impl Queue {
    pub(super) fn new(
        vhost: VhostId,
        definition: QueueDefinition,
        policy: Option<Arc<Policy>>,
        like: Like,
    ) -> Self {
        let settings = Settings::new(&definition, policy.as_deref(), like);
        let is_quorum = definition.kind == QueueType::Quorum;
        Self {
            vhost,
            ready: Backlog::new(is_quorum && !like.has_strict_quorum_priorities()),
            quorum: is_quorum.then(Box::default),
            log: (definition.kind == QueueType::Stream).then(Box::default),
            unacked: 0,
            consumers: Consumers::new(settings.single_active_consumer),
            timer: None,
            unused_timer: None,
            is_unchecked: false,
            is_due: false,
            is_deleted: false,
            definition,
            policy,
            settings,
        }
    }

    pub(crate) fn policy(&self) -> Option<&Policy> {
        self.policy.as_deref()
    }

    pub(super) fn set_policy(&mut self, policy: Option<Arc<Policy>>, like: Like) {
        self.settings = Settings::new(&self.definition, policy.as_deref(), like);
        self.policy = policy;
        self.is_unchecked = true;
    }

    pub(crate) fn is_active(&self, consumer: ConsumerKey) -> bool {
        self.consumers.is_active(consumer)
    }

    pub(crate) fn state(&self) -> QueueState {
        QueueState {
            ready: self.log.as_ref().map_or(self.ready.len(), |log| log.len()),
            unacked: self.unacked,
            consumers: self.consumers.len(),
        }
    }

    /// The retries and dead letters that a quorum queue holds back.
    pub(crate) fn withheld(&self) -> usize {
        self.quorum.as_ref().map_or(0, |quorum| quorum.withheld().0)
    }

    /// The count that a declaration is answered with. A quorum queue adds all others who hold a
    /// message of its, and a stream does not know its consumers.
    pub(crate) fn declared_consumers(&self) -> usize {
        match (&self.quorum, &self.log) {
            (Some(quorum), _) => self.consumers.len() + quorum.holders_beside(&self.consumers),
            (_, Some(_)) => 0,
            _ => self.consumers.len(),
        }
    }

    /// Those that are ready, in the order in which they would be delivered.
    pub(crate) fn messages(&self) -> impl Iterator<Item = &Message> {
        let logged = self.log.iter().flat_map(|log| log.messages());
        self.ready.entries().map(|entry| &entry.stored).chain(logged).map(|stored| &stored.message)
    }

    pub(super) fn refuses(&mut self, stored: &StoredMessage) -> bool {
        self.review_limit();
        match &self.quorum {
            Some(quorum) => quorum.is_refusing,
            None => {
                self.settings.overflow != Overflow::DropHead
                    && self.exceeds(100, 1, stored.message.body().len())
            }
        }
    }

    pub(super) fn push(&mut self, stored: MessageRef, now: Moment, like: Like) {
        let asked = || stored.message.properties().priority();
        let mut ttl = stored.ttl().into_iter().chain(self.settings.message_ttl).min();
        let priority = if self.quorum.is_some() {
            // Expiry comes before delivery here, so even a time to live of 0 needs a moment.
            ttl = ttl.map(|ttl| ttl.max(Duration::from_millis(1)));
            quorum::priority(asked(), like)
        } else {
            self.settings.max_priority.map_or(0, |max| max.min(asked().unwrap_or_default()))
        };
        self.ready.push(Entry { priority, expiry: ttl.map(|ttl| now + ttl), ..Entry::new(stored) });
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        self.review_limit();
        let entry = self.ready.pop();
        self.review_limit();
        entry
    }

    /// A quorum queue refuses messages only once it is over its limit, and goes on until it is
    /// down to four fifths of it.
    pub(super) fn review_limit(&mut self) {
        let Some(quorum) = &self.quorum else { return };
        let percent = if quorum.is_refusing { 80 } else { 100 };
        let is_refusing =
            self.settings.overflow == Overflow::RejectPublish && self.exceeds(percent, 0, 0);
        self.quorum.iter_mut().for_each(|quorum| quorum.is_refusing = is_refusing);
    }

    pub(super) fn remove_consumer(&mut self, consumer: ConsumerKey) {
        self.consumers.remove(consumer);
        self.log.iter_mut().for_each(|log| log.remove_reader(consumer));
    }

    /// A quorum queue's single active consumer gives way to one of a higher priority, once it has
    /// settled all that it holds. Until then it gets no more.
    pub(super) fn promote_consumer(&mut self) {
        if let (Some(quorum), Some(active)) = (&self.quorum, self.consumers.outranked())
            && !quorum.is_holder(active)
        {
            self.consumers.activate_best();
        }
    }

    /// Adds it to the queues to attend to, if there is anything to do.
    pub(super) fn schedule(&mut self, id: QueueId, due: &mut VecDeque<QueueId>) {
        if !self.is_due && (self.is_unchecked || self.can_deliver() || self.may_lose_head()) {
            self.is_due = true;
            due.push_back(id);
        }
    }

    /// Each reader of a stream has its own place, so whether it has a message is found at its turn.
    pub(super) fn can_deliver(&self) -> bool {
        self.consumers.are_waiting()
            && (self.ready.len() > 0 || self.log.is_some())
            && (self.quorum.is_none() || self.consumers.outranked().is_none())
    }

    pub(super) fn may_lose_head(&self) -> bool {
        self.must_drop_head() || self.ready.head_expiry().is_some()
    }

    pub(super) fn must_drop_head(&self) -> bool {
        self.settings.overflow == Overflow::DropHead && self.has_excess()
    }

    pub(super) fn has_excess(&self) -> bool {
        self.exceeds(100, 0, 0) && self.ready.len() > 0
    }

    /// Whether, with so much more, it would hold more than this share of a limit.
    fn exceeds(&self, percent: u128, more: usize, more_bytes: usize) -> bool {
        let (withheld, withheld_bytes) = self.quorum.as_ref().map_or((0, 0), |it| it.withheld());
        let is_over = |held: usize, limit: Option<usize>| {
            limit.is_some_and(|limit| held as u128 * 100 > limit as u128 * percent)
        };
        is_over(self.ready.len() + withheld + more, self.settings.max_length)
            || is_over(
                self.ready.body_bytes() + withheld_bytes + more_bytes,
                self.settings.max_body_bytes,
            )
    }
}

/// A queue's counts at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueState {
    ready: usize,
    unacked: usize,
    consumers: usize,
}

impl QueueState {
    /// How many messages are waiting to be delivered.
    pub fn ready(&self) -> usize {
        self.ready
    }

    /// How many messages have been delivered and not yet acked, nacked or rejected.
    pub fn unacked(&self) -> usize {
        self.unacked
    }

    /// How many consumers it has.
    pub fn consumers(&self) -> usize {
        self.consumers
    }
}
