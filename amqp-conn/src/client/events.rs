use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use leveret_codec::ShortStr;
use tokio::sync::Notify;
use tokio::sync::broadcast::{self, error::TryRecvError};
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
            Self::Lost { cause } | Self::ChannelLost { cause } => cause.fmt(f),
            Self::Retrying { cause, delay } => write!(f, "{cause}; trying again in {delay:.1?}"),
            Self::Recovered => f.write_str("the connection has recovered"),
            Self::ChannelRecovered => f.write_str("the channel has recovered"),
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

/// The [`Event`]s of one connection. Leaving them unread holds nothing up. It is also a [`Stream`].
#[derive(Debug)]
pub struct Events(ReusableBoxFuture<'static, (Option<Event>, Reader)>);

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
        let (event, reader) = ready!(self.0.poll(cx));
        self.0.set(receive(reader));
        Poll::Ready(event)
    }
}

#[derive(Debug)]
struct Reader {
    receiver: broadcast::Receiver<Event>,
    news: Arc<Notify>,
}

/// A reader cannot be polled, so a future owns it and hands it back.
async fn receive(mut reader: Reader) -> (Option<Event>, Reader) {
    let event = loop {
        let news = reader.news.notified();
        match reader.receiver.try_recv() {
            Ok(event) => break Some(event),
            Err(TryRecvError::Lagged(count)) => break Some(Event::Missed(count)),
            Err(TryRecvError::Closed) => break None,
            Err(TryRecvError::Empty) => news.await,
        }
    };
    (event, reader)
}

#[derive(Debug)]
pub(super) struct Announcer {
    sender: Option<broadcast::Sender<Event>>,
    /// Readers wait here and not in the channel, which would wake them under the lock.
    readers: Arc<Notify>,
    has_sent: bool,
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
    /// So many deliveries of a channel have been dropped unsettled, the latest from this queue.
    Dropped {
        queue: Option<ShortStr>,
        count: u64,
    },
    /// A message has been delivered so many times before.
    NearLimit {
        queue: ShortStr,
        earlier: u64,
        limit: u64,
        is_assumed: bool,
    },
}

impl Announcer {
    pub(super) fn new(logs_losses: bool) -> Self {
        Self {
            sender: Some(broadcast::Sender::new(BACKLOG)),
            readers: Arc::default(),
            has_sent: false,
            logs_losses,
            unlogged: Vec::new(),
        }
    }

    pub(super) fn subscribe(&self) -> Events {
        let receiver =
            self.sender.as_ref().map_or_else(|| broadcast::channel(1).1, |live| live.subscribe());
        let reader = Reader { receiver, news: Arc::clone(&self.readers) };
        Events(ReusableBoxFuture::new(receive(reader)))
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.has_sent || !self.unlogged.is_empty()
    }

    /// The readers, if they are to be woken.
    pub(super) fn take_readers(&mut self) -> Option<Arc<Notify>> {
        std::mem::take(&mut self.has_sent).then(|| Arc::clone(&self.readers))
    }

    pub(super) fn announce(&mut self, event: Event) {
        if self.logs_losses || !matches!(event, Event::Lost { .. } | Event::ChannelLost { .. }) {
            self.unlogged.push(Notice::Event(event.clone()));
        }
        if let Some(sender) = &self.sender {
            // It fails only if nobody listens.
            self.has_sent |= sender.send(event).is_ok();
        }
    }

    pub(super) fn close(&mut self) {
        (self.sender, self.has_sent) = (None, true);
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
            Self::Event(event @ Event::DeclarationFailed { .. }) => tracing::error!("{event}"),
            Self::Event(event) => tracing::info!("{event}"),
            Self::Unheard(failure) => {
                tracing::error!("a publisher was dropped without a flush, and {failure}");
            }
            Self::Discarded(count) => {
                tracing::warn!("a no-ack consumer was dropped; messages lost with it: {count}");
            }
            Self::Dropped { queue, count } => tracing::warn!(
                "a delivery{} was dropped unsettled, and so requeued ({count} so far); a quorum \
                 queue discards a message that is requeued too often",
                queue.map(|queue| format!(" from queue \"{queue}\"")).unwrap_or_default()
            ),
            Self::NearLimit { queue, earlier, limit, is_assumed } => tracing::warn!(
                "a message in queue \"{queue}\" has been delivered {earlier} times before; {} \
                 {limit}, the queue will soon drop or dead-letter it",
                if is_assumed { "if its limit is" } else { "with a delivery limit of" }
            ),
        }
    }
}
