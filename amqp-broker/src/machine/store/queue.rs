use std::collections::{BTreeSet, VecDeque};

use leveret_codec::ShortStr;

use super::{Backlog, ConsumerKey, Settings};
use crate::machine::vhost::VhostId;

#[derive(Debug)]
pub(crate) struct Queue {
    pub(super) vhost: VhostId,
    pub(crate) name: ShortStr,
    pub(crate) settings: Settings,
    pub(crate) ready: Backlog,
    pub(super) unacked: usize,
    pub(super) consumers: BTreeSet<ConsumerKey>,
    pub(super) has_exclusive_consumer: bool,
    /// Consumers that want a message, next first. The others cost a publish nothing.
    pub(super) line: VecDeque<ConsumerKey>,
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
            settings,
            ready: Backlog::default(),
            unacked: 0,
            consumers: BTreeSet::new(),
            has_exclusive_consumer: false,
            line: VecDeque::new(),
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

    pub(super) fn can_deliver(&self) -> bool {
        !self.line.is_empty() && !self.ready.is_empty()
    }

    pub(super) fn must_drop_head(&self) -> bool {
        self.settings.drops_at(self.ready.len())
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
