//! What the machine's owner can learn of the connection as a whole.

use std::time::{Duration, Instant};

use leveret_codec::{FieldTable, ShortStr};

use super::{Machine, Phase, Totals};
use crate::Error;

impl Machine {
    /// How much has gone in each direction.
    #[inline]
    pub fn totals(&self) -> Totals {
        self.outbox.totals
    }

    /// When the broker last paid any debt.
    pub fn last_answer(&self) -> Option<Instant> {
        self.outbox.last_answer
    }

    /// Whether [`poll_event`](Self::poll_event) has anything to give.
    #[inline]
    pub fn has_events(&self) -> bool {
        !self.outbox.events.is_empty()
    }

    /// Whether [`poll_output`](Self::poll_output) has anything to give.
    #[inline]
    pub fn has_output(&self) -> bool {
        !self.outbox.frames.is_empty() || !self.acking.is_empty()
    }

    /// How many bytes are waiting to be taken.
    #[inline]
    pub fn output_len(&self) -> usize {
        self.outbox.frames.len()
    }

    /// Why the broker has stopped reading, if it has said so.
    pub fn blocked(&self) -> Option<&ShortStr> {
        self.blocked.as_ref()
    }

    /// The heartbeat interval that was agreed, unless heartbeats are off.
    pub fn heartbeat(&self) -> Option<Duration> {
        self.heartbeat.interval()
    }

    /// What the broker has said of itself in the handshake.
    pub fn server_properties(&self) -> &FieldTable {
        &self.server_properties
    }

    /// Why the connection ended, if it has.
    pub fn cause_of_death(&self) -> Option<&Error> {
        match &self.phase {
            Phase::Closed(cause) => Some(cause),
            _ => None,
        }
    }
}
