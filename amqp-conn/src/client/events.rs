use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use leveret_proto::Session;
use tokio::sync::Notify;
use tokio::sync::broadcast::{self, error::TryRecvError};
use tokio_util::sync::ReusableBoxFuture;

use crate::Event;

/// How many events wait for a reader before the oldest are dropped.
const BACKLOG: usize = 64;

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

/// Passes a session's events on to every reader.
#[derive(Debug)]
pub(super) struct Announcer {
    /// Absent once the session has ended.
    sender: Option<broadcast::Sender<Event>>,
    /// Readers wait here and not in the channel, which would wake them under the lock.
    readers: Arc<Notify>,
}

impl Announcer {
    pub(super) fn new() -> Self {
        Self { sender: Some(broadcast::Sender::new(BACKLOG)), readers: Arc::default() }
    }

    pub(super) fn subscribe(&self) -> Events {
        let receiver =
            self.sender.as_ref().map_or_else(|| broadcast::channel(1).1, |live| live.subscribe());
        let reader = Reader { receiver, news: Arc::clone(&self.readers) };
        Events(ReusableBoxFuture::new(receive(reader)))
    }

    /// Gives the readers, if they are to be woken.
    #[inline]
    pub(super) fn forward(&mut self, session: &mut Session) -> Option<Arc<Notify>> {
        let mut has_news = false;
        while let Some(event) = session.poll_event() {
            // It fails only if nobody listens.
            has_news |= self.sender.as_ref().is_some_and(|sender| sender.send(event).is_ok());
        }
        has_news |= self.sender.take_if(|_| session.has_ended()).is_some();
        has_news.then(|| Arc::clone(&self.readers))
    }
}
