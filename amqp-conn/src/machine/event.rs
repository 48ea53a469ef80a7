//! What the machine reports, and the names by which it refers to things.

use std::time::Instant;

use leveret_codec::{Method, ShortStr};

use crate::{Envelope, Error, PublishError};

/// One life of one channel. A number is reused, but never with the same generation.
///
/// It takes seven bytes, so that a delivery with its receipt fits the 128 that the compiler moves
/// without calling `memcpy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(Rust, packed)]
pub struct ChannelId {
    pub(super) number: u16,
    generation: [u8; 5],
}

impl ChannelId {
    /// A generation comes round again after a million million channels.
    pub(super) fn new(number: u16, generation: u64) -> Self {
        let [_, _, _, generation @ ..] = generation.to_be_bytes();
        Self { number, generation }
    }

    /// A small index, unique among the channels that are open.
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.number - 1)
    }
}

/// The owner's name for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(pub usize);

/// The owner's name for a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConsumerId(pub u64);

/// The owner's name for a published message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token {
    /// Its batch.
    pub batch: usize,
    /// Its place in the batch.
    pub index: usize,
}

/// The right to settle one delivery.
///
/// It belongs to one life of one channel. After that channel is lost it settles nothing, even
/// though the broker gives the same delivery tag to another message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Receipt {
    pub(super) channel: ChannelId,
    pub(super) tag: u64,
    /// A stream has nothing to requeue, and RabbitMQ 3 closes the connection if asked to.
    pub(super) from_stream: bool,
}

/// Something that the broker has yet to send on a channel. No two debts of a channel are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Debt {
    /// The reply to the call that came after so many others.
    Reply(u64),
    /// The confirm with this number, which is the oldest.
    Confirm(u64),
    /// The reply to the channel's close.
    CloseOk,
}

/// A debt, and how far the broker has come towards it.
#[derive(Clone, Copy, Debug)]
pub struct Owed {
    /// What is awaited.
    pub debt: Debt,
    /// How many bytes of messages had been published, up to and including the request.
    pub request: u64,
    /// When the channel's previous debt of this kind was paid.
    pub last_answer: Option<Instant>,
}

/// Running totals of the messages in each direction. Other frames are too small to hold any up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// The published bytes that have been taken for writing.
    pub taken: u64,
    /// The published bytes that the broker has read, as its confirms and replies show.
    pub answered: u64,
    /// The bytes of messages that have come, whole or in part.
    pub bytes_received: u64,
    /// All the bytes that have come, in frames of any type.
    pub bytes_read: u64,
    /// How many messages have begun to come.
    pub messages_received: u64,
}

/// How a delivery is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// Handled. It may share a frame with its neighbours.
    Ack,
    /// Handled, in a frame of its own.
    AckAlone,
    /// Tried and not handled: `basic.reject` puts it back in the queue.
    Requeue,
    /// Never tried: `basic.nack` puts it back in the queue.
    HandBack,
    /// Never to be handled: `basic.reject` drops or dead-letters it.
    Reject,
}

/// The broker's answer to a call.
#[derive(Debug)]
pub enum Answer {
    /// A method with no message.
    Method(Method),
    /// The message that `basic.get` fetched.
    Fetched(Envelope, Receipt),
}

/// Something that has happened on the connection.
#[derive(Debug)]
pub enum Event {
    /// The handshake is done.
    Opened,
    /// A call has ended.
    Answered(CallId, Result<Answer, Error>),
    /// A channel's last outstanding call has been answered.
    Idle(ChannelId),
    /// A consumer has started, with this tag.
    Subscribed(ConsumerId, ShortStr),
    /// A consumer has stopped, whether asked to or not.
    Unsubscribed(ConsumerId),
    /// A message has come for a consumer. A no-ack consumer gets no receipt.
    Delivered(ConsumerId, Envelope, Option<Receipt>),
    /// In place of a delivery that was over the size limit.
    Undeliverable(ConsumerId, Error, Option<Receipt>),
    /// A publish has ended.
    Resolved(Token, Result<(), PublishError>),
    /// A message has come back on a channel that is not in confirm mode.
    Returned(ChannelId, PublishError),
    /// A channel may be able to publish more: confirms have come, or a pause has ended.
    Writable,
    /// The broker has stopped reading.
    Blocked(ShortStr),
    /// The broker reads again.
    Unblocked,
    /// A channel has ended, after all of its calls and publishes. `Error::Closed` means in order.
    ChannelClosed(ChannelId, Error),
    /// The connection has ended. The ends of its channels follow. `Error::Closed` means in order.
    Closed(Error),
}
