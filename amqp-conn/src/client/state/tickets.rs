//! Where the outcomes of publishes wait to be heard.

use std::collections::BTreeSet;
use std::task::Waker;

use slab::Slab;

use super::LaneId;
use super::deferred::register;
use super::failures::Failure;
use crate::{PublishError, Result};

/// The messages of one ticket that were not delivered, by index.
pub(in crate::client) type Failed = Vec<(usize, PublishError)>;

/// One ticket for each publish or batch whose outcome is unknown or unheard.
#[derive(Debug, Default)]
pub(super) struct Tickets {
    slab: Slab<Ticket>,
    /// Those with failures that are not yet counted among their lane's.
    failing: BTreeSet<usize>,
    published: u64,
}

#[derive(Debug)]
pub(super) struct Ticket {
    pub(super) lane: LaneId,
    /// How many messages had been published on the connection, up to and including its last.
    pub(super) serial: u64,
    pending: usize,
    /// Which of a batch's messages have an outcome. A lone message needs no list.
    resolved: Box<[bool]>,
    failed: Failed,
    counted: usize,
    holder: Holder,
    /// Whether a flush or a close has timed out since it was issued.
    was_overdue: bool,
}

#[derive(Debug)]
enum Holder {
    Present(Option<Waker>),
    /// Its failures go to its lane.
    Gone,
    /// It has been told that the pending messages are in doubt.
    Told,
}

/// Failures that must be added to a lane's.
pub(super) type Unheard = Option<(LaneId, Failure)>;

impl Tickets {
    #[inline]
    pub(super) fn issue(&mut self, lane: LaneId, messages: usize) -> usize {
        let holder = Holder::Present(None);
        self.slab.insert(Ticket {
            lane,
            serial: 0,
            pending: 0,
            resolved: if messages > 1 { vec![false; messages].into() } else { Box::default() },
            failed: Vec::new(),
            counted: 0,
            holder,
            was_overdue: false,
        })
    }

    /// The key of the next ticket to be issued.
    #[inline]
    pub(super) fn next_key(&self) -> usize {
        self.slab.vacant_key()
    }

    pub(super) fn get(&self, key: usize) -> &Ticket {
        &self.slab[key]
    }

    pub(super) fn published(&self) -> u64 {
        self.published
    }

    #[inline]
    pub(super) fn add_pending(&mut self, key: usize, count: usize) {
        self.published += count as u64;
        let ticket = &mut self.slab[key];
        ticket.pending += count;
        ticket.serial = self.published;
    }

    pub(super) fn fail(&mut self, key: usize, index: usize, cause: PublishError) {
        self.slab[key].mark_resolved(index);
        self.slab[key].failed.push((index, cause));
        self.failing.insert(key);
    }

    #[inline]
    pub(super) fn resolve(
        &mut self,
        key: usize,
        index: usize,
        outcome: Result<(), PublishError>,
        wakers: &mut Vec<Waker>,
    ) -> Unheard {
        let ticket = &mut self.slab[key];
        ticket.pending -= 1;
        ticket.mark_resolved(index);
        if let Holder::Present(waker) = &mut ticket.holder {
            wakers.extend(waker.take_if(|_| ticket.pending == 0));
            if let Err(cause) = outcome {
                self.fail(key, index, cause);
            }
            return None;
        }
        let (lane, unheard) = (ticket.lane, matches!(ticket.holder, Holder::Gone));
        let is_news = !ticket.was_overdue;
        if ticket.pending == 0 {
            self.slab.remove(key);
        }
        outcome.err().filter(|_| unheard).map(|cause| (lane, Failure { count: 1, cause, is_news }))
    }

    /// The outcome, if it is known in full. Otherwise the waker is woken when it is.
    #[inline]
    pub(super) fn poll(
        &mut self,
        key: usize,
        waker: &Waker,
        wakers: &mut Vec<Waker>,
    ) -> Option<Failed> {
        let ticket = &mut self.slab[key];
        if ticket.pending == 0 {
            return Some(self.leave(key, Holder::Told, wakers));
        }
        if let Holder::Present(stored) = &mut ticket.holder {
            register(stored, waker, wakers);
        }
        None
    }

    /// The failures so far, and the pending messages with this `cause`. Later news is ignored.
    pub(super) fn give_up(
        &mut self,
        key: usize,
        cause: &PublishError,
        wakers: &mut Vec<Waker>,
    ) -> Failed {
        let Ticket { pending, resolved, failed, .. } = &mut self.slab[key];
        let unresolved = (0..).filter(|&index| resolved.get(index) != Some(&true));
        failed.extend(unresolved.take(*pending).map(|index| (index, cause.clone())));
        self.leave(key, Holder::Told, wakers)
    }

    #[inline]
    pub(super) fn abandon(&mut self, key: usize, wakers: &mut Vec<Waker>) -> Unheard {
        let unheard = self.slab[key].take_uncounted();
        self.leave(key, Holder::Gone, wakers);
        unheard
    }

    pub(super) fn note_overdue(&mut self, lane: LaneId) {
        self.slab.iter_mut().for_each(|(_, ticket)| ticket.was_overdue |= ticket.lane == lane);
    }

    /// Takes the failures that nobody has awaited yet, of the lanes that are `wanted`.
    pub(super) fn take_uncounted(&mut self, wanted: impl Fn(LaneId) -> bool) -> Vec<Unheard> {
        let keys: Vec<_> =
            self.failing.extract_if(.., |&key| wanted(self.slab[key].lane)).collect();
        keys.into_iter().map(|key| self.slab[key].take_uncounted()).collect()
    }

    #[inline]
    fn leave(&mut self, key: usize, holder: Holder, wakers: &mut Vec<Waker>) -> Failed {
        let ticket = &mut self.slab[key];
        if let Holder::Present(waker) = std::mem::replace(&mut ticket.holder, holder) {
            wakers.extend(waker);
        }
        let failed = std::mem::take(&mut ticket.failed);
        if ticket.pending == 0 {
            self.slab.remove(key);
        }
        if !failed.is_empty() {
            self.failing.remove(&key);
        }
        failed
    }
}

impl Ticket {
    #[inline]
    fn mark_resolved(&mut self, index: usize) {
        if let Some(resolved) = self.resolved.get_mut(index) {
            *resolved = true;
        }
    }

    #[inline]
    fn take_uncounted(&mut self) -> Unheard {
        let uncounted = &self.failed[std::mem::replace(&mut self.counted, self.failed.len())..];
        let (count, is_news) = (uncounted.len() as u64, !self.was_overdue);
        main_cause(uncounted).map(|cause| (self.lane, Failure { count, cause, is_news }))
    }
}

/// The failure that is the likeliest to explain the others.
#[inline]
pub(in crate::client) fn main_cause(failed: &[(usize, PublishError)]) -> Option<PublishError> {
    failed.iter().map(|(_, cause)| cause).min_by_key(|cause| cause.is_bystander()).cloned()
}
