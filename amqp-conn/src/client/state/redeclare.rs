//! Recovery's declarations. One that fails is retried, and holds up only its queue's consumers and
//! the publishes that would miss that queue.

use std::collections::BTreeSet;

use leveret_codec::{Method, ShortStr};

use super::inbox::{Inbox, Stage};
use super::lanes::{LaneId, Link};
use super::restore::Outage;
use super::{State, now};
use crate::machine::{Answer, deadline};
use crate::{Error, Event, Result};

impl State {
    /// Stops declaring again what this method would remove.
    pub(in crate::client) fn forget(&mut self, removal: &Method) {
        self.topology.forget_declaration(removal);
        if let Some(due) = &mut self.replay_due {
            *due = now();
            self.wake_driver();
        }
    }

    /// Answers a 404 in recovery. The broker deletes an auto-delete queue along with its last
    /// consumer's channel, even if that is on the lost connection and the queue was just declared.
    pub(super) fn declare_what_is_missing(&mut self, id: LaneId) {
        // They are started in order, so the first that is not active is the one that failed.
        for consumer in self.consumers(id) {
            let Inbox { stage, subscription, is_held: false, .. } = &self.inboxes[&consumer] else {
                continue;
            };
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
            return self.end_replay_round();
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

    /// Sets aside the step that has cost the replay its channel, and goes on with the others.
    pub(super) fn handle_replay_refused(&mut self, cause: Error) {
        self.lane(LaneId::REPLAY).outage = None;
        if cause.is_denied() {
            let queues = self.topology.abandon_step();
            self.give_up_declaring(&queues, cause);
        } else {
            self.topology.fail_step();
            self.note_setback(&cause);
            Outage::note(&mut self.replay_outage, &cause);
        }
        self.continue_replay();
    }

    pub(super) fn retry_replay(&mut self) {
        self.topology.retry_failed();
        self.continue_replay();
    }

    fn continue_replay(&mut self) {
        match self.topology.has_steps() {
            true => self.open_lane(LaneId::REPLAY),
            false => self.end_replay_round(),
        }
    }

    fn end_replay_round(&mut self) {
        if !self.topology.has_failed_steps() {
            (self.replay_outage, self.replay_due) = (None, None);
        } else if let (Some(outage), Some(recovery), None) =
            (&mut self.replay_outage, self.recovery, self.replay_due)
        {
            let cause = outage.cause.clone();
            if let Some(delay) = outage.attempts.fail(&recovery, now()) {
                self.announcer.announce(Event::Retrying { cause, delay });
                self.replay_due = Some(deadline(now(), delay));
            } else {
                self.replay_outage = None;
                let queues = self.topology.abandon_failed();
                self.give_up_declaring(&queues, cause);
            }
        }
        self.topology.update_held_exchanges();
        self.changed = true;
        self.start_held_consumers();
        self.reopen_lanes();
    }

    /// Ends the consumers that were waiting for these queues or their bindings.
    fn give_up_declaring(&mut self, queues: &BTreeSet<ShortStr>, cause: Error) {
        for id in self.inboxes_where(|inbox| {
            matches!(inbox.stage, Stage::Restarting | Stage::Probing)
                && queues.contains(&inbox.subscription.consume.queue)
        }) {
            self.inbox(id).failure.get_or_insert(cause.clone());
            self.stop_inbox(id);
        }
        self.announcer.announce(Event::DeclarationFailed { cause });
    }

    fn start_held_consumers(&mut self) {
        for id in self.inboxes_where(|inbox| inbox.is_held) {
            let Inbox { lane, ref subscription, .. } = self.inboxes[&id];
            if !self.topology.is_failing(&subscription.consume.queue)
                && let Link::Opening(channel) | Link::Up(channel) = self.lane(lane).link
            {
                self.lane(lane).link = Link::Opening(channel);
                self.limit_reopening(lane, now());
                self.subscribe(id, channel);
            }
        }
    }
}
