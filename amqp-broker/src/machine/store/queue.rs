//! One queue: its messages, its consumers, and what its limits allow.

use std::collections::VecDeque;

use leveret_codec::ShortStr;

use super::consumers::Consumers;
use super::settings::Overflow;
use super::{Backlog, Entry, Held, Moment, QueueId, Settings};
use crate::machine::letter::Letter;
use crate::machine::vhost::VhostId;

#[derive(Debug)]
pub(crate) struct Queue {
    pub(super) vhost: VhostId,
    pub(crate) name: ShortStr,
    pub(crate) settings: Settings,
    pub(crate) ready: Backlog,
    pub(super) unacked: usize,
    pub(super) consumers: Consumers,
    pub(super) head_timer: Option<Moment>,
    pub(super) unused_timer: Option<Moment>,
    /// Whether messages have come back since its limits were last applied.
    pub(super) has_requeued: bool,
    /// Whether it is in the store's list of queues to attend to.
    pub(super) is_due: bool,
    /// A deleted queue stays, without its name, until its last delivery is settled.
    pub(super) is_deleted: bool,
}

impl Queue {
    pub(super) fn new(vhost: VhostId, name: ShortStr, settings: Settings) -> Self {
        Self {
            vhost,
            name,
            consumers: Consumers::new(settings.single_active_consumer),
            settings,
            ready: Backlog::default(),
            unacked: 0,
            head_timer: None,
            unused_timer: None,
            has_requeued: false,
            is_due: false,
            is_deleted: false,
        }
    }

    pub(crate) fn state(&self) -> QueueState {
        QueueState {
            ready: self.ready.len(),
            unacked: self.unacked,
            consumers: self.consumers.len(),
        }
    }

    pub(super) fn refuses(&self, letter: &Letter) -> bool {
        self.settings.overflow != Overflow::DropHead
            && self.is_over_limit(1, letter.message.body().len())
    }

    pub(super) fn push(&mut self, letter: Held, now: Moment) {
        let asked = || letter.message.properties().priority().unwrap_or_default();
        let priority = self.settings.max_priority.map_or(0, |max| max.min(asked()));
        let ttl = letter.ttl().into_iter().chain(self.settings.message_ttl).min();
        self.ready.push(letter, priority, ttl.map(|ttl| now + ttl));
    }

    pub(super) fn take(&mut self) -> Option<Entry> {
        self.ready.pop().inspect(|_| self.unacked += 1)
    }

    /// Adds it to the queues to attend to, if there is anything to do.
    pub(super) fn schedule(&mut self, id: QueueId, due: &mut VecDeque<QueueId>) {
        if !self.is_due && (self.has_requeued || self.can_deliver() || self.may_lose_head()) {
            self.is_due = true;
            due.push_back(id);
        }
    }

    pub(super) fn can_deliver(&self) -> bool {
        self.consumers.are_waiting() && self.ready.len() > 0
    }

    pub(super) fn may_lose_head(&self) -> bool {
        self.must_drop_head() || self.ready.head_expiry().is_some()
    }

    pub(super) fn must_drop_head(&self) -> bool {
        self.settings.overflow == Overflow::DropHead && self.is_over_limit(0, 0)
    }

    fn is_over_limit(&self, more: usize, more_bytes: usize) -> bool {
        let Settings { max_length, max_body_bytes, .. } = self.settings;
        max_length.is_some_and(|max| self.ready.len() + more > max)
            || max_body_bytes.is_some_and(|max| self.ready.body_bytes() + more_bytes > max)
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
