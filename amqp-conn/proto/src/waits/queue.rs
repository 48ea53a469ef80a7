use std::collections::VecDeque;

use super::{WaitId, Waits};

/// Those who wait for one thing, in the order of their arrival, each with what it needs.
#[derive(Debug)]
pub(crate) struct WaitQueue<T = ()> {
    /// One that leaves from the middle leaves a gap, so that the others need not move. The first
    /// is never a gap.
    entries: VecDeque<(WaitId, Option<T>)>,
    len: usize,
}

impl<T> WaitQueue<T> {
    /// Adds one in its place, unless it is there.
    #[inline]
    pub(crate) fn insert(&mut self, id: WaitId, need: T) {
        match self.position(id) {
            Ok(index) => self.len -= usize::from(self.entries[index].1.replace(need).is_some()),
            Err(index) => self.entries.insert(index, (id, Some(need))),
        }
        self.len += 1;
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: WaitId) {
        if self.position(id).is_ok_and(|index| self.entries[index].1.take().is_some()) {
            self.close_gaps();
        }
    }

    #[inline]
    pub(crate) fn contains(&self, id: WaitId) -> bool {
        self.position(id).is_ok_and(|index| self.entries[index].1.is_some())
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<(WaitId, &T)> {
        self.entries.front().and_then(|(id, need)| Some((*id, need.as_ref()?)))
    }

    /// Takes the first out of the queue, and wakes it.
    #[inline]
    pub(crate) fn wake_first(&mut self, waits: &mut Waits) {
        if let Some((id, _)) = self.entries.pop_front() {
            waits.wake(id);
            self.close_gaps();
        }
    }

    /// Empties the queue.
    pub(crate) fn wake_all(&mut self, waits: &mut Waits) {
        while self.len > 0 {
            self.wake_first(waits);
        }
    }

    /// As a binary search, which the usual cases at either end can do without.
    #[inline]
    fn position(&self, id: WaitId) -> Result<usize, usize> {
        match (self.entries.front(), self.entries.back()) {
            (_, Some((last, _))) if id > *last => Err(self.entries.len()),
            (Some((first, _)), _) if id >= *first => {
                self.entries.binary_search_by_key(&id, |(id, _)| *id)
            }
            _ => Err(0),
        }
    }

    /// Takes note that one has left.
    #[inline]
    fn close_gaps(&mut self) {
        self.len -= 1;
        while self.entries.pop_front_if(|(_, need)| need.is_none()).is_some() {}
        if self.entries.len() > 2 * self.len {
            self.entries.retain(|(_, need)| need.is_some());
        }
    }
}

impl<T> Default for WaitQueue<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), len: 0 }
    }
}
