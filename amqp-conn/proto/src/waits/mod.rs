//! Who waits for what, and until when.
//!
//! Each thing that can be waited for keeps its own [`WaitQueue`], so a change wakes only those whom
//! it concerns. The wakers and the deadlines are all here.

mod queue;
mod sweep;
mod wakers;

use std::collections::BTreeSet;
use std::task::Waker;
use std::time::{Duration, Instant};

use slab::Slab;

pub(crate) use self::queue::WaitQueue;
pub(crate) use self::sweep::Sweep;
pub(crate) use self::wakers::Wakers;
use crate::ChannelId;
use crate::deadline::{Deadline, Timeouts};
use crate::machine::ConsumerId;

/// One operation's place among those that wait, from its first poll to its result.
///
/// Make one for each operation, and pass it at each poll. If the operation is given up while it is
/// pending, pass it to [`Session::cancel_wait`](crate::Session::cancel_wait).
#[derive(Debug)]
pub struct Wait {
    pub(crate) started: Instant,
    /// Present while the operation is pending.
    pub(crate) id: Option<WaitId>,
}

impl Wait {
    /// For an operation that starts now, from when its timeout runs.
    #[inline]
    pub fn new(now: Instant) -> Self {
        Self { started: now, id: None }
    }

    /// Whether its operation has been polled, and has no result yet.
    #[inline]
    pub fn is_pending(&self) -> bool {
        self.id.is_some()
    }
}

/// They are ordered by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WaitId {
    serial: u64,
    slot: usize,
}

/// What a wait is for, which decides where it queues and what counts as progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    ChannelOpen(ChannelId),
    ChannelClose(ChannelId),
    Reply(ChannelId),
    ChannelForConsumer(ChannelId),
    ConsumerStart(ChannelId, ConsumerId),
    ConsumerStop(ChannelId, ConsumerId),
    Room(ChannelId),
    Confirm(ChannelId),
    Flush(ChannelId),
    SecretUpdate,
    ConnectionClose,
}

#[derive(Debug, Default)]
pub(crate) struct Waits {
    entries: Slab<Entry>,
    last_serial: u64,
    /// A wait enters the schedule only if it is still there at this sweep.
    sweep: Sweep,
    schedule: BTreeSet<(Instant, WaitId)>,
    /// Whether the next check has been brought forward since the driver last asked for it.
    pub(crate) is_rescheduled: bool,
    pub(crate) wakers: Wakers,
}

#[derive(Debug)]
struct Entry {
    serial: u64,
    goal: Goal,
    waker: Option<Waker>,
    timer: Timer,
}

#[derive(Debug)]
enum Timer {
    Unscheduled(Timeouts, Instant),
    /// It is in the schedule, unless it is overdue and has been woken to take its error.
    Scheduled {
        deadline: Box<Deadline>,
        is_overdue: bool,
    },
}

impl Goal {
    pub(crate) fn channel(self) -> Option<ChannelId> {
        match self {
            Self::ChannelOpen(channel)
            | Self::ChannelClose(channel)
            | Self::Reply(channel)
            | Self::ChannelForConsumer(channel)
            | Self::ConsumerStart(channel, _)
            | Self::ConsumerStop(channel, _)
            | Self::Room(channel)
            | Self::Confirm(channel)
            | Self::Flush(channel) => Some(channel),
            Self::SecretUpdate | Self::ConnectionClose => None,
        }
    }

    /// Its name in the error of a timeout.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::ChannelOpen(_) => "a channel to open",
            Self::ChannelClose(_) => "the channel to close",
            Self::Reply(_) | Self::SecretUpdate => "the broker's reply",
            Self::ChannelForConsumer(_) | Self::ConsumerStart(..) => "the consumer to start",
            Self::ConsumerStop(..) => "the consumer to stop",
            Self::Room(_) => "room to publish",
            Self::Confirm(_) => "a confirm",
            Self::Flush(_) => "confirms",
            Self::ConnectionClose => "the connection to close",
        }
    }
}

impl Waits {
    /// Starts a wait, or renews its waker.
    #[inline]
    pub(crate) fn enter(
        &mut self,
        wait: &mut Wait,
        goal: Goal,
        timeouts: Timeouts,
        waker: &Waker,
    ) -> WaitId {
        if let Some(id) = wait.id
            && let Some(entry) = find(&mut self.entries, id)
        {
            self.wakers.register(&mut entry.waker, waker);
            return id;
        }
        self.is_rescheduled |= self.sweep.include(timeouts, wait.started);
        self.last_serial += 1;
        let (serial, timer) = (self.last_serial, Timer::Unscheduled(timeouts, wait.started));
        let slot = self.entries.insert(Entry { serial, goal, waker: Some(waker.clone()), timer });
        *wait.id.insert(WaitId { serial, slot })
    }

    /// Ends a wait, and says what it was for.
    #[inline]
    pub(crate) fn leave(&mut self, id: WaitId) -> Option<Goal> {
        find(&mut self.entries, id)?;
        let Entry { goal, waker, timer, .. } = self.entries.remove(id.slot);
        self.wakers.discard(waker);
        if let Timer::Scheduled { deadline, .. } = timer {
            self.schedule.remove(&(deadline.next_check(), id));
        }
        Some(goal)
    }

    #[inline]
    pub(crate) fn wake(&mut self, id: WaitId) {
        self.wakers.wake(find(&mut self.entries, id).and_then(|entry| entry.waker.take()));
    }

    pub(crate) fn next_check(&self) -> Option<Instant> {
        let scheduled = self.schedule.first().map(|(at, _)| *at);
        scheduled.into_iter().chain(self.sweep.due()).min()
    }

    /// A wait that is due to be [checked](Self::check).
    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<(WaitId, Goal)> {
        if self.sweep.take_due(now) {
            self.schedule_all();
        }
        self.schedule.first().filter(|(at, _)| *at <= now)?;
        self.schedule.pop_first().map(|(_, id)| (id, self.entries[id.slot].goal))
    }

    /// Whether the wait's deadline had passed when it was last checked.
    #[inline]
    pub(crate) fn is_overdue(&self, id: WaitId) -> bool {
        matches!(self.entries[id.slot].timer, Timer::Scheduled { is_overdue: true, .. })
    }

    /// Checks a wait that is due or overdue. If its deadline has passed, gives the timeout.
    pub(crate) fn check(
        &mut self,
        id: WaitId,
        has_passed: impl FnOnce(&mut Deadline) -> bool,
    ) -> Option<Duration> {
        let Timer::Scheduled { deadline, is_overdue } = &mut self.entries[id.slot].timer else {
            return None;
        };
        *is_overdue = has_passed(deadline);
        if !*is_overdue {
            self.schedule.insert((deadline.next_check(), id));
            self.is_rescheduled = true;
        }
        is_overdue.then(|| deadline.timeout())
    }

    fn schedule_all(&mut self) {
        for (slot, Entry { serial, timer, .. }) in &mut self.entries {
            if let Timer::Unscheduled(timeouts, started) = *timer {
                let deadline = Deadline::new(timeouts, started);
                self.schedule.insert((deadline.next_check(), WaitId { serial: *serial, slot }));
                *timer = Timer::Scheduled { deadline, is_overdue: false };
            }
        }
    }
}

#[inline]
fn find(entries: &mut Slab<Entry>, id: WaitId) -> Option<&mut Entry> {
    entries.get_mut(id.slot).filter(|entry| entry.serial == id.serial)
}
