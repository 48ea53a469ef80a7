//! Recovery: first the connection, then its topology, and then its lanes.

use std::mem;
use std::time::Duration;

use leveret_codec::ShortStr;

use super::inbox::Stage;
use super::lanes::{Lane, LaneId};
use super::traffic::Traffic;
use super::{Phase, State, now};
use crate::client::recovery::Attempts;
use crate::machine::Machine;
use crate::{Error, Event, Peer, Recovery};

/// A loss that is yet to be repaired.
#[derive(Clone, Debug)]
pub(super) struct Outage {
    /// The latest failure.
    pub(super) cause: Error,
    pub(super) attempts: Attempts,
}

impl Outage {
    /// Starts an outage, or notes the latest failure of the one that is under way.
    pub(super) fn note<'a>(slot: &'a mut Option<Self>, cause: &Error) -> &'a mut Self {
        let attempts = slot.take().map_or_else(|| Attempts::new(now()), |outage| outage.attempts);
        slot.insert(Self { cause: cause.clone(), attempts })
    }
}

impl State {
    pub(super) fn handle_connection_closed(&mut self, cause: Error) {
        if !matches!(self.phase, Phase::Connected) {
            return self.end(cause);
        }
        self.announcer.announce(Event::Lost { cause: cause.clone() });
        if self.recovery.is_none() || matches!(cause, Error::Protocol(_)) {
            return self.end(cause);
        }
        self.phase = Phase::Disconnected;
        self.lanes.values_mut().for_each(|lane| lane.due = None);
        (self.replay_outage, self.replay_due) = (None, None);
        Outage::note(&mut self.outage, &cause);
    }

    /// The delay before the next attempt to connect, if there is to be one.
    pub(in crate::client) fn plan_reconnect(&mut self, failure: Option<Error>) -> Option<Duration> {
        let (recovery, outage) = (self.recovery?, self.outage.as_mut()?);
        let delay = outage.attempts.fail(&recovery, now());
        if let Some(cause) = &failure {
            outage.cause = cause.clone();
        }
        let cause = outage.cause.clone();
        match delay {
            None => self.end(cause),
            Some(delay) if failure.is_some() => {
                self.announcer.announce(Event::Retrying { cause, delay });
            }
            Some(_) => {}
        }
        delay
    }

    /// Swaps the machine and its peer for new ones, unless the connection has been closed meanwhile.
    pub(in crate::client) fn handle_reconnect(
        &mut self,
        (machine, peer): &mut (Machine, Peer),
    ) -> bool {
        if !matches!(self.phase, Phase::Disconnected) {
            return false;
        }
        mem::swap(&mut self.machine, machine);
        mem::swap(&mut self.peer, peer);
        self.phase = Phase::Connected;
        self.traffic = Traffic::new(self.traffic.prefetch, now());
        self.changed = true;
        self.lane(LaneId::REPLAY).outage = None;
        self.topology.forget_expired(now());
        self.topology.replay_all();
        for inbox in self.inboxes.values().filter(|inbox| inbox.stage == Stage::Probing) {
            self.topology.postpone(&inbox.subscription.consume.queue);
        }
        self.open_lane(LaneId::REPLAY);
        self.reopen_lanes();
        true
    }

    pub(in crate::client) fn current_name(&self, queue: &ShortStr) -> ShortStr {
        self.topology.current_name(queue)
    }

    /// Plans the next attempt for a lane that has failed while its connection lives.
    pub(super) fn retry_lane(
        &mut self,
        id: LaneId,
        cause: Error,
        recovery: &Recovery,
        was_up: bool,
    ) {
        self.troubled.insert(id);
        let outage = Outage::note(&mut self.lane(id).outage, &cause);
        if was_up {
            return self.open_lane(id);
        }
        let delay = outage.attempts.fail(recovery, now());
        self.note_setback(&cause);
        match delay {
            Some(delay) => {
                self.announcer.announce(Event::Retrying { cause, delay });
                self.schedule(id, delay, now());
            }
            None if id == LaneId::REPLAY => self.end(cause),
            None => self.end_lane(id, cause),
        }
    }

    /// Makes this the cause of the connection's outage, if there is one.
    pub(super) fn note_setback(&mut self, cause: &Error) {
        if let Some(outage) = &mut self.outage {
            outage.cause = cause.clone();
        }
    }

    pub(super) fn announce_if_recovered(&mut self) {
        let is_declared = !self.topology.has_steps() && self.replay_outage.is_none();
        if self.outage.is_none() || !self.is_connected() || !is_declared {
            return;
        }
        // The search goes on from where it stopped, so all the searches of an outage make one pass.
        let mut lanes =
            self.lanes.range(self.straggler..).chain(self.lanes.range(..self.straggler));
        let is_straggler = |(id, lane): &(&LaneId, &Lane)| id.is_users() && lane.is_coming_up();
        match lanes.find(is_straggler) {
            Some((&id, _)) => self.straggler = id,
            None => {
                self.outage = None;
                self.announcer.announce(Event::Recovered);
            }
        }
    }

    /// Opens the lanes that are down, except those that are waiting out a delay.
    pub(super) fn reopen_lanes(&mut self) {
        for id in self.lanes_where(|id, lane| id.is_users() && lane.due.is_none()) {
            self.open_lane(id);
        }
        self.announce_if_recovered();
    }
}
