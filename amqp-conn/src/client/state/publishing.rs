//! Admitting messages, and making sure that somebody hears of each one that fails.

use std::mem;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use leveret_codec::Message;

use super::State;
use super::calls::Call;
use super::lanes::{Lane, LaneId, Mode};
use super::tickets::{Failed, Unheard};
use crate::client::events::Notice;
use crate::machine::{ChannelId, Token};
use crate::{Error, PublishError, Reply, Result, Route};

/// How one publisher publishes.
#[derive(Clone, Copy, Debug)]
pub(in crate::client) struct Terms {
    pub(in crate::client) lane: LaneId,
    pub(in crate::client) window: usize,
    pub(in crate::client) mandatory: bool,
}

impl Terms {
    /// The terms for a publish that must leave room for this many that have waited longer.
    #[inline]
    pub(in crate::client) fn behind(self, waiting: usize) -> Self {
        Self { window: self.window.saturating_sub(waiting), ..self }
    }
}

/// The channel and the confirm number that a flush waits to pass.
type FlushMark = Option<(ChannelId, u64)>;

impl State {
    /// Sends a message if there is room, and gives its ticket.
    #[inline]
    pub(in crate::client) fn publish(
        &mut self,
        terms: Terms,
        route: &Route,
        message: &Message,
    ) -> Poll<Result<usize>> {
        let (channel, _) = ready!(self.poll_room(terms))?;
        let token = Token { batch: self.tickets.next_key(), index: 0 };
        self.machine.publish(channel, route, message, terms.mandatory, Some(token))?;
        let ticket = self.tickets.issue(terms.lane, 1);
        self.tickets.add_pending(ticket, 1);
        Poll::Ready(Ok(ticket))
    }

    /// Sends as many of the messages as there is room for, if there is any.
    pub(in crate::client) fn publish_some<'a>(
        &mut self,
        terms: Terms,
        ticket: usize,
        messages: impl Iterator<Item = (usize, (&'a Route, &'a Message))>,
    ) -> Poll<Result<()>> {
        let (channel, room) = ready!(self.poll_room(terms))?;
        let mut sent = 0;
        for (index, (route, message)) in messages.take(room) {
            let token = Some(Token { batch: ticket, index });
            match self.machine.publish(channel, route, message, terms.mandatory, token) {
                Ok(()) => sent += 1,
                Err(cause) => self.tickets.fail(ticket, index, PublishError::NotSent(cause)),
            }
            if self.output_is_full() {
                break;
            }
        }
        self.tickets.add_pending(ticket, sent);
        Poll::Ready(Ok(()))
    }

    pub(in crate::client) fn publish_unconfirmed(
        &mut self,
        lane: LaneId,
        route: &Route,
        message: &Message,
    ) -> Poll<Result<()>> {
        // The window matters only if a publisher has put the channel in confirm mode.
        let terms = Terms { lane, window: usize::from(u16::MAX), mandatory: true };
        let Lane { call, mode, .. } = self.lane(lane);
        if call.as_ref().is_some_and(Call::holds_up_publishing) {
            return Poll::Pending;
        }
        if *mode == Mode::Confirms {
            return self
                .publish(terms, route, message)
                .map_ok(|ticket| self.abandon_ticket(ticket));
        }
        let (channel, _) = ready!(self.poll_room(terms))?;
        self.machine.publish(channel, route, message, terms.mandatory, None)?;
        self.lane(lane).unvouched += 1;
        Poll::Ready(Ok(()))
    }

    pub(in crate::client) fn issue_ticket(&mut self, lane: LaneId, messages: usize) -> usize {
        self.tickets.issue(lane, messages)
    }

    pub(in crate::client) fn fail_unsent(
        &mut self,
        ticket: usize,
        unsent: Range<usize>,
        cause: &Error,
    ) {
        unsent.for_each(|index| {
            self.tickets.fail(ticket, index, PublishError::NotSent(cause.clone()))
        });
    }

    pub(in crate::client) fn publish_count(&mut self) -> u64 {
        self.tickets.published()
    }

    #[inline]
    pub(in crate::client) fn poll_ticket(
        &mut self,
        key: usize,
        timeout: Duration,
        waker: &Waker,
    ) -> Poll<Failed> {
        if let Some(failed) = self.tickets.poll(key, waker) {
            return Poll::Ready(failed);
        }
        let (lane, serial) = (self.tickets.get(key).lane, self.tickets.get(key).serial);
        // Otherwise a silent broker would cost each of a thousand confirms its own timeout.
        match self.lane(lane).overdue {
            Some((published, after)) if serial <= published && after >= timeout => {
                Poll::Ready(self.expire_ticket(key, timeout, 0))
            }
            _ => Poll::Pending,
        }
    }

    /// Leaves a ticket's pending messages in doubt. Its wait began after `earlier` publishes.
    pub(in crate::client) fn expire_ticket(
        &mut self,
        key: usize,
        after: Duration,
        earlier: u64,
    ) -> Failed {
        let id = self.tickets.get(key).lane;
        if let Some(lane) = self.lanes.get_mut(&id) {
            lane.overdue = lane.overdue.max(Some((earlier, after)));
        }
        self.tickets.give_up(key, &PublishError::InDoubt(self.timed_out(id, "a confirm", after)))
    }

    #[inline]
    pub(in crate::client) fn abandon_ticket(&mut self, ticket: usize) {
        let unheard = self.tickets.abandon(ticket);
        self.add_unheard(unheard);
    }

    pub(in crate::client) fn flush_mark(&mut self, lane: LaneId) -> FlushMark {
        self.lane(lane).channel().map(|channel| (channel, self.machine.unconfirmed(channel).end))
    }

    pub(in crate::client) fn poll_flushed(&self, mark: FlushMark) -> Poll<()> {
        let is_behind = |(channel, end)| {
            let unconfirmed = self.machine.unconfirmed(channel);
            !unconfirmed.is_empty() && unconfirmed.start < end
        };
        if mark.is_some_and(is_behind) { Poll::Pending } else { Poll::Ready(()) }
    }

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

    #[inline]
    pub(super) fn handle_resolved(&mut self, token: Token, outcome: Result<(), PublishError>) {
        let unheard = self.tickets.resolve(token.batch, token.index, outcome);
        self.add_unheard(unheard);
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

    /// The lane's channel, and how many more messages its window has room for.
    #[inline]
    fn poll_room(&mut self, terms: Terms) -> Poll<Result<(ChannelId, usize)>> {
        let channel = ready!(self.poll_channel(terms.lane))?;
        let unconfirmed = self.machine.unconfirmed(channel);
        let room = terms.window.saturating_sub((unconfirmed.end - unconfirmed.start) as usize);
        if room == 0 || self.output_is_full() || self.machine.is_paused(channel) {
            return Poll::Pending;
        }
        Poll::Ready(Ok((channel, room)))
    }

    fn count_unawaited(&mut self, wanted: impl Fn(LaneId) -> bool) {
        self.tickets
            .take_uncounted(wanted)
            .into_iter()
            .for_each(|unheard| self.add_unheard(unheard));
    }

    #[inline]
    fn add_unheard(&mut self, unheard: Unheard) {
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
            if !self.call.as_ref().is_some_and(Call::is_failed_commit) {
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
