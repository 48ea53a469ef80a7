use std::borrow::Borrow;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use leveret_codec::{Message, confirm};
use leveret_proto::{Mode, PublishHandle, PublishOptions};

use super::budget::Budget;
use super::confirm::{Outcome, SharedRef};
use super::shared::Waiting;
use crate::{BatchConfirm, Channel, Confirm, Result, Room, Route};

/// The settings of a [`Publisher`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PublisherBuilder {
    channel: Channel,
    options: PublishOptions,
}

impl PublisherBuilder {
    pub(super) fn new(channel: Channel) -> Self {
        let builder = Self { channel, options: PublishOptions::default() };
        let window = builder.channel.defaults().max_unconfirmed;
        builder.max_unconfirmed(window)
    }

    /// How far publishing may run ahead of the oldest unconfirmed message. A body may be kept until it
    /// is confirmed. The default is 1,000, and the least is 1.
    pub fn max_unconfirmed(mut self, messages: usize) -> Self {
        self.options.max_unconfirmed = messages;
        self
    }

    /// The same in bytes of bodies and properties. A message goes if the earlier ones are below the
    /// limit, however large it is. By default there is no limit.
    pub fn max_unconfirmed_bytes(mut self, bytes: usize) -> Self {
        self.options.max_unconfirmed_bytes = bytes;
        self
    }

    /// With `false`, a message that matches no queue is dropped by the broker and still confirmed.
    /// Replies to direct reply-to need that on RabbitMQ 3, which returns them though it delivers
    /// them.
    pub fn mandatory(mut self, mandatory: bool) -> Self {
        self.options.mandatory = mandatory;
        self
    }

    /// The longest wait without progress for room, a confirm, a flush or a close. The default is
    /// the connection's [`timeout`](crate::ConnectionBuilder::timeout). If this is longer, the
    /// broker also gets that long for a confirm before the channel is given up, while any handle
    /// holds the channel.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// The limit on those waits while the broker blocks the connection, or while the channel or a
    /// binding is being recovered. `Duration::MAX` waits out any alarm or outage. Once that is over,
    /// the [`timeout`](Self::timeout) starts anew. By default the timeout runs on through both.
    pub fn outage_timeout(mut self, patience: Duration) -> Self {
        self.options.outage_timeout = Some(patience);
        self
    }

    /// Opens the publisher.
    pub async fn open(self) -> Result<Publisher> {
        let Self { mut channel, options } = self;
        if channel.is_admin() {
            channel = channel.open_another(Mode::Confirms).await?;
        } else {
            channel.call(confirm::Select::default()).await?;
        }
        Ok(Publisher::new(channel, options))
    }
}

/// Publishes messages, and learns the fate of each.
///
/// Publishing has two steps. The first waits only for room, and the second for the broker's
/// confirm. For speed, publish many messages before awaiting any confirm, or drop the confirms and
/// [`flush`](Self::flush). Clones share one channel.
///
/// ```no_run
/// # use leveret_conn::{Connection, Message, Route};
/// # async fn run(connection: Connection) -> leveret_conn::Result<()> {
/// let publisher = connection.publisher().open().await?;
/// let route = Route::queue("orders")?;
/// for order in ["one", "two", "three"] {
///     publisher.publish(&route, Message::persistent(order)).await?;
/// }
/// publisher.flush().await?; // All three are in the queue.
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Publisher {
    channel: Channel,
    publisher: leveret_proto::Publisher,
    shared: Arc<SharedRef>,
    budget: Budget,
}

impl Publisher {
    fn new(channel: Channel, options: PublishOptions) -> Self {
        let publisher = channel.shared().with(|session| session.publisher(channel.id(), options));
        let shared = Arc::new(SharedRef(Arc::clone(channel.shared())));
        Self { channel, publisher, shared, budget: Budget::for_publisher() }
    }

    /// Sends a message, as soon as there is room. If this fails, or is dropped while waiting,
    /// nothing is sent.
    #[inline]
    pub async fn publish(&self, route: &Route, message: impl Borrow<Message>) -> Result<Confirm> {
        let (shared, publisher, message) =
            (self.channel.shared(), &self.publisher, message.borrow());
        self.budget.spend().await;
        let mut waiting = Waiting::new(shared);
        let publish = poll_fn(|cx| {
            shared.with(|session| {
                // The first attempt spares most messages the reading of the clock.
                if waiting.is_new()
                    && let Some(handle) = session.try_publish(publisher, route, message)?
                {
                    return Poll::Ready(Ok(handle));
                }
                session.poll_publish(publisher, route, message, waiting.wait(), cx.waker())
            })
        });
        let handle = publish.await?;
        Ok(Confirm::new(self.outcome(handle)))
    }

    /// Sends messages in order, as fast as there is room. If this fails, none is sent. Dropped
    /// while waiting, it has sent some of the first.
    pub async fn publish_batch(&self, route: &Route, messages: &[Message]) -> Result<BatchConfirm> {
        self.publish_all(messages.iter().map(|message| (route, message))).await
    }

    /// As [`publish_batch`](Self::publish_batch), with a route for each message.
    pub async fn publish_each(&self, messages: &[(Route, Message)]) -> Result<BatchConfirm> {
        self.publish_all(messages.iter().map(|(route, message)| (route, message))).await
    }

    /// Waits until every message sent on this channel so far has an outcome. It fails if any has
    /// failed since this handle last flushed, leaving out those whose confirm has been awaited.
    pub async fn flush(&self) -> Result<()> {
        let shared = self.channel.shared();
        shared.wait(|session, wait, waker| session.poll_flush(&self.publisher, wait, waker)).await
    }

    /// Flushes, and closes the channel for every handle.
    pub async fn close(&self) -> Result<()> {
        let (shared, publisher) = (self.channel.shared(), &self.publisher);
        shared
            .wait(|session, wait, waker| session.poll_close_publisher(publisher, wait, waker))
            .await
    }

    /// What its window has left now. A publish within that may still wait: for a full socket, a
    /// paused or lost channel, or another publisher of the channel that takes the room first.
    pub fn room(&self) -> Room {
        self.channel.shared().with(|session| session.room(&self.publisher))
    }

    /// Its channel. Direct reply-to needs its consumer there.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    async fn publish_all<'a>(
        &self,
        mut rest: impl ExactSizeIterator<Item = (&'a Route, &'a Message)> + Clone,
    ) -> Result<BatchConfirm> {
        let (shared, publisher) = (self.channel.shared(), &self.publisher);
        let outcome =
            self.outcome(shared.with(|session| session.start_batch(publisher, rest.len())));
        while rest.len() > 0 {
            self.budget.spend().await;
            let taken = shared.wait(|session, wait, waker| {
                session.poll_publish_batch(publisher, outcome.handle(), rest.clone(), wait, waker)
            });
            let taken = taken.await?;
            rest.by_ref().take(taken).for_each(drop);
        }
        Ok(BatchConfirm::new(outcome))
    }

    #[inline]
    fn outcome(&self, handle: PublishHandle) -> Outcome {
        Outcome::new(Arc::clone(&self.shared), handle)
    }
}

/// A clone does not report the failures that some handle had reported before it was made.
impl Clone for Publisher {
    fn clone(&self) -> Self {
        Self::new(self.channel.clone(), self.publisher.options())
    }
}
