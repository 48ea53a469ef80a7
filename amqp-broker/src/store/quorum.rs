//! What only a quorum queue keeps: who holds its messages, and the messages that it holds back.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use super::backlog::{Entry, pop_shrinking};
use super::consumers::Consumers;
use crate::model::{ConsumerKey, Like, MessageRef, Moment, QueueId, Reason};

/// Once this many dead letters have found no taker, later ones wait behind them.
const MAX_STUCK: usize = 32;
/// Of a message that has none.
const DEFAULT_PRIORITY: u8 = 4;
const MAX_PRIORITY: u8 = 31;

#[derive(Debug, Default)]
pub(super) struct Quorum {
    pub(super) is_refusing: bool,
    /// How many messages each consumer holds. Those of `basic.get` are under none.
    holders: BTreeMap<Option<ConsumerKey>, usize>,
    /// Given back, and waiting out their delay. By its end, then by position.
    delayed: BTreeMap<(Moment, u64), Entry>,
    /// Dead letters that it keeps until other queues have accepted them.
    discarded: VecDeque<Discarded>,
    /// Those of them that were tried in vain, and are not due to be tried again.
    stuck: Vec<Discarded>,
    /// The bodies of those three.
    withheld_bytes: usize,
}

#[derive(Debug)]
pub(super) struct Discarded {
    pub(super) stored: MessageRef,
    pub(super) reason: Reason,
    /// The queues that already have it, in order.
    pub(super) accepted_by: Vec<QueueId>,
    /// Whether an `x-delayed-message` exchange has it.
    pub(super) is_delayed: bool,
}

impl Quorum {
    pub(super) fn add_held(&mut self, holder: Option<ConsumerKey>) {
        *self.holders.entry(holder).or_default() += 1;
    }

    pub(super) fn remove_held(&mut self, holder: Option<ConsumerKey>) {
        match self.holders.get_mut(&holder) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.holders.remove(&holder),
        }
    }

    pub(super) fn is_holder(&self, consumer: ConsumerKey) -> bool {
        self.holders.contains_key(&Some(consumer))
    }

    /// Each unsettled `basic.get`, and each cancelled consumer that still holds a message.
    pub(super) fn holders_beside(&self, consumers: &Consumers) -> usize {
        let count = |(holder, held): (&Option<_>, &usize)| match holder {
            Some(consumer) => usize::from(!consumers.contains(consumer)),
            None => *held,
        };
        self.holders.iter().map(count).sum()
    }

    /// The messages that count towards its limits though they are not ready, and their bytes.
    pub(super) fn withheld(&self) -> (usize, usize) {
        (self.delayed.len() + self.discarded.len() + self.stuck.len(), self.withheld_bytes)
    }

    pub(super) fn delay(&mut self, entry: Entry, until: Moment) {
        self.withheld_bytes += entry.body_bytes();
        self.delayed.insert((until, entry.position), entry);
    }

    pub(super) fn next_delay_end(&self) -> Option<Moment> {
        self.delayed.first_key_value().map(|((end, _), _)| *end)
    }

    pub(super) fn pop_delayed(&mut self, now: Moment) -> Option<Entry> {
        let entry = self.delayed.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.withheld_bytes -= entry.body_bytes();
        Some(entry)
    }

    pub(super) fn push_discarded(&mut self, discarded: Discarded) {
        self.withheld_bytes += discarded.stored.message.body().len();
        self.discarded.push_back(discarded);
    }

    pub(super) fn push_stuck(&mut self, discarded: Discarded) {
        self.withheld_bytes += discarded.stored.message.body().len();
        self.stuck.push(discarded);
    }

    pub(super) fn pop_discarded(&mut self) -> Option<Discarded> {
        let next = (self.stuck.len() < MAX_STUCK).then(|| pop_shrinking(&mut self.discarded))??;
        self.withheld_bytes -= next.stored.message.body().len();
        Some(next)
    }

    pub(super) fn retry_stuck(&mut self) {
        mem::take(&mut self.stuck).into_iter().rev().for_each(|it| self.discarded.push_front(it));
    }
}

/// The level in a quorum queue of a message that asks for this priority.
pub(super) fn priority(asked: Option<u8>, like: Like) -> u8 {
    let asked = asked.unwrap_or(DEFAULT_PRIORITY);
    match like.has_strict_quorum_priorities() {
        true => asked.min(MAX_PRIORITY),
        false => (asked > DEFAULT_PRIORITY).into(),
    }
}
