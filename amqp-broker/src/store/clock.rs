//! The time as the machine was last told it, and what is due later.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::model::{ConnectionId, Moment, QueueId};

#[derive(Debug)]
pub(crate) struct Clock {
    origin: Option<Instant>,
    /// From 1970 to `origin`.
    epoch: Duration,
    now: Moment,
    timers: BTreeSet<(Moment, Timer)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// A queue may have a message to expire, to retry or to trim.
    Queue(QueueId),
    /// The delay of the message with this serial number has ended.
    Delayed(u64),
    /// A queue has gone unused for its `x-expires`.
    Unused(QueueId),
    /// A channel may have held a delivery for too long.
    Unacked(ConnectionId, u16),
    /// Blocked transactions may be holding the very memory that they wait for.
    Deadlock,
}

impl Clock {
    pub(super) fn new(epoch: Duration) -> Self {
        Self { origin: None, epoch, now: Moment::ZERO, timers: BTreeSet::new() }
    }

    pub(crate) fn now(&self) -> Moment {
        self.now
    }

    /// Since 1970.
    pub(crate) fn unix_time(&self) -> Duration {
        self.epoch.saturating_add(self.now)
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.origin?.checked_add(self.timers.first()?.0)
    }

    /// Moves towards `now`, but stops at the first timer on the way. What that timer starts is
    /// thus timed from when it was due, however late the machine is called.
    pub(crate) fn advance(&mut self, now: Instant) -> Option<Timer> {
        let target = now.saturating_duration_since(*self.origin.get_or_insert(now));
        let is_due = self.timers.first().is_some_and(|(due, _)| *due <= target);
        let fired = if is_due { self.timers.pop_first() } else { None };
        self.now = self.now.max(fired.map_or(target, |(due, _)| due));
        fired.map(|(_, timer)| timer)
    }

    /// Sets, moves or stops a timer. Its owner keeps in `slot` when it is set for.
    pub(crate) fn set(&mut self, timer: Timer, slot: &mut Option<Moment>, due: Option<Moment>) {
        if let Some(before) = *slot {
            self.timers.remove(&(before, timer));
        }
        self.timers.extend(due.map(|due| (due, timer)));
        *slot = due;
    }
}
