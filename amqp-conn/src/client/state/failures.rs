//! Making sure that somebody hears of each message that fails with no confirm to report it.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use super::State;
use super::calls::Call;
use super::lanes::{Lane, LaneId, Link, Mode};
use super::tickets::Unheard;
use crate::client::events::Notice;
use crate::machine::ChannelId;
use crate::{Error, PublishError, Result};

/// Messages that have failed, and why one of them did.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) count: u64,
    pub(super) cause: PublishError,
    /// False if a flush or a close has timed out over them, which is warning enough.
    pub(super) is_news: bool,
}

/// A running count of the failures that no confirm has reported, in constant space.
#[derive(Debug, Default)]
pub(super) struct Failures {
    count: u64,
    /// The first since anyone heard, which is the likeliest to explain the others.
    cause: Option<PublishError>,
    /// How many of them somebody has heard of.
    heard: u64,
    /// Whether any of the others [is news](Failure::is_news).
    has_news: bool,
    /// Whether the close has timed out, after which none is.
    close_is_overdue: bool,
}

impl Failure {
    pub(super) fn new(count: u64, cause: PublishError) -> Self {
        Self { count, cause, is_news: true }
    }
}

impl Failures {
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn heard(&self) -> u64 {
        self.heard
    }

    pub(super) fn add(&mut self, Failure { count, cause, is_news }: Failure) {
        let is_first = self.count == self.heard;
        if is_first || self.cause.as_ref().is_some_and(PublishError::is_bystander) {
            self.cause = Some(cause);
        }
        self.has_news = self.has_news && !is_first || is_news && !self.close_is_overdue;
        self.count += count;
    }

    /// An error for those after the first `heard`, or else for those that nobody has heard of.
    pub(super) fn report(&mut self, heard: Option<u64>) -> Result<()> {
        let count = self.count - heard.unwrap_or(self.heard);
        self.heard = self.count;
        let cause = self.cause.as_ref().filter(|_| count > 0);
        cause.map_or(Ok(()), |cause| Err(Error::undelivered(count, cause.clone())))
    }

    pub(super) fn take_unheard(&mut self) -> Option<Failure> {
        let count = self.count - mem::replace(&mut self.heard, self.count);
        let cause = self.cause.clone().filter(|_| count > 0)?;
        Some(Failure { count, cause, is_news: self.has_news })
    }
}

impl State {
    /// How many of the lane's failures have been reported to anyone.
    pub(in crate::client) fn failures_heard(&mut self, lane: LaneId) -> u64 {
        self.lane(lane).failures.heard()
    }

    /// An error for the lane's failures that one handle has not `heard` of, or else that none has.
    pub(in crate::client) fn report_failures(
        &mut self,
        id: LaneId,
        heard: Option<&AtomicU64>,
    ) -> Result<()> {
        self.count_unawaited(|lane| lane == id);
        let failures = &mut self.lane(id).failures;
        let heard = heard.map(|heard| heard.swap(failures.count(), Ordering::Relaxed));
        failures.report(heard)
    }

    /// Takes note that a flush or a close has failed for all that was sent on the lane so far.
    pub(in crate::client) fn note_overdue(&mut self, id: LaneId) {
        self.tickets.note_overdue(id);
        let lane = self.lane(id);
        lane.failures.has_news = false;
        lane.failures.close_is_overdue |= matches!(lane.link, Link::Closing(_));
    }

    pub(in crate::client) fn report_all_failures(&mut self) -> Result<()> {
        self.count_unawaited(|_| true);
        for failure in self.lanes.values_mut().filter_map(|lane| lane.failures.take_unheard()) {
            self.stray_failures.add(failure);
        }
        self.stray_failures.report(None)
    }

    pub(super) fn handle_returned(&mut self, channel: ChannelId, returned: PublishError) {
        let Some(&id) = self.lane_of.get(&channel) else { return };
        let lane = self.lane(id);
        if lane.mode == Mode::Plain {
            lane.unvouched = lane.unvouched.saturating_sub(1);
        }
        lane.failures.add(Failure::new(1, returned));
    }

    pub(super) fn add_failures(&mut self, id: LaneId, failure: Failure) {
        match self.lanes.get_mut(&id) {
            Some(lane) => lane.failures.add(failure),
            None => {
                if failure.is_news {
                    let error = Error::undelivered(failure.count, failure.cause.clone());
                    self.announcer.unlogged.push(Notice::Unheard(error));
                }
                self.stray_failures.add(failure);
            }
        }
    }

    fn count_unawaited(&mut self, wanted: impl Fn(LaneId) -> bool) {
        self.tickets
            .take_uncounted(wanted)
            .into_iter()
            .for_each(|unheard| self.add_unheard(unheard));
    }

    #[inline]
    pub(super) fn add_unheard(&mut self, unheard: Unheard) {
        if let Some((lane, failure)) = unheard {
            self.add_failures(lane, failure);
        }
    }
}

impl Lane {
    /// How many messages the transaction had, and the loss that cut it short, if any.
    pub(super) fn end_transaction(&mut self) -> (u64, Option<Error>) {
        (mem::take(&mut self.unvouched), self.broken_transaction.take())
    }

    /// Accounts for what was sent without confirms on a channel that has ended.
    pub(super) fn note_loss(&mut self, cause: &Error) {
        if self.mode == Mode::Transactions {
            if !self.call.as_mut().is_some_and(Call::reports_this_loss) {
                self.broken_transaction = Some(cause.clone());
            }
        } else if let count @ 1.. = mem::take(&mut self.unvouched)
            && !matches!(cause, Error::Closed)
        {
            self.failures.add(Failure::new(count, PublishError::InDoubt(cause.clone())));
        }
    }

    /// Accounts for a transaction that will never be committed.
    pub(super) fn note_end(&mut self) {
        if let count @ 1.. = mem::take(&mut self.unvouched) {
            let cause = Error::invalid("its transaction was never committed");
            self.failures.add(Failure::new(count, PublishError::NotSent(cause)));
        }
    }
}
