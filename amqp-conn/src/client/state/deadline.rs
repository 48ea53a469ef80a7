//! When a wait has gone on for too long without progress.
//!
//! Nothing is done for a wait while messages flow. It looks for progress a few times in each
//! timeout, so one that ends soon costs only its timer.

use std::time::{Duration, Instant};

use super::State;
use super::calls::Call;
use super::lanes::{Lane, LaneId, Link};
use super::traffic::Stopwatch;
use crate::machine::{ChannelId, Debt, Owed, deadline};

pub(super) const CHECKS_PER_TIMEOUT: u32 = 4;

/// How long a wait may go without progress.
#[derive(Clone, Copy, Debug)]
pub(in crate::client) struct Limits {
    pub(in crate::client) timeout: Duration,
    /// In place of the timeout, while the broker blocks the connection or a loss is being repaired.
    pub(in crate::client) patience: Option<Duration>,
}

/// What a wait is for, which decides what counts as progress.
#[derive(Clone, Copy, Debug)]
pub(in crate::client) enum Awaited {
    Reply(LaneId),
    Confirm(LaneId),
    Room(LaneId),
    ChannelClose(LaneId),
    ConnectionClose,
}

#[derive(Debug)]
pub(in crate::client) struct Deadline {
    awaited: Awaited,
    limits: Limits,
    stopwatch: Stopwatch,
    step: Option<Step>,
    /// The one attempt at recovery whose steps count, since attempts may fail without end.
    attempt: Option<ChannelId>,
    /// Whether the patience applied at the last check.
    is_held_up: bool,
}

/// The round trip that a wait has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Step {
    /// The request's place in the output.
    request: u64,
    /// When the step before it ended.
    began: Option<Instant>,
}

impl From<Duration> for Limits {
    fn from(timeout: Duration) -> Self {
        Self { timeout, patience: None }
    }
}

impl Awaited {
    pub(in crate::client) fn lane(self) -> LaneId {
        match self {
            Self::Reply(id) | Self::Confirm(id) | Self::Room(id) | Self::ChannelClose(id) => id,
            Self::ConnectionClose => LaneId::ADMIN,
        }
    }
}

impl Deadline {
    pub(in crate::client) fn new(awaited: Awaited, limits: Limits, now: Instant) -> Self {
        let stopwatch = Stopwatch::new(now);
        Self { awaited, limits, stopwatch, step: None, attempt: None, is_held_up: false }
    }

    /// The limit that applied at the last check.
    pub(in crate::client) fn limit(&self) -> Duration {
        self.limits.patience.filter(|_| self.is_held_up).unwrap_or(self.limits.timeout)
    }

    /// When it passes, unless there is more progress.
    pub(super) fn end(&self) -> Instant {
        deadline(self.stopwatch.since(), self.limit())
    }

    pub(in crate::client) fn next_check(&self, now: Instant) -> Instant {
        let Limits { timeout, patience } = self.limits;
        let shortest = patience.map_or(timeout, |patience| patience.min(timeout));
        let interval = (shortest / CHECKS_PER_TIMEOUT).max(Duration::from_millis(1));
        deadline(now, interval).min(self.end())
    }
}

impl State {
    /// Puts the deadline off for any progress, and says whether it has passed all the same.
    pub(in crate::client) fn has_passed(&mut self, deadline: &mut Deadline, now: Instant) -> bool {
        self.update_traffic(now);
        let id = deadline.awaited.lane();
        let may_await_binding =
            matches!(deadline.awaited, Awaited::Room(_)) && self.topology.has_held_exchanges();
        let is_held_up =
            deadline.limits.patience.is_some() && (self.is_held_up(id) || may_await_binding);
        if deadline.is_held_up && !is_held_up {
            deadline.stopwatch.note_progress(now);
        }
        deadline.is_held_up = is_held_up;

        let lane = self.lanes.get(&id);
        let attempt = lane.filter(|lane| self.is_recovering(lane)).and_then(Lane::channel);
        deadline.attempt = deadline.attempt.or(attempt);
        let counts = attempt.is_none() || attempt == deadline.attempt;
        let step = self.step(deadline.awaited).filter(|_| counts);
        if step != deadline.step {
            deadline.step = step;
            deadline.stopwatch.next_request();
        }
        if let Some(Step { request, began }) = step {
            began.into_iter().for_each(|at| deadline.stopwatch.note_progress(at));
            deadline.stopwatch.allow_for(&self.traffic, request, now);
        }
        deadline.end() <= now
    }

    pub(super) fn is_held_up(&self, id: LaneId) -> bool {
        let is_recovering = self.lanes.get(&id).is_some_and(|lane| self.is_recovering(lane));
        is_recovering || self.machine.blocked().is_some()
    }

    /// When the oldest confirm of the lane's channel last came.
    pub(super) fn last_confirm(&self, id: LaneId) -> Option<Instant> {
        self.step(Awaited::Confirm(id))?.began
    }

    fn is_recovering(&self, lane: &Lane) -> bool {
        lane.is_coming_up() && (self.outage.is_some() || lane.trouble().is_some())
    }

    fn step(&self, awaited: Awaited) -> Option<Step> {
        if let Awaited::ConnectionClose = awaited {
            let channels = self.lanes.values().filter_map(Lane::channel);
            let requests = channels.flat_map(|channel| self.machine.debts(channel));
            let request = requests.map(|owed| owed.request).max().unwrap_or(0);
            return Some(Step { request, began: self.machine.last_answer() });
        }
        let lane = self.lanes.get(&awaited.lane())?;
        let is_up = matches!(lane.link, Link::Up(_));
        let is_awaited = |owed: &Owed| match (awaited, owed.debt) {
            (Awaited::Reply(_), Debt::Confirm(_)) => !is_up,
            (_, Debt::Confirm(_)) => true,
            (Awaited::Room(_), _) => {
                !is_up || lane.call.as_ref().is_some_and(Call::holds_up_publishing)
            }
            (Awaited::Confirm(_), _) => false,
            _ => true,
        };
        let debts = self.machine.debts(lane.channel()?).filter(is_awaited);
        let output = lane.refused_at.filter(|_| is_up && matches!(awaited, Awaited::Room(_)));
        debts
            .map(|owed| Step { request: owed.request, began: owed.last_answer })
            .chain(output.map(|request| Step { request, began: None }))
            .reduce(|one, other| Step {
                request: one.request.max(other.request),
                began: one.began.max(other.began),
            })
    }
}
