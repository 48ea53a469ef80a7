//! What a queue is declared as.

use std::fmt;

use leveret_codec::{FieldTable, ShortStr};

use super::ids::ConnectionId;

/// As a queue to consume and as a `reply-to`, it asks for direct reply-to.
pub(crate) const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum QueueType {
    #[default]
    Classic,
    Quorum,
    Stream,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct QueueDefinition {
    pub(crate) name: ShortStr,
    pub(crate) kind: QueueType,
    /// An exclusive queue never is.
    pub(crate) durable: bool,
    pub(crate) auto_delete: bool,
    /// The only connection that may use an exclusive queue.
    pub(crate) owner: Option<ConnectionId>,
    /// With `x-queue-type`, whether the client gave it or not.
    pub(crate) arguments: FieldTable,
}

impl QueueType {
    pub(crate) fn parse(name: &[u8]) -> Option<Self> {
        [Self::Classic, Self::Quorum, Self::Stream]
            .into_iter()
            .find(|kind| kind.name().as_bytes() == name)
    }

    /// As in `x-queue-type`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }
}

/// As RabbitMQ's reply texts name it.
impl fmt::Display for QueueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rabbit_{}_queue", self.name())
    }
}

pub(crate) fn is_reply_name(name: &ShortStr) -> bool {
    name.as_bytes().starts_with(DIRECT_REPLY_TO.as_bytes())
}

/// Whether `key` has the form of a name that the broker gave a reply queue.
pub(crate) fn is_reply_address(key: &ShortStr) -> bool {
    let serial = key.to_str().and_then(|key| key.strip_prefix(DIRECT_REPLY_TO)?.strip_prefix('.'));
    serial.is_some_and(|serial| serial.parse::<u64>().is_ok())
}
