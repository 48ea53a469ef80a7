use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use leveret_codec::ShortStr;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio_util::sync::ReusableBoxFuture;

use crate::Error;

/// How many events wait for a reader before the oldest are dropped.
const BACKLOG: usize = 64;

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
    /// Others may be down too: [`status`](crate::Connection::status) covers them all.
    #[non_exhaustive]
    ChannelLost {
        /// Why.
        cause: Error,
    },
    /// A channel that failed alone is back, with its consumers.
    #[non_exhaustive]
    ChannelRecovered,
    /// A queue that the broker names has been replaced by a new one.
    #[non_exhaustive]
    QueueRenamed {
        /// The name that it had when it was first declared.
        original: ShortStr,
        /// Its name now.
        current: ShortStr,
    },
    /// The reader fell behind, and this many events were dropped.
    Missed(u64),
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blocked { reason } => Error::Blocked(reason.clone()).fmt(f),
            Self::Unblocked => f.write_str("the broker takes messages again"),
            Self::Lost { cause } | Self::ChannelLost { cause } => cause.fmt(f),
            Self::Retrying { cause, delay } => write!(f, "{cause}; trying again in {delay:.1?}"),
            Self::Recovered => f.write_str("the connection has recovered"),
            Self::ChannelRecovered => f.write_str("the channel has recovered"),
            Self::QueueRenamed { original, current } => {
                write!(f, "queue \"{original}\" is now \"{current}\"")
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

/// The [`Event`]s of one connection. Leaving them unread holds nothing up. It is also a [`Stream`].
#[derive(Debug)]
pub struct Events(ReusableBoxFuture<'static, (Option<Event>, broadcast::Receiver<Event>)>);

impl Events {
    /// The next event, or `None` once the connection has ended. Dropped while waiting, it loses
    /// nothing.
    pub async fn recv(&mut self) -> Option<Event> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let (event, receiver) = ready!(self.0.poll(cx));
        self.0.set(receive(receiver));
        Poll::Ready(event)
    }
}

/// A receiver cannot be polled, so a future owns it and hands it back.
async fn receive(
    mut receiver: broadcast::Receiver<Event>,
) -> (Option<Event>, broadcast::Receiver<Event>) {
    let event = match receiver.recv().await {
        Ok(event) => Some(event),
        Err(RecvError::Lagged(count)) => Some(Event::Missed(count)),
        Err(RecvError::Closed) => None,
    };
    (event, receiver)
}

#[derive(Debug)]
pub(super) struct Announcer {
    sender: Option<broadcast::Sender<Event>>,
    logs_losses: bool,
    /// A logger is the user's code, so it is called only once the connection's lock is free.
    pub(super) unlogged: Vec<Notice>,
}

#[derive(Debug)]
pub(super) enum Notice {
    Event(Event),
    /// Publishes have failed, and their publisher is gone.
    Unheard(Error),
    /// A no-ack consumer is gone, and did not receive this many of its messages.
    Discarded(u64),
}

impl Announcer {
    pub(super) fn new(logs_losses: bool) -> Self {
        Self { sender: Some(broadcast::Sender::new(BACKLOG)), logs_losses, unlogged: Vec::new() }
    }

    pub(super) fn subscribe(&self) -> Events {
        let receiver =
            self.sender.as_ref().map_or_else(|| broadcast::channel(1).1, |live| live.subscribe());
        Events(ReusableBoxFuture::new(receive(receiver)))
    }

    pub(super) fn announce(&mut self, event: Event) {
        if self.logs_losses || !matches!(event, Event::Lost { .. } | Event::ChannelLost { .. }) {
            self.unlogged.push(Notice::Event(event.clone()));
        }
        if let Some(sender) = &self.sender {
            // It fails only if nobody listens.
            let _ = sender.send(event);
        }
    }

    pub(super) fn close(&mut self) {
        self.sender = None;
    }
}

impl Notice {
    pub(super) fn log(self) {
        use Event::{Blocked, ChannelLost, Lost, Retrying};
        match self {
            Self::Event(
                event @ (Blocked { .. } | Lost { .. } | Retrying { .. } | ChannelLost { .. }),
            ) => {
                tracing::warn!("{event}");
            }
            Self::Event(event) => tracing::info!("{event}"),
            Self::Unheard(failure) => {
                tracing::error!("a publisher was dropped without a flush, and {failure}");
            }
            Self::Discarded(count) => {
                tracing::warn!("a no-ack consumer was dropped; messages lost with it: {count}");
            }
        }
    }
}
