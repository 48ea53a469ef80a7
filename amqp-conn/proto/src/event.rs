use std::fmt;
use std::time::Duration;

use leveret_codec::ShortStr;

use crate::{ChannelId, Error};

/// A change in a connection's health. Each is also logged through `tracing`, except a loss when
/// recovery is off, which every handle reports as its error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// The broker has stopped reading from this connection.
    #[non_exhaustive]
    Blocked {
        /// What it gave as the reason.
        reason: ShortStr,
    },
    /// The broker reads again. A block also ends when the connection is [`Lost`](Self::Lost).
    Unblocked,
    /// The connection has failed.
    #[non_exhaustive]
    Lost {
        /// Why.
        cause: Error,
    },
    /// A step of recovery has failed.
    #[non_exhaustive]
    Retrying {
        /// Why it failed.
        cause: Error,
        /// The wait before the next attempt.
        delay: Duration,
    },
    /// The connection is back, with its topology and all of its channels and consumers.
    #[non_exhaustive]
    Recovered,
    /// A channel has failed, and its connection has not.
    ///
    /// Others may be down too: the [`Status`] covers them all.
    #[non_exhaustive]
    ChannelLost {
        /// Why.
        cause: Error,
        /// Which.
        channel: ChannelId,
        /// The queues that it was consuming.
        queues: Vec<ShortStr>,
    },
    /// A channel that failed alone is back, with its consumers.
    #[non_exhaustive]
    ChannelRecovered {
        /// Which.
        channel: ChannelId,
    },
    /// The broker has cancelled a consumer: its queue is deleted, its node has failed, or an ack was
    /// too late. One that recovers consumes again if the queue is still there.
    #[non_exhaustive]
    ConsumerCancelled {
        /// Its channel.
        channel: ChannelId,
        /// Its queue.
        queue: ShortStr,
        /// The name that the broker knew it by.
        tag: ShortStr,
    },
    /// A queue that the broker names has been replaced by a new one.
    #[non_exhaustive]
    QueueRenamed {
        /// The name that it had when it was first declared.
        original: ShortStr,
        /// Its name now.
        current: ShortStr,
    },
    /// Recovery has given up on a declaration, and has ended the consumers that depend on it.
    #[non_exhaustive]
    DeclarationFailed {
        /// Why.
        cause: Error,
    },
    /// The reader fell behind, and this many events were dropped.
    Missed(u64),
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blocked { reason } => Error::Blocked(reason.clone()).fmt(f),
            Self::Unblocked => f.write_str("the broker takes messages again"),
            // The other causes say for themselves that it was the connection.
            Self::Lost { cause: cause @ Error::Timeout { .. } } => {
                write!(f, "the connection was given up: {cause}")
            }
            Self::Lost { cause } => cause.fmt(f),
            Self::ChannelLost { cause, channel, .. } => {
                write!(f, "channel {channel} was lost: {cause}")
            }
            Self::Retrying { cause, delay } => write!(f, "{cause}; trying again in {delay:.1?}"),
            Self::Recovered => f.write_str("the connection has recovered"),
            Self::ChannelRecovered { channel } => write!(f, "channel {channel} has recovered"),
            Self::ConsumerCancelled { queue, tag, .. } => {
                write!(f, "the broker has cancelled consumer \"{tag}\" of queue \"{queue}\"")
            }
            Self::QueueRenamed { original, current } => {
                write!(f, "queue \"{original}\" is now \"{current}\"")
            }
            Self::DeclarationFailed { cause } => {
                write!(f, "a queue, exchange or binding could not be declared again: {cause}")
            }
            Self::Missed(count) => write!(f, "{count} events were missed"),
        }
    }
}

/// A connection's health at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Status {
    /// The connection and all of its channels work.
    Ready,
    /// The broker has stopped reading, for this reason.
    Blocked(ShortStr),
    /// The connection or one of its channels is being brought back. This is the latest failure.
    Recovering(Error),
    /// It has ended for good. [`Error::Closed`] means in order.
    Closed(Error),
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("ready"),
            Self::Blocked(reason) => write!(f, "blocked by the broker: {reason}"),
            Self::Recovering(cause) => write!(f, "recovering: {cause}"),
            Self::Closed(Error::Closed) => f.write_str("closed"),
            Self::Closed(cause) => write!(f, "closed: {cause}"),
        }
    }
}
