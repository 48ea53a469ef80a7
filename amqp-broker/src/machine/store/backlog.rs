//! The ready messages of one queue, in order.

use std::collections::{BTreeMap, VecDeque};

use leveret_codec::Message;

use super::Held;

/// A deque is left this much room however empty it is.
const KEPT_SLOTS: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// By position. Each was once the head, so all of them come before `fresh`.
    requeued: BTreeMap<u64, Held>,
    fresh: VecDeque<Held>,
    /// The position of the first of `fresh`.
    position: u64,
}

/// A message out of its backlog, which remembers its place there.
#[derive(Debug)]
pub(crate) struct Entry {
    position: u64,
    pub(crate) redelivered: bool,
    pub(crate) letter: Held,
}

impl Backlog {
    pub(crate) fn len(&self) -> usize {
        self.requeued.len() + self.fresh.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.requeued.values().chain(&self.fresh).map(|letter| &letter.message)
    }

    pub(super) fn push(&mut self, letter: Held) {
        self.fresh.push_back(letter);
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        if let Some((position, letter)) = self.requeued.pop_first() {
            return Some(Entry { position, redelivered: true, letter });
        }
        let letter = self.fresh.pop_front()?;
        // The memory limit counts messages, so their slots must go when they do.
        if self.fresh.capacity() > KEPT_SLOTS.max(self.fresh.len() * 4) {
            self.fresh.shrink_to(self.fresh.capacity() / 2);
        }
        self.position += 1;
        Some(Entry { position: self.position - 1, redelivered: false, letter })
    }

    pub(super) fn requeue(&mut self, entry: Entry) {
        self.requeued.insert(entry.position, entry.letter);
    }
}
