//! Recovery's declarations. One that fails is retried, and holds up only its queue's consumers and
//! the publishes that would miss that queue.

use std::collections::BTreeSet;

use leveret_codec::{Method, ShortStr};

use super::Session;
use crate::channels::ChannelState;
use crate::log::Subject;
use crate::machine::{Answer, CallId};
use crate::{Error, Event, Result};

impl Session {
    pub(super) fn replay_next(&mut self) {
        let id = self.channels.replay();
        let ChannelState::Declaring { wire, .. } = *self.channels[id].state() else { return };
        let Some(method) = self.cx.topology.next_step() else {
            self.start_closing(id);
            return self.end_replay_round();
        };
        self.cx.log.trace(id, format_args!("sending {} again", method.spec().name()));
        // If the channel is gone, its end is the next event.
        if let Err(cause @ Error::Encode(_)) =
            self.cx.machine.call(wire, method, Some(CallId(id.0)))
        {
            self.cx.machine.handle_disconnect(cause);
        }
    }

    pub(super) fn handle_replayed(&mut self, answer: Result<Answer>) {
        let Ok(Answer::Method(reply)) = answer else { return };
        let name = match reply {
            Method::QueueDeclareOk(declared) => Some(declared.queue.detached()),
            _ => None,
        };
        if let Some((original, current)) = self.cx.topology.finish_step(name) {
            let subject = Subject { channel: None, queue: Some(original.clone()) };
            self.cx.log.announce(subject, Event::QueueRenamed { original, current });
        }
        self.replay_next();
    }

    /// Sets aside the step that has cost the replay its channel, and goes on with the others.
    pub(super) fn handle_replay_refused(&mut self, cause: Error) {
        let id = self.channels.replay();
        self.channels[id].outage = None;
        if cause.is_denied() {
            let queues = self.cx.topology.abandon_step();
            self.give_up_declaring(&queues, cause);
        } else {
            self.cx.topology.fail_step();
            self.reconnect.note_setback(&cause);
            self.retries.note_failure(&cause, self.cx.now);
        }
        self.continue_replay();
    }

    pub(super) fn retry_replay(&mut self) {
        self.cx.topology.retry_failed();
        self.continue_replay();
    }

    fn continue_replay(&mut self) {
        match self.cx.topology.has_steps() {
            true => self.open_if_ready(self.channels.replay()),
            false => self.end_replay_round(),
        }
    }

    fn end_replay_round(&mut self) {
        if !self.cx.topology.has_failed_steps() {
            self.retries.clear();
        } else if let Some(recovery) = &self.reconnect.recovery
            && let Err(cause) = self.retries.plan(recovery, &mut self.cx)
        {
            let queues = self.cx.topology.abandon_failed();
            self.give_up_declaring(&queues, cause);
        }
        let had_held_exchanges = self.cx.topology.has_held_exchanges();
        self.cx.topology.update_held_exchanges();
        if had_held_exchanges {
            self.channels.ids_where(|_| true).into_iter().for_each(|id| self.wake_publishers(id));
        }
        self.start_held_consumers();
        self.reopen_channels();
    }

    fn give_up_declaring(&mut self, queues: &BTreeSet<ShortStr>, cause: Error) {
        self.consumers.give_up_on(queues, &cause, &self.channels, &mut self.cx);
        self.cx.log.announce(Subject::CONNECTION, Event::DeclarationFailed { cause });
    }

    fn start_held_consumers(&mut self) {
        for (consumer, id) in self.consumers.no_longer_held(&self.cx) {
            if let Some(wire) = self.channels[id].state().live_wire() {
                self.set_state(
                    id,
                    ChannelState::Opening { wire, deadline: Some(self.new_deadline()) },
                );
                self.consumers.subscribe(consumer, &self.channels, &mut self.cx);
            }
        }
    }
}
