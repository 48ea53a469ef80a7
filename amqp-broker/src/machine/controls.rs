//! What a test can see of the machine, and do to it.

use std::time::Instant;

use leveret_codec::{Message, ReplyCode, ShortStr};

use super::Machine;
use crate::model::{DEFAULT_VHOST, Refusal};
use crate::store::{QueueState, Store};

/// Inspection.
impl Machine {
    /// See [`Broker::queue`](crate::Broker::queue).
    pub fn queue(&self, name: &str) -> Option<QueueState> {
        self.queue_in(DEFAULT_VHOST, name)
    }

    /// See [`Broker::queue_in`](crate::Broker::queue_in).
    pub fn queue_in(&self, vhost: &str, name: &str) -> Option<QueueState> {
        Some(self.store.queue(self.store.find(vhost, name)?).state())
    }

    /// See [`Broker::messages`](crate::Broker::messages).
    pub fn messages(&self, name: &str) -> Vec<Message> {
        self.messages_in(DEFAULT_VHOST, name)
    }

    /// See [`Broker::messages_in`](crate::Broker::messages_in).
    pub fn messages_in(&self, vhost: &str, name: &str) -> Vec<Message> {
        let Some(id) = self.store.find(vhost, name) else { return Vec::new() };
        self.store.queue(id).messages().cloned().collect()
    }

    /// See [`Broker::connections`](crate::Broker::connections).
    pub fn connections(&self) -> usize {
        self.connections.values().filter(|connection| connection.is_open()).count()
    }
}

/// Faults.
impl Machine {
    /// See [`Broker::drop_connections`](crate::Broker::drop_connections).
    pub fn drop_connections(&mut self, now: Instant) {
        self.handle_expiry(now);
        self.connection_ids().into_iter().for_each(|id| self.remove(id));
        self.catch_up(now);
    }

    /// See [`Broker::block`](crate::Broker::block).
    pub fn block(&mut self, reason: &str) {
        self.store.memory.force_alarm(Some(ShortStr::truncated(reason)));
    }

    /// See [`Broker::unblock`](crate::Broker::unblock).
    pub fn unblock(&mut self, now: Instant) {
        self.operate(now, |store| store.memory.force_alarm(None));
    }

    /// See [`Broker::nack_publishes`](crate::Broker::nack_publishes).
    pub fn nack_publishes(&mut self, on: bool) {
        self.store.faults.nack_publishes = on;
    }

    /// See [`Broker::go_silent`](crate::Broker::go_silent).
    pub fn go_silent(&mut self, on: bool, now: Instant) {
        if self.silent != on {
            self.silent = on;
            self.for_each_connection(now, |connection, _| connection.restart_timeout(now));
        }
    }

    /// See [`Broker::close_channels`](crate::Broker::close_channels).
    pub fn close_channels(&mut self, code: ReplyCode, text: &str, now: Instant) {
        let text = ShortStr::truncated(text);
        self.for_each_connection(now, |connection, store| {
            connection.close_channels(code, &text, store);
        });
    }

    /// See [`Broker::cancel_consumers`](crate::Broker::cancel_consumers).
    pub fn cancel_consumers(&mut self, queue: &str, now: Instant) {
        self.operate(now, |store| {
            store.find_everywhere(queue).into_iter().for_each(|id| store.cancel_consumers(id));
        });
    }

    /// See [`Broker::restart`](crate::Broker::restart).
    pub fn restart(&mut self, now: Instant) {
        self.for_each_connection(now, |connection, store| {
            connection.close(&Refusal::Shutdown, None, store, now);
        });
        self.operate(now, Store::restart);
    }
}
