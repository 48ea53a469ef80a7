//! What only a simulation or a fuzzer can see of the machine, and do to it.

#![cfg_attr(not(feature = "internals"), allow(dead_code, reason = "they need the feature"))]

use std::time::Instant;

use super::Machine;
use crate::model::{ConnectionId, Event};

/// A publish whose ack or nack is being held back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeldConfirm {
    /// The publisher's connection.
    pub connection: ConnectionId,
    /// The publisher's channel.
    pub channel: u16,
    /// The publish's sequence number.
    pub tag: u64,
}

impl Machine {
    /// The bytes that count against the memory limit.
    pub fn memory_used(&self) -> u64 {
        self.store.memory.used()
    }

    /// From now on, keeps every [`Event`] until it is polled.
    pub fn record_events(&mut self) {
        self.store.events.start();
    }

    /// The oldest event not yet polled.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.store.events.pop()
    }

    /// While on, publishes are routed and returned as usual, but their acks and nacks wait for
    /// [`release_confirm`](Self::release_confirm). Turning it off sends those that are left.
    /// A channel that closes abandons its own.
    pub fn hold_confirms(&mut self, on: bool, now: Instant) {
        self.store.faults.hold_confirms = on;
        self.for_each_connection(now, |connection, store| connection.send_confirms(store));
    }

    /// The confirms being held, by connection, channel and tag.
    pub fn held_confirms(&self) -> Vec<HeldConfirm> {
        self.connections.values().flat_map(|connection| connection.held_confirms()).collect()
    }

    /// Sends one held confirm, or with `multiple` all of its channel's up to it: in one frame, or
    /// one for each run where acks and nacks are mixed. It ignores a confirm that is not held.
    pub fn release_confirm(&mut self, confirm: HeldConfirm, multiple: bool) {
        if let Some(connection) = self.connections.get_mut(&confirm.connection) {
            connection.release_confirm(confirm, multiple);
            self.changed.insert(confirm.connection);
        }
    }
}
