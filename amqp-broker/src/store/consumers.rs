//! The consumers of one queue, and whose turn is next.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use crate::model::ConsumerKey;

#[derive(Debug, Default)]
pub(super) struct Consumers {
    all: BTreeSet<ConsumerKey>,
    /// Those not known to be full, next first. The others cost a publish nothing. It may hold
    /// some that have left, whose turns come to nothing.
    waiting: VecDeque<ConsumerKey>,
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

    pub(super) fn contains(&self, consumer: &ConsumerKey) -> bool {
        self.all.contains(consumer)
    }

    /// Whether it is not kept waiting for an exclusive or single active consumer to leave.
    pub(super) fn is_active(&self, consumer: ConsumerKey) -> bool {
        self.sole.is_none_or(|sole| sole == consumer)
    }

    pub(super) fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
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
            self.await_message(consumer);
        }
        true
    }

    pub(super) fn remove(&mut self, consumer: ConsumerKey) {
        self.all.remove(&consumer);
        if self.waiting.len() > 2 * self.all.len() {
            self.waiting.retain(|waiting| self.all.contains(waiting));
        }
        if self.sole == Some(consumer) {
            self.activate_best();
        }
    }

    pub(super) fn remove_all(&mut self) -> BTreeSet<ConsumerKey> {
        mem::replace(self, Self::new(self.is_single_active)).all
    }

    /// The single active consumer, if one of a higher priority is waiting to be.
    pub(super) fn outranked(&self) -> Option<ConsumerKey> {
        self.sole.filter(|sole| self.all.first().is_some_and(|best| best.priority < sole.priority))
    }

    pub(super) fn activate_best(&mut self) {
        self.sole = self.all.first().copied();
        self.waiting = self.sole.into_iter().collect();
    }

    /// Puts a consumer behind all others of its priority, for one message.
    pub(super) fn await_message(&mut self, consumer: ConsumerKey) {
        if !self.is_active(consumer) {
            return;
        }
        if self.waiting.back().is_none_or(|last| last.priority <= consumer.priority) {
            return self.waiting.push_back(consumer);
        }
        let place = self.waiting.partition_point(|ahead| ahead.priority <= consumer.priority);
        self.waiting.insert(place, consumer);
    }

    pub(super) fn next(&mut self) -> Option<ConsumerKey> {
        self.waiting.pop_front()
    }
}
