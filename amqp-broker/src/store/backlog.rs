//! The ready messages of one queue, by priority and then in order of arrival.

use std::collections::{BTreeMap, VecDeque};
use std::iter;

use crate::model::{MessageRef, Moment};

/// A deque is left this much room however empty it is.
const KEPT_SLOTS: usize = 64;
/// Where two priorities take turns, the normal one gets every third.
const TURNS: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// What a quorum queue was given back. It goes first, in the order in which it came back.
    returned: VecDeque<Entry>,
    /// By priority, up to the highest that has been seen.
    levels: Vec<Level>,
    /// The highest priority that has a message, or else 0.
    top: usize,
    /// How far through [`TURNS`] it is, if its two priorities take turns.
    turn: Option<u8>,
    arrivals: u64,
    count: usize,
    body_bytes: usize,
}

#[derive(Debug, Default)]
struct Level {
    /// By position. Each was once the head, so all of them come before `fresh`.
    requeued: BTreeMap<u64, Entry>,
    fresh: VecDeque<Entry>,
}

/// A queue's copy of a message, which remembers its place there.
#[derive(Debug)]
pub(super) struct Entry {
    /// In a stream, its offset.
    pub(super) position: u64,
    pub(super) priority: u8,
    pub(super) expiry: Option<Moment>,
    /// How often it has been given back.
    pub(super) returns: u32,
    /// How many of those times count towards a delivery limit.
    pub(super) failures: u32,
    pub(super) stored: MessageRef,
}

impl Entry {
    pub(super) fn new(stored: MessageRef) -> Self {
        Self { position: 0, priority: 0, expiry: None, returns: 0, failures: 0, stored }
    }

    pub(super) fn body_bytes(&self) -> usize {
        self.stored.message.body().len()
    }
}

impl Backlog {
    pub(super) fn new(priorities_take_turns: bool) -> Self {
        Self { turn: priorities_take_turns.then_some(0), ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    /// In the order in which they would be delivered.
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        let mut upper = self.levels.iter().skip(1).rev().flat_map(Level::entries).peekable();
        let mut lowest = self.levels.iter().take(1).flat_map(Level::entries).peekable();
        let mut turn = self.turn;
        self.returned.iter().chain(iter::from_fn(move || {
            let is_lowest = is_lowest_next(turn, upper.peek().copied(), lowest.peek().copied());
            turn = after(turn);
            if is_lowest { lowest.next() } else { upper.next() }
        }))
    }

    /// When the next message to be delivered expires.
    pub(super) fn head_expiry(&self) -> Option<Moment> {
        self.returned.front().or_else(|| self.head_of(self.next_level()))?.expiry
    }

    /// Puts an entry behind all others of its priority.
    pub(super) fn push(&mut self, entry: Entry) {
        self.arrivals += 1;
        let entry = Entry { position: self.arrivals, ..entry };
        self.level_for(&entry).fresh.push_back(entry);
    }

    /// Puts an entry back where it was.
    pub(super) fn restore(&mut self, entry: Entry) {
        self.level_for(&entry).requeued.insert(entry.position, entry);
    }

    /// Puts an entry ahead of all that have not been delivered, whatever their priority.
    pub(super) fn push_returned(&mut self, entry: Entry) {
        self.count_in(&entry);
        self.returned.push_back(entry);
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        let entry = pop_shrinking(&mut self.returned).or_else(|| self.pop_level())?;
        self.count -= 1;
        self.body_bytes -= entry.body_bytes();
        Some(entry)
    }

    pub(super) fn restart_turns(&mut self) {
        self.turn = self.turn.map(|_| 0);
    }

    fn pop_level(&mut self) -> Option<Entry> {
        let next = self.next_level();
        let entry = self.levels.get_mut(next)?.pop()?;
        self.turn = after(self.turn);
        while self.top > 0 && self.head_of(self.top).is_none() {
            self.top -= 1;
        }
        Some(entry)
    }

    fn next_level(&self) -> usize {
        let is_lowest =
            self.top == 0 || is_lowest_next(self.turn, self.head_of(self.top), self.head_of(0));
        if is_lowest { 0 } else { self.top }
    }

    fn head_of(&self, priority: usize) -> Option<&Entry> {
        self.levels.get(priority)?.entries().next()
    }

    fn level_for(&mut self, entry: &Entry) -> &mut Level {
        let priority = usize::from(entry.priority);
        if self.levels.len() <= priority {
            self.levels.resize_with(priority + 1, Level::default);
        }
        self.top = self.top.max(priority);
        self.count_in(entry);
        &mut self.levels[priority]
    }

    fn count_in(&mut self, entry: &Entry) {
        self.count += 1;
        self.body_bytes += entry.body_bytes();
    }
}

/// Even at its turn, a message of normal priority does not overtake an older one of high priority.
fn is_lowest_next(turn: Option<u8>, upper: Option<&Entry>, lowest: Option<&Entry>) -> bool {
    let Some(upper) = upper else { return true };
    turn == Some(TURNS - 1) && lowest.is_some_and(|lowest| lowest.position < upper.position)
}

fn after(turn: Option<u8>) -> Option<u8> {
    turn.map(|turn| (turn + 1) % TURNS)
}

impl Level {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.requeued.values().chain(&self.fresh)
    }

    fn pop(&mut self) -> Option<Entry> {
        self.requeued.pop_first().map(|(_, entry)| entry).or_else(|| pop_shrinking(&mut self.fresh))
    }
}

/// The memory limit counts messages, so their slots must go when they do.
pub(super) fn pop_shrinking<T>(deque: &mut VecDeque<T>) -> Option<T> {
    if deque.capacity() > KEPT_SLOTS.max(deque.len() * 4) {
        deque.shrink_to(deque.capacity() / 2);
    }
    deque.pop_front()
}
