//! What the broker's stream holds, set against what its readers are given.

use std::ops::RangeInclusive;

use leveret_conn::{Envelope, Message};

use crate::client::ledger::{MessageId, message_id};
use crate::journal::milestone;

#[derive(Default)]
pub(crate) struct StreamLog {
    /// By offset.
    messages: Vec<MessageId>,
    /// Retention has removed all before this offset.
    oldest: u64,
}

impl StreamLog {
    pub(crate) fn appended(&mut self, message: &Message) {
        self.messages.push(message_id(message.properties()));
    }

    pub(crate) fn trimmed(&mut self) {
        self.oldest += 1;
    }

    pub(crate) fn end(&self) -> u64 {
        self.messages.len() as u64
    }

    /// Checks a delivery that was `due` to have one of these offsets, and gives its offset.
    pub(crate) fn check(&self, delivery: &Envelope, due: &RangeInclusive<u64>) -> u64 {
        let offset = delivery.stream_offset().expect("it is from a stream");
        assert_eq!(message_id(delivery.properties()), self.messages[offset as usize]);
        assert!(offset >= *due.start(), "a stream repeats: offset {offset}, and not {due:?}");
        if offset > *due.end() {
            assert!(offset <= self.oldest, "a stream has a gap: offset {offset}, and not {due:?}");
            milestone("retention overtook a reader");
        }
        offset
    }
}
