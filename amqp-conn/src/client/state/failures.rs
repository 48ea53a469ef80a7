//! Making sure that somebody hears of each message that fails with no confirm to report it.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use super::State;
use super::calls::Call;
use super::lanes::{Lane, LaneId, Mode};
use super::tickets::Unheard;
use crate::client::events::Notice;
use crate::machine::ChannelId;
use crate::{Error, PublishError, Reply, Result};

/// A running count of the failures that no confirm has reported, in constant space.
#[derive(Debug, Default)]
pub(super) struct Failures {
    count: u64,
    /// The first since anyone heard, which is the likeliest to explain the others.
    cause: Option<PublishError>,
    /// How many of them somebody has heard of.
    heard: u64,
}

impl Failures {
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn heard(&self) -> u64 {
        self.heard
    }

    pub(super) fn add(&mut self, count: u64, cause: PublishError) {
        if self.count == self.heard {
            self.cause = Some(cause);
        }
        self.count += count;
    }

    /// An error for those after the first `heard`, or else for those that nobody has heard of.
    pub(super) fn report(&mut self, heard: Option<u64>) -> Result<()> {
        let count = self.count - heard.unwrap_or(self.heard);
        self.heard = self.count;
        let cause = self.cause.as_ref().filter(|_| count > 0);
        cause.map_or(Ok(()), |cause| Err(Error::undelivered(count, cause.clone())))
    }

    pub(super) fn take_unheard(&mut self) -> Option<(u64, PublishError)> {
        let count = self.count - mem::replace(&mut self.heard, self.count);
        self.cause.clone().filter(|_| count > 0).map(|cause| (count, cause))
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

    pub(in crate::client) fn report_all_failures(&mut self) -> Result<()> {
        self.count_unawaited(|_| true);
        for (count, cause) in
            self.lanes.values_mut().filter_map(|lane| lane.failures.take_unheard())
        {
            self.stray_failures.add(count, cause);
        }
        self.stray_failures.report(None)
    }

    pub(super) fn handle_returned(&mut self, channel: ChannelId, reply: Reply) {
        let Some(&id) = self.lane_of.get(&channel) else { return };
        let lane = self.lane(id);
        if lane.mode == Mode::Plain {
            lane.unvouched = lane.unvouched.saturating_sub(1);
        }
        lane.failures.add(1, PublishError::Returned { reply });
    }

    pub(super) fn add_failures(&mut self, id: LaneId, count: u64, cause: PublishError) {
        match self.lanes.get_mut(&id) {
            Some(lane) => lane.failures.add(count, cause),
            None => {
                let failure = Error::undelivered(count, cause.clone());
                self.announcer.unlogged.push(Notice::Unheard(failure));
                self.stray_failures.add(count, cause);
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
        if let Some((lane, count, cause)) = unheard {
            self.add_failures(lane, count, cause);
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
            self.failures.add(count, PublishError::InDoubt(cause.clone()));
        }
    }

    /// Accounts for a transaction that will never be committed.
    pub(super) fn note_end(&mut self) {
        if let count @ 1.. = mem::take(&mut self.unvouched) {
            let cause = Error::invalid("its transaction was never committed");
            self.failures.add(count, PublishError::NotSent(cause));
        }
    }
}
