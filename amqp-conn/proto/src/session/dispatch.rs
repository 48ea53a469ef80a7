//! Passing each of the machine's events to the parts that it concerns.

use std::task::Poll;

use super::Session;
use crate::log::Subject;
use crate::machine::{self, WireChannel};
use crate::{ChannelId, Event};

impl Session {
    /// Ends every operation that may have changed more than the output.
    pub(super) fn follow_up(&mut self) {
        self.dispatch_events();
        // Its first waiter opens it, and so hears of a failure to.
        let admin = self.channels.admin();
        if self.channels.get(admin).is_some() && self.may_open(admin) {
            let channel = &mut self.channels[admin];
            channel.calls.wake_next(&mut self.cx.waits);
            channel.watchers.wake_all(&mut self.cx.waits);
        }
        self.wake_driver();
    }

    pub(super) fn dispatch_events(&mut self) {
        let (channels, cx) = (&self.channels, &mut self.cx);
        while let Some(token) = cx.machine.poll_confirmed() {
            self.publishes.handle_confirmed(token, cx);
        }
        while let Some(wire) = cx.machine.poll_writable() {
            channels.on_wire(wire).into_iter().for_each(|id| self.publishes.wake(id, channels, cx));
        }
        while let Some(event) = self.cx.machine.poll_other_event() {
            match event {
                machine::Event::Delivered(id, envelope, receipt) => {
                    self.consumers.handle_delivery(
                        id,
                        envelope,
                        receipt,
                        &self.channels,
                        &mut self.cx,
                    );
                }
                other => self.dispatch_rare(other),
            }
        }
    }

    #[inline(never)]
    fn dispatch_rare(&mut self, event: machine::Event) {
        use machine::Event::*;
        let (channels, cx) = (&self.channels, &mut self.cx);
        match event {
            Resolved(token, outcome) => self.publishes.handle_resolved(token, outcome, cx),
            Answered(call, answer) => self.handle_answer(ChannelId(call.0), answer),
            Idle(wire) => self.on_wire(wire, Self::handle_idle),
            Subscribed(id, tag) => {
                let queue = self.consumers.handle_subscribed(id, tag, cx);
                if cx.topology.replay_postponed(queue) {
                    self.open_if_ready(self.channels.replay());
                }
            }
            Unsubscribed(id) => {
                let recovers = self.reconnect.recovery.is_some();
                self.consumers.handle_unsubscribed(id, recovers, channels, cx);
            }
            Undeliverable(id, cause, receipt) => {
                self.consumers.handle_undeliverable(id, cause, receipt, channels, cx);
            }
            Returned(wire, returned) => self.on_wire(wire, |session, id| {
                session.cx.stats.failed += 1;
                session.publishes.handle_returned(id, session.channels[id].mode, returned);
            }),
            Blocked(reason) => cx.log.announce(Subject::CONNECTION, Event::Blocked { reason }),
            Unblocked => {
                self.watchdog.reset();
                cx.log.announce(Subject::CONNECTION, Event::Unblocked);
            }
            SecretUpdated => {
                self.secret_update = Poll::Ready(Ok(()));
                self.watchers.wake_all(&mut cx.waits);
            }
            ChannelClosed(wire, cause) => {
                self.on_wire(wire, |session, id| session.handle_channel_lost(id, cause));
            }
            Closed(cause) => {
                if self.secret_update.is_pending() {
                    self.secret_update = Poll::Ready(Err(cause.clone()));
                    self.watchers.wake_all(&mut cx.waits);
                }
                self.handle_connection_lost(cause);
            }
            Opened | Delivered(..) | Writable(_) => {}
        }
    }

    fn on_wire(&mut self, wire: WireChannel, handle: impl FnOnce(&mut Self, ChannelId)) {
        if let Some(id) = self.channels.on_wire(wire) {
            handle(self, id);
        }
    }
}
