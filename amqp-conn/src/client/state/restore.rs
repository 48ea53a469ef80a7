//! Recovery: first the connection, then its topology, and then its lanes.

use std::time::Duration;

use leveret_codec::{Method, ShortStr};

use super::inbox::{Inbox, Stage};
use super::lanes::{LaneId, Link};
use super::traffic::Traffic;
use super::{Phase, State, now};
use crate::client::recovery::Attempts;
use crate::machine::{Answer, Machine};
use crate::{Error, Event, Peer, Recovery, Result};

/// A loss that is yet to be repaired.
#[derive(Clone, Debug)]
pub(super) struct Outage {
    /// The latest failure.
    pub(super) cause: Error,
    attempts: Attempts,
}

impl Outage {
    /// Starts an outage, or notes the latest failure of the one that is under way.
    fn note<'a>(slot: &'a mut Option<Self>, cause: &Error) -> &'a mut Self {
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

    /// Takes a new machine, unless the connection has been closed meanwhile.
    pub(in crate::client) fn handle_reconnect(&mut self, machine: Machine, peer: Peer) -> bool {
        if !matches!(self.phase, Phase::Disconnected) {
            return false;
        }
        (self.machine, self.peer, self.phase) = (machine, peer, Phase::Connected);
        self.traffic = Traffic::new(self.traffic.prefetch, now());
        self.changed = true;
        self.lane(LaneId::REPLAY).outage = None;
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

    /// Answers a 404 in recovery. The broker deletes an auto-delete queue along with its last
    /// consumer's channel, even if that is on the lost connection and the queue was just declared.
    pub(super) fn declare_what_is_missing(&mut self, id: LaneId) {
        if id == LaneId::REPLAY {
            return self.topology.rewind_replay();
        }
        // They are started in order, so the first that is not active is the one that failed.
        for consumer in self.consumers(id) {
            let Inbox { stage, subscription, .. } = &self.inboxes[&consumer];
            if matches!(stage, Stage::Active | Stage::Restarting) {
                self.topology.replay_if_auto_delete(&subscription.consume.queue);
            }
            if *stage == Stage::Restarting {
                break;
            }
        }
        self.open_lane(LaneId::REPLAY);
    }

    pub(super) fn replay_next(&mut self) {
        let Link::Up(channel) = self.lane(LaneId::REPLAY).link else { return };
        let Some(method) = self.topology.next_step() else {
            self.close_lane(LaneId::REPLAY);
            return self.reopen_lanes();
        };
        // If the channel is gone, its end is the next event.
        if let Err(cause @ Error::Encode(_)) =
            self.machine.call(channel, method, Some(LaneId::REPLAY.call()))
        {
            self.handle_disconnect(cause);
        }
    }

    pub(super) fn handle_replayed(&mut self, answer: Result<Answer>) {
        let Ok(Answer::Method(reply)) = answer else { return };
        let name = match reply {
            Method::QueueDeclareOk(declared) => Some(declared.queue.detached()),
            _ => None,
        };
        if let Some((original, current)) = self.topology.finish_step(name) {
            self.announcer.announce(Event::QueueRenamed { original, current });
        }
        self.replay_next();
    }

    /// Plans the next attempt for a lane that has failed while its connection lives.
    pub(super) fn retry_lane(
        &mut self,
        id: LaneId,
        cause: Error,
        recovery: &Recovery,
        was_up: bool,
    ) {
        let outage = Outage::note(&mut self.lane(id).outage, &cause);
        if was_up {
            return self.open_lane(id);
        }
        let delay = outage.attempts.fail(recovery, now());
        if let Some(outage) = &mut self.outage {
            outage.cause = cause.clone();
        }
        match delay {
            Some(delay) => {
                self.announcer.announce(Event::Retrying { cause, delay });
                self.schedule(id, delay, now());
            }
            None if id == LaneId::REPLAY => self.end(cause),
            None => self.end_lane(id, cause),
        }
    }

    pub(super) fn announce_if_recovered(&mut self) {
        // Lanes come up in order, so the search from the back is short.
        let lanes_are_up =
            || !self.lanes.iter().rev().any(|(id, lane)| id.is_users() && lane.is_coming_up());
        let is_declared = !self.topology.is_replaying();
        if self.outage.is_some() && self.is_connected() && is_declared && lanes_are_up() {
            self.outage = None;
            self.announcer.announce(Event::Recovered);
        }
    }

    /// Opens the lanes that are down, except those that are waiting out a delay.
    fn reopen_lanes(&mut self) {
        for id in self.lanes_where(|id, lane| id.is_users() && lane.due.is_none()) {
            self.open_lane(id);
        }
        self.announce_if_recovered();
    }
}
