//! The consumers of one queue, and whose turn is next.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::mem;

use crate::machine::ConnectionId;

/// Where a queue finds its consumer. Keys sort by priority, highest first, and then by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConsumerKey {
    pub(crate) priority: Reverse<i64>,
    /// Never reused.
    pub(crate) serial: u64,
    pub(crate) connection: ConnectionId,
    pub(crate) channel: u16,
}

#[derive(Debug, Default)]
pub(super) struct Consumers {
    all: BTreeSet<ConsumerKey>,
    /// Those not known to be full, next first. The others cost a publish nothing. It may hold
    /// some that have left, whose turns come to nothing.
    line: VecDeque<ConsumerKey>,
    /// The exclusive consumer, or the single active one.
    sole: Option<ConsumerKey>,
    is_single_active: bool,
}

impl Consumers {
    pub(super) fn new(is_single_active: bool) -> Self {
        Self { is_single_active, ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn are_waiting(&self) -> bool {
        !self.line.is_empty()
    }

    /// Adds a consumer, unless it or another wants the queue to itself.
    pub(super) fn add(&mut self, consumer: ConsumerKey, exclusive: bool) -> bool {
        let conflicts = match (self.is_single_active, exclusive) {
            (true, _) => exclusive,
            (false, true) => !self.all.is_empty(),
            (false, false) => self.sole.is_some(),
        };
        if conflicts {
            return false;
        }
        self.all.insert(consumer);
        if self.sole.is_none() {
            self.sole = (exclusive || self.is_single_active).then_some(consumer);
            self.line_up(consumer);
        }
        true
    }

    pub(super) fn remove(&mut self, consumer: ConsumerKey) {
        self.all.remove(&consumer);
        if self.line.len() > 2 * self.all.len() {
            self.line.retain(|waiting| self.all.contains(waiting));
        }
        if self.sole == Some(consumer) {
            self.sole = self.all.first().copied();
            self.sole.into_iter().for_each(|next| self.line_up(next));
        }
    }

    pub(super) fn remove_all(&mut self) -> BTreeSet<ConsumerKey> {
        mem::replace(self, Self::new(self.is_single_active)).all
    }

    /// Puts a consumer behind all others of its priority, for one message.
    pub(super) fn line_up(&mut self, consumer: ConsumerKey) {
        if self.line.back().is_none_or(|last| last.priority <= consumer.priority) {
            return self.line.push_back(consumer);
        }
        let place = self.line.partition_point(|ahead| ahead.priority <= consumer.priority);
        self.line.insert(place, consumer);
    }

    pub(super) fn next(&mut self) -> Option<ConsumerKey> {
        self.line.pop_front()
    }
}
