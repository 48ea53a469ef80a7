//! The ready messages of one queue, by priority and then in order of arrival.

use std::collections::{BTreeMap, VecDeque};

use leveret_codec::Message;

use super::{Held, Moment};

/// A deque is left this much room however empty it is.
const KEPT_SLOTS: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// By priority, up to the highest that has been seen.
    lanes: Vec<Lane>,
    /// The highest priority that has a message, or else 0.
    top: usize,
    arrivals: u64,
    count: usize,
    body_bytes: usize,
}

#[derive(Debug, Default)]
struct Lane {
    /// By position. Each was once the head, so all of them come before `fresh`.
    requeued: BTreeMap<u64, Entry>,
    fresh: VecDeque<Entry>,
}

/// A queue's copy of a message, which remembers its place there.
#[derive(Debug)]
pub(crate) struct Entry {
    position: u64,
    priority: u8,
    expiry: Option<Moment>,
    pub(crate) redelivered: bool,
    pub(crate) letter: Held,
}

impl Backlog {
    pub(crate) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    pub(crate) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.lanes.iter().rev().flat_map(Lane::entries).map(|entry| &entry.letter.message)
    }

    /// When the next message to be delivered expires.
    pub(super) fn head_expiry(&self) -> Option<Moment> {
        self.lanes.get(self.top)?.entries().next()?.expiry
    }

    pub(super) fn push(&mut self, letter: Held, priority: u8, expiry: Option<Moment>) {
        self.arrivals += 1;
        let entry = Entry { position: self.arrivals, priority, expiry, redelivered: false, letter };
        self.make_room_for(&entry).fresh.push_back(entry);
    }

    pub(super) fn requeue(&mut self, entry: Entry) {
        let entry = Entry { redelivered: true, ..entry };
        self.make_room_for(&entry).requeued.insert(entry.position, entry);
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        let entry = self.lanes.get_mut(self.top)?.pop()?;
        while self.top > 0 && self.lanes[self.top].entries().next().is_none() {
            self.top -= 1;
        }
        self.count -= 1;
        self.body_bytes -= entry.letter.message.body().len();
        Some(entry)
    }

    fn make_room_for(&mut self, entry: &Entry) -> &mut Lane {
        let priority = usize::from(entry.priority);
        if self.lanes.len() <= priority {
            self.lanes.resize_with(priority + 1, Lane::default);
        }
        self.top = self.top.max(priority);
        self.count += 1;
        self.body_bytes += entry.letter.message.body().len();
        &mut self.lanes[priority]
    }
}

impl Lane {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.requeued.values().chain(&self.fresh)
    }

    fn pop(&mut self) -> Option<Entry> {
        if let Some((_, entry)) = self.requeued.pop_first() {
            return Some(entry);
        }
        // The memory limit counts messages, so their slots must go when they do.
        if self.fresh.capacity() > KEPT_SLOTS.max(self.fresh.len() * 4) {
            self.fresh.shrink_to(self.fresh.capacity() / 2);
        }
        self.fresh.pop_front()
    }
}
