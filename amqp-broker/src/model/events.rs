//! A record of what the machine did, for a simulation to check.

use std::collections::VecDeque;

use leveret_codec::{Message, ReplyCode, ShortStr};

use super::ids::ConnectionId;

/// Something that the machine did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum Event {
    /// A published or dead-lettered message entered a queue. Requeueing is not reported.
    Enqueued { queue: ShortStr, message: Message },
    /// A message left a queue for good.
    Removed { queue: ShortStr, message: Message, cause: Removal },
    /// The broker closed a channel.
    ChannelError { connection: ConnectionId, channel: u16, code: ReplyCode, text: ShortStr },
    /// The broker closed a connection, whether or not it could say why.
    ConnectionError { connection: ConnectionId, code: ReplyCode, text: ShortStr },
    /// The broker dropped a client that missed its heartbeats, or stalled in opening or closing.
    TimedOut { connection: ConnectionId },
}

/// Why a message left its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// A client acked it.
    Acked,
    /// It was sent to a client that does not ack.
    SentNoAck,
    /// A client nacked or rejected it without requeueing.
    Rejected,
    /// It was at the head of a queue over its `x-max-length` or `x-max-length-bytes`, or
    /// beyond what its stream keeps.
    Overflowed,
    /// Its time to live ran out.
    Expired,
    /// It was given back more often than its quorum queue allows.
    DeliveryLimit,
    /// Its queue was purged or deleted.
    Purged,
    /// It was not persistent, and the broker restarted.
    Restarted,
}

/// Costs one branch an event until it is started.
#[derive(Debug, Default)]
pub(crate) struct EventLog(Option<VecDeque<Event>>);

impl EventLog {
    pub(crate) fn start(&mut self) {
        self.0.get_or_insert_default();
    }

    pub(crate) fn record(&mut self, event: impl FnOnce() -> Event) {
        if let Some(events) = &mut self.0 {
            events.push_back(event());
        }
    }

    pub(crate) fn pop(&mut self) -> Option<Event> {
        self.0.as_mut()?.pop_front()
    }
}
