//! Admitting messages, and following each to its outcome.

use std::ops::Range;
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

use leveret_codec::Message;

use super::calls::Call;
use super::deadline::Limits;
use super::lanes::{Lane, LaneId, Mode};
use super::tickets::Failed;
use super::{State, now};
use crate::machine::{ChannelId, Token};
use crate::{Error, PublishError, Result, Route};

/// How one publisher publishes.
#[derive(Clone, Copy, Debug)]
pub(in crate::client) struct Terms {
    pub(in crate::client) lane: LaneId,
    pub(in crate::client) window: usize,
    pub(in crate::client) mandatory: bool,
    /// How many publishes are in line before this one.
    pub(in crate::client) waiting: usize,
}

impl Terms {
    /// The terms for a publish that must leave room for this many that have waited longer.
    #[inline]
    pub(in crate::client) fn behind(self, waiting: usize) -> Self {
        Self { waiting, ..self }
    }
}

/// A wait for a confirm that has timed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Overdue {
    /// How many messages the connection had published when it began.
    through: u64,
    waited: Duration,
    ended_at: Instant,
}

/// The channel and the confirm number that a flush waits to pass.
type FlushMark = Option<(ChannelId, u64)>;

impl State {
    /// Takes note of a new publisher on a lane.
    pub(in crate::client) fn add_publisher(&mut self, terms: Terms, timeout: Duration) {
        let lane = self.lane(terms.lane);
        lane.confirm_timeout = lane.confirm_timeout.max(timeout);
        lane.least_window = lane.least_window.min(terms.window);
    }

    /// Sends a message if there is room, and gives its ticket.
    #[inline]
    pub(in crate::client) fn publish(
        &mut self,
        terms: Terms,
        route: &Route,
        message: &Message,
    ) -> Poll<Result<usize>> {
        let channel = ready!(self.poll_room_for(terms, route))?;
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
        messages: &mut (impl Iterator<Item = (usize, (&'a Route, &'a Message))> + Clone),
    ) -> Poll<Result<()>> {
        let (channel, mut room) = ready!(self.poll_room(terms))?;
        if self.topology.has_held_exchanges() {
            match messages
                .clone()
                .take(room)
                .position(|(_, (route, _))| self.topology.is_held(route))
            {
                Some(0) => return Poll::Pending,
                first_held => room = first_held.unwrap_or(room),
            }
        }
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
        waiting: usize,
        route: &Route,
        message: &Message,
    ) -> Poll<Result<()>> {
        // The window matters only if a publisher has put the channel in confirm mode.
        let terms = Terms { lane, window: usize::from(u16::MAX), mandatory: true, waiting };
        let Lane { call, mode, .. } = self.lane(lane);
        if call.as_ref().is_some_and(Call::holds_up_publishing) {
            return Poll::Pending;
        }
        if *mode == Mode::Confirms {
            return self
                .publish(terms, route, message)
                .map_ok(|ticket| self.abandon_ticket(ticket));
        }
        let channel = ready!(self.poll_room_for(terms, route))?;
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

    /// A ticket's lane, and how many messages the connection has published.
    pub(in crate::client) fn start_waiting(&self, ticket: usize) -> (LaneId, u64) {
        (self.tickets.get(ticket).lane, self.tickets.published())
    }

    #[inline]
    pub(in crate::client) fn poll_ticket(
        &mut self,
        key: usize,
        limits: Limits,
        waker: &Waker,
    ) -> Poll<Failed> {
        if let Some(failed) = self.tickets.poll(key, waker, &mut self.wakers) {
            return Poll::Ready(failed);
        }
        let (lane, serial) = (self.tickets.get(key).lane, self.tickets.get(key).serial);
        // Otherwise a silent broker would cost each of a thousand confirms its own timeout.
        match self.lanes[&lane].overdue {
            Some(Overdue { through, waited, ended_at })
                if serial <= through && self.last_confirm(lane) <= Some(ended_at) =>
            {
                let limit = limits.patience.filter(|_| self.is_held_up(lane));
                match limit.unwrap_or(limits.timeout) {
                    limit if limit <= waited => Poll::Ready(self.expire_ticket(key, limit, 0)),
                    _ => Poll::Pending,
                }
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
            let overdue = Overdue { through: earlier, waited: after, ended_at: now() };
            lane.overdue = lane.overdue.max(Some(overdue));
        }
        self.give_up_ticket(key, self.timed_out(id, "a confirm", after))
    }

    pub(in crate::client) fn give_up_ticket(&mut self, key: usize, cause: Error) -> Failed {
        self.tickets.give_up(key, &PublishError::InDoubt(cause), &mut self.wakers)
    }

    #[inline]
    pub(in crate::client) fn abandon_ticket(&mut self, ticket: usize) {
        let unheard = self.tickets.abandon(ticket, &mut self.wakers);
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

    #[inline]
    pub(super) fn handle_resolved(&mut self, token: Token, outcome: Result<(), PublishError>) {
        let unheard = self.tickets.resolve(token.batch, token.index, outcome, &mut self.wakers);
        self.add_unheard(unheard);
    }

    /// The lane's channel, once a message may go by this route.
    #[inline]
    fn poll_room_for(&mut self, terms: Terms, route: &Route) -> Poll<Result<ChannelId>> {
        let (channel, _) = ready!(self.poll_room(terms))?;
        if self.topology.is_held(route) { Poll::Pending } else { Poll::Ready(Ok(channel)) }
    }

    /// The lane's channel, and how many more messages its window has room for.
    #[inline]
    fn poll_room(&mut self, terms: Terms) -> Poll<Result<(ChannelId, usize)>> {
        let channel = ready!(self.poll_channel(terms.lane))?;
        let unconfirmed = self.machine.unconfirmed(channel);
        let window = match terms.waiting {
            0 => terms.window,
            // Whoever is waiting may have a smaller window, which must get its turn to empty.
            waiting => terms.window.min(self.lane(terms.lane).least_window).saturating_sub(waiting),
        };
        let room = window.saturating_sub((unconfirmed.end - unconfirmed.start) as usize);
        if room == 0 || self.machine.is_paused(channel) {
            return Poll::Pending;
        }
        if self.output_is_full() && !(terms.waiting == 0 && self.has_missed_a_turn(terms.lane)) {
            return Poll::Pending;
        }
        Poll::Ready(Ok((channel, room)))
    }

    /// Whether the output has been taken and filled again since the lane found it full. One message
    /// may then go in all the same, or a busy channel could keep the others out for ever.
    fn has_missed_a_turn(&mut self, id: LaneId) -> bool {
        let taken = self.machine.totals().taken;
        let refused_at = &mut self.lane(id).refused_at;
        let has_missed = refused_at.is_some_and(|earlier| earlier != taken);
        *refused_at = (!has_missed).then_some(taken);
        has_missed
    }
}
