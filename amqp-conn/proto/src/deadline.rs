//! When a wait has gone on for too long without progress.
//!
//! Nothing is done for a wait while messages flow. It looks for progress a few times in each
//! timeout, so one that ends soon costs nothing.

use std::time::{Duration, Instant};

use crate::machine::WireChannel;
use crate::time::deadline;
use crate::traffic::{Stopwatch, Traffic};

pub(crate) const CHECKS_PER_TIMEOUT: u32 = 4;

/// How long a wait may go without progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timeouts {
    pub(crate) normal: Duration,
    /// While the broker blocks the connection, or a loss is being repaired.
    pub(crate) in_outage: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct Deadline {
    timeouts: Timeouts,
    stopwatch: Stopwatch,
    next_check: Instant,
    step: Option<Step>,
    /// The one attempt at recovery whose steps count, since attempts may fail without end.
    attempt: Option<WireChannel>,
    /// Whether the timeout for an outage applied at the last check.
    was_in_outage: bool,
}

/// How things stand with what is awaited.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    pub(crate) step: Option<Step>,
    /// The channel that is being opened in place of a lost one.
    pub(crate) attempt: Option<WireChannel>,
    pub(crate) is_in_outage: bool,
}

/// The round trip that a wait has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    /// The request's place in the output.
    pub(crate) request: u64,
    /// When the step before it ended.
    pub(crate) began: Option<Instant>,
}

impl Timeouts {
    /// When a wait that starts at `now` first looks for progress, or looks again.
    pub(crate) fn next_check(self, now: Instant) -> Instant {
        let interval = (self.shortest() / CHECKS_PER_TIMEOUT).max(Duration::from_millis(1));
        deadline(now, interval)
    }

    #[inline]
    pub(crate) fn shortest(self) -> Duration {
        self.in_outage.map_or(self.normal, |in_outage| in_outage.min(self.normal))
    }
}

impl From<Duration> for Timeouts {
    fn from(normal: Duration) -> Self {
        Self { normal, in_outage: None }
    }
}

impl Deadline {
    pub(crate) fn new(timeouts: Timeouts, started: Instant) -> Box<Self> {
        Box::new(Self {
            timeouts,
            stopwatch: Stopwatch::new(started),
            next_check: timeouts.next_check(started).min(deadline(started, timeouts.normal)),
            step: None,
            attempt: None,
            was_in_outage: false,
        })
    }

    /// Puts the deadline off for any progress, and says whether it has passed all the same.
    pub(crate) fn has_passed(
        &mut self,
        progress: Progress,
        traffic: &Traffic,
        now: Instant,
    ) -> bool {
        let is_in_outage = progress.is_in_outage && self.timeouts.in_outage.is_some();
        if self.was_in_outage && !is_in_outage {
            self.stopwatch.note_progress(now);
        }
        self.was_in_outage = is_in_outage;

        self.attempt = self.attempt.or(progress.attempt);
        let counts = progress.attempt.is_none() || progress.attempt == self.attempt;
        let step = progress.step.filter(|_| counts);
        if step != self.step {
            self.step = step;
            self.stopwatch.next_request();
        }
        if let Some(Step { request, began }) = step {
            began.into_iter().for_each(|at| self.stopwatch.note_progress(at));
            self.stopwatch.allow_for(traffic, request, now);
        }
        self.next_check = self.timeouts.next_check(now).min(self.end());
        self.end() <= now
    }

    /// When [`has_passed`](Self::has_passed) is to be asked next.
    pub(crate) fn next_check(&self) -> Instant {
        self.next_check
    }

    /// The timeout that applied at the last check.
    pub(crate) fn timeout(&self) -> Duration {
        self.timeouts.in_outage.filter(|_| self.was_in_outage).unwrap_or(self.timeouts.normal)
    }

    /// When it passes, unless there is more progress.
    pub(crate) fn end(&self) -> Instant {
        deadline(self.stopwatch.since(), self.timeout())
    }
}
