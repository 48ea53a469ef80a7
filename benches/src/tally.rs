use serde::{Deserialize, Serialize};

/// What the broker has handled, over all connections. A frame is counted before its answer is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Messages received whole.
    pub published: Count,
    /// Messages sent to consumers, or on their way.
    pub delivered: Count,
    /// Deliveries that were acked.
    pub acked: Count,
    /// Deliveries that were nacked or rejected.
    pub rejected: Count,
}

/// A number of messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// How many.
    pub messages: u64,
    /// The total length of their bodies.
    pub bytes: u64,
}

impl Count {
    pub(crate) fn add(&mut self, messages: u64, body_bytes: u64) {
        self.messages += messages;
        self.bytes += messages * body_bytes;
    }
}
