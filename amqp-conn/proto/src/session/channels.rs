//! Opening and closing the user's channels.

use std::sync::atomic::AtomicU64;
use std::task::{Poll, Waker, ready};
use std::time::Instant;

use leveret_codec::channel;

use super::Session;
use crate::channels::{ChannelState, Role, send_setup};
use crate::deadline::Timeouts;
use crate::machine::WireChannel;
use crate::reconnect::Phase;
use crate::waits::{Goal, Wait};
use crate::{ChannelId, Error, Mode, Result};

impl Session {
    /// A channel for calls alone, on which a refusal disturbs no publisher or consumer. It opens
    /// whenever it is needed, even without recovery, until it is closed like any other.
    pub fn admin_channel(&self) -> ChannelId {
        self.channels.admin()
    }

    /// Starts to open a channel. It can be used at once: operations wait until it is open.
    pub fn open_channel(&mut self, mode: Mode, now: Instant) -> Result<ChannelId> {
        match &self.reconnect.phase {
            Phase::Closing(_) => return Err(Error::Closed),
            Phase::Ended(cause) => return Err(cause.clone()),
            _ => self.cx.advance_to(now),
        }
        let id = self.channels.add(Role::User, mode);
        self.publishes.add_channel(id);
        self.open_if_ready(id);
        self.follow_up();
        Ok(id)
    }

    /// Waits until a channel is open, for the first time or after a loss.
    pub fn poll_open(&mut self, id: ChannelId, wait: &mut Wait, waker: &Waker) -> Poll<Result<()>> {
        let attempt = self.poll_wire(id).map_ok(drop);
        self.conclude(attempt, Goal::ChannelOpen(id), self.timeout.into(), wait, waker)
    }

    /// Starts an orderly close: the channel gets its replies and confirms, and writes its last acks.
    pub fn close_channel(&mut self, id: ChannelId, now: Instant) {
        self.cx.advance_to(now);
        if self.channels.get(id).is_some() {
            self.start_closing(id);
        }
        self.follow_up();
    }

    /// [Closes](Self::close_channel) a channel, and waits for that. It fails if a publish has failed
    /// and nothing has reported that, or if the close was not orderly.
    pub fn poll_close_channel(
        &mut self,
        id: ChannelId,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        self.poll_closed(id, self.timeout.into(), None, wait, waker)
    }

    /// Closes a channel that will not be named again, and frees its memory once it has closed. Its
    /// failures that are unreported are logged, and come out of [`poll_close`](Self::poll_close).
    pub fn release_channel(&mut self, id: ChannelId, now: Instant) {
        self.close_channel(id, now);
        if let Some(channel) = self.channels.get_mut(id) {
            channel.is_released = true;
            self.publishes.release_channel(id);
            self.remove_if_done(id);
        }
    }

    /// Closes, and reports the failures that one publisher has not `reported`, or else that nobody has.
    pub(super) fn poll_closed(
        &mut self,
        id: ChannelId,
        timeouts: Timeouts,
        reported: Option<&AtomicU64>,
        wait: &mut Wait,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        if !wait.is_pending() {
            self.close_channel(id, wait.started);
        }
        let attempt = self.channels.poll_named(id, |channel| match channel.state() {
            ChannelState::Closed(cause) => Poll::Ready(Ok(cause.clone())),
            _ => Poll::Pending,
        });
        // After a timeout, a count of failures would leave out the messages that are still pending.
        let cause = ready!(self.conclude(attempt, Goal::ChannelClose(id), timeouts, wait, waker))
            .inspect_err(|_| self.note_overdue_flush(id))?;
        self.publishes.report(id, reported, &mut self.cx)?;
        Poll::Ready(cause.unless_orderly())
    }

    /// The channel on the wire, once it can be used.
    pub(super) fn poll_wire(&mut self, id: ChannelId) -> Poll<Result<WireChannel>> {
        if self.channels.named(id)?.role == Role::Admin && self.may_open(id) {
            self.start_opening(id)?;
        }
        self.channels[id].poll_wire()
    }

    pub(super) fn start_closing(&mut self, id: ChannelId) {
        let channel = &mut self.channels[id];
        match *channel.state() {
            ChannelState::Closing(_) | ChannelState::Closed(_) => {}
            ChannelState::Down { .. } => {
                let cause = channel.trouble().or(self.reconnect.trouble()).cloned();
                self.end_channel(id, cause.unwrap_or(Error::Closed));
            }
            ChannelState::Opening { wire, .. }
            | ChannelState::Up(wire)
            | ChannelState::Declaring { wire, .. }
            | ChannelState::Failing(wire, _) => {
                channel.outage = None;
                // What comes after our close is discarded, so a round trip lets returns come first.
                if channel.mode == Mode::Plain && self.publishes.has_sent_without_confirm(id) {
                    send_setup(wire, channel::Flow { active: true }, &mut self.cx);
                }
                self.cx.machine.close_channel(wire);
                self.set_state(id, ChannelState::Closing(wire));
                self.announce_if_recovered();
            }
        }
    }

    pub(super) fn end_channel(&mut self, id: ChannelId, cause: Error) {
        self.consumers.end_all(id, &cause, &self.channels, &mut self.cx);
        self.publishes.handle_end(id);
        self.channels[id].outage = None;
        self.set_state(id, ChannelState::Closed(cause));
        self.remove_if_done(id);
        self.announce_if_recovered();
    }

    pub(super) fn set_state(&mut self, id: ChannelId, state: ChannelState) {
        self.channels.set_state(id, state, &mut self.cx);
        self.wake_publishers(id);
    }

    /// For any change but a confirm, after which those that wait for a binding need no waking.
    pub(super) fn wake_publishers(&mut self, id: ChannelId) {
        self.publishes.wake_held(id, &mut self.cx);
        self.publishes.wake(id, &self.channels, &mut self.cx);
    }

    fn remove_if_done(&mut self, id: ChannelId) {
        if self.channels.remove_if_done(id) {
            self.consumers.remove_channel(id);
            self.publishes.remove_channel(id, &mut self.cx);
        }
    }
}
