//! Bringing back what is lost: first the connection, then its topology, and then its channels.

use std::mem;

use super::Session;
use crate::channels::{ChannelState, Role};
use crate::deadline::Deadline;
use crate::log::Subject;
use crate::machine::Machine;
use crate::outage::Outage;
use crate::reconnect::Phase;
use crate::time::deadline;
use crate::traffic::Traffic;
use crate::waits::Goal;
use crate::{ChannelId, Error, Event, Recovery, Result};

impl Session {
    /// The ends of its channels follow.
    pub(super) fn handle_connection_lost(&mut self, cause: Error) {
        if let Err(cause) = self.reconnect.handle_loss(cause, &mut self.cx) {
            return self.end(cause);
        }
        self.retries.clear();
        for id in self.channels.ids_where(|channel| channel.state().is_down()) {
            self.set_state(id, ChannelState::DOWN);
        }
    }

    /// Takes a new connection, and gives the one that was lost.
    pub(super) fn start_recovery(&mut self, machine: Machine) -> Machine {
        let cx = &mut self.cx;
        let lost = mem::replace(&mut cx.machine, machine);
        cx.log.debug(Subject::CONNECTION, format_args!("the connection is open again"));
        cx.traffic = Traffic::new(cx.traffic.prefetch, cx.now);
        cx.topology.forget_expired(cx.now);
        cx.topology.replay_all();
        self.consumers.doubtful_queues().for_each(|queue| cx.topology.postpone(queue));
        self.reconnect.phase = Phase::Connected;

        let replay = self.channels.replay();
        self.channels[replay].outage = None;
        self.open_if_ready(replay);
        self.reopen_channels();
        lost
    }

    /// Opens the user's channels that are down, except those that are waiting out a delay.
    pub(super) fn reopen_channels(&mut self) {
        for id in self.channels.ids_where(|channel| {
            channel.role == Role::User
                && matches!(channel.state(), ChannelState::Down { retry_at: None })
        }) {
            self.open_if_ready(id);
        }
        self.announce_if_recovered();
    }

    pub(super) fn open_if_ready(&mut self, id: ChannelId) {
        if self.may_open(id)
            && let Err(cause) = self.start_opening(id)
        {
            self.handle_channel_lost(id, cause);
        }
    }

    /// Whether a channel is down, and the connection is ready for it.
    pub(super) fn may_open(&self, id: ChannelId) -> bool {
        let (channel, topology) = (&self.channels[id], &self.cx.topology);
        let is_its_turn = || match channel.role {
            Role::Replay => topology.has_steps(),
            // The user may need it to remove whatever keeps failing.
            Role::Admin if self.channels[self.channels.replay()].outage.is_some() => true,
            Role::Admin | Role::User => !topology.is_replaying(),
        };
        channel.state().is_down() && self.is_connected() && is_its_turn()
    }

    pub(super) fn start_opening(&mut self, id: ChannelId) -> Result<()> {
        let channel = &self.channels[id];
        let is_recovering = match channel.role {
            Role::User => channel.has_been_up() || self.reconnect.trouble().is_some(),
            Role::Replay => true,
            Role::Admin => false,
        };
        let deadline = is_recovering.then(|| self.new_deadline());
        self.channels.start_opening(id, deadline, &mut self.cx)?;
        for consumer in self.consumers.running(id) {
            self.consumers.subscribe(consumer, &self.channels, &mut self.cx);
        }
        Ok(())
    }

    /// Takes note that all of a channel's calls have been answered.
    pub(super) fn handle_idle(&mut self, id: ChannelId) {
        if !self.channels.finish_opening(id, &mut self.cx) {
            return;
        }
        if self.channels[id].role == Role::Replay {
            return self.replay_next();
        }
        self.wake_publishers(id);
        if self.channels[id].outage.take().is_some() && self.reconnect.trouble().is_none() {
            self.cx.log.announce(id, Event::ChannelRecovered { channel: id });
        }
        self.announce_if_recovered();
    }

    /// Opens a channel again, or gives up the connection if a step of recovery has gone unanswered.
    pub(super) fn handle_channel_due(&mut self, id: ChannelId) {
        if self.channels[id].state().is_down() {
            self.set_state(id, ChannelState::DOWN);
            return self.open_if_ready(id);
        }
        let (progress, renewed) = (self.progress(Goal::Reply(id)), self.new_deadline());
        let cx = &mut self.cx;
        let has_passed = self.channels.check_deadline(id, |deadline| {
            // A blocked connection is not read, and a new one would fare no better.
            if cx.machine.blocked().is_some() {
                *deadline = renewed;
                return false;
            }
            deadline.has_passed(progress, &cx.traffic, cx.now)
        });
        if has_passed {
            cx.machine
                .handle_disconnect(Error::timeout("the broker's reply in recovery", self.timeout));
        }
    }

    pub(super) fn give_up_on_silent_channels(&mut self) {
        // A broker that blocks the connection will answer once it reads again.
        if !self.is_connected() || self.cx.machine.blocked().is_some() {
            return self.watchdog.skip_round(self.cx.now);
        }
        let confirm_timeout = |id| self.publishes.confirm_timeout(id);
        for (id, cause) in self.watchdog.make_round(&self.channels, confirm_timeout, &self.cx) {
            let state = self.channels[id].state();
            let (Some(wire), is_live) = (state.wire(), state.live_wire().is_some()) else {
                continue;
            };
            if is_live {
                self.set_state(id, ChannelState::Failing(wire, cause.clone()));
            }
            self.cx.machine.give_up_on(wire, cause);
        }
    }

    /// Deals with the end of a channel on the wire, or with the failure to get one.
    pub(super) fn handle_channel_lost(&mut self, id: ChannelId, cause: Error) {
        use ChannelState::{Closing, Declaring, Failing, Up};
        let is_connected = self.reconnect.is_connected();
        let channel = &mut self.channels[id];
        self.publishes.handle_loss(id, channel, &cause);
        let (role, was) = (channel.role, channel.state());
        let (was_closing, was_declaring) =
            (matches!(was, Closing(_)), matches!(was, Declaring { .. }));
        let was_in_use = is_connected && role == Role::User && matches!(was, Up(_) | Failing(..));
        self.set_state(id, ChannelState::DOWN);
        match role {
            _ if !is_connected && !self.reconnect.is_reconnecting() => self.end_channel(id, cause),
            Role::Replay if was_closing => self.open_if_ready(id),
            Role::Replay if was_declaring && is_connected => self.handle_replay_refused(cause),
            _ if was_closing => self.end_channel(id, cause),
            Role::Admin => {}
            Role::Replay | Role::User => self.recover_channel(id, cause, was_in_use),
        }
    }

    pub(super) fn announce_if_recovered(&mut self) {
        let is_declared = !self.cx.topology.has_steps() && self.retries.trouble().is_none();
        if self.is_connected()
            && is_declared
            && self.channels.coming_up().all(|channel| channel.role != Role::User)
        {
            self.reconnect.end_outage(&mut self.cx);
        }
    }

    pub(super) fn new_deadline(&self) -> Box<Deadline> {
        Deadline::new(self.timeout.into(), self.cx.now)
    }

    /// A channel that `was_in_use` has failed alone, and not while it was being set up.
    fn recover_channel(&mut self, id: ChannelId, cause: Error, was_in_use: bool) {
        let (channel, is_connected) = (&self.channels[id], self.reconnect.is_connected());
        let (role, has_been_up) = (channel.role, channel.has_been_up());
        if is_connected && role == Role::User && !was_in_use && cause.is_missing() {
            self.consumers.replay_missing_queues(id, &mut self.cx);
            self.open_if_ready(self.channels.replay());
        }
        let (queues, channels, cx) = (self.consumers.queues(id), &self.channels, &mut self.cx);
        if cause.is_denied() {
            self.consumers.handle_denied(id, !was_in_use, &cause, channels, cx);
        }
        if self.consumers.interrupt(id, &cause, channels, cx) {
            return self.end_channel(id, cause);
        }
        if was_in_use {
            cx.stats.channels_lost += 1;
            let subject = Subject { channel: Some(id), queue: queues.first().cloned() };
            let lost = Event::ChannelLost { cause: cause.clone(), channel: id, queues };
            cx.log.announce_loss(subject, lost, self.reconnect.recovery.is_some());
        }
        let is_worth_retrying = has_been_up || cause.is_transient() || role == Role::Replay;
        match self.reconnect.recovery.filter(|_| is_worth_retrying) {
            None => self.end_channel(id, cause),
            Some(recovery) if is_connected => self.retry_channel(id, cause, &recovery, was_in_use),
            Some(_) => {}
        }
    }

    /// Plans the next attempt for a channel that has failed while its connection lives.
    fn retry_channel(&mut self, id: ChannelId, cause: Error, recovery: &Recovery, at_once: bool) {
        let now = self.cx.now;
        let outage = Outage::note(&mut self.channels[id].outage, &cause, now);
        if at_once {
            return self.open_if_ready(id);
        }
        let delay = outage.next_delay(recovery, now);
        self.reconnect.note_setback(&cause);
        match delay {
            Some(delay) => {
                self.cx.log.announce(id, Event::Retrying { cause, delay });
                self.set_state(id, ChannelState::Down { retry_at: Some(deadline(now, delay)) });
            }
            None if self.channels[id].role == Role::Replay => self.end(cause),
            None => self.end_channel(id, cause),
        }
    }
}
