use std::borrow::Borrow;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use leveret_codec::{Message, confirm};

use super::confirm::Claim;
use super::state::{Awaited, Limits, Mode, Terms};
use crate::{BatchConfirm, Channel, Confirm, Result, Route};

/// The settings of a [`Publisher`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PublisherBuilder {
    channel: Channel,
    terms: Terms,
    limits: Limits,
}

impl PublisherBuilder {
    pub(super) fn new(channel: Channel) -> Self {
        let window = channel.defaults().max_unconfirmed;
        Self {
            terms: Terms { lane: channel.lane(), window, mandatory: true, waiting: 0 },
            limits: channel.shared().limits,
            channel,
        }
    }

    /// How far publishing may run ahead of the oldest unconfirmed message. Each body is kept until
    /// it is confirmed. The default is 1,000, and the least is 1.
    pub fn max_unconfirmed(mut self, messages: usize) -> Self {
        self.terms.window = messages.max(1);
        self
    }

    /// With `false`, a message that matches no queue is dropped by the broker and still confirmed.
    /// Replies to direct reply-to need that on RabbitMQ 3, which returns them though it delivers
    /// them.
    pub fn mandatory(mut self, mandatory: bool) -> Self {
        self.terms.mandatory = mandatory;
        self
    }

    /// The longest wait without progress for room, a confirm, a flush or a close. The default is
    /// the connection's [`timeout`](crate::ConnectionBuilder::timeout). If this is longer, the
    /// broker also gets that long for a confirm before the channel is given up, while any handle
    /// holds the channel.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.limits.timeout = timeout;
        self
    }

    /// The limit on those waits while the broker blocks the connection, or while the channel or a
    /// binding is being recovered. `Duration::MAX` waits out any alarm or outage. Once that is over,
    /// the [`timeout`](Self::timeout) starts anew. By default the timeout runs on through both.
    pub fn outage_timeout(mut self, patience: Duration) -> Self {
        self.limits.patience = Some(patience);
        self
    }

    /// Opens the publisher.
    pub async fn open(self) -> Result<Publisher> {
        let Self { mut channel, terms, limits } = self;
        if channel.is_admin() {
            channel = channel.open_another(Mode::Confirms).await?;
        } else {
            channel.call(confirm::Select::default()).await?;
        }
        let terms = Terms { lane: channel.lane(), ..terms };
        let heard = channel.shared().with(|state| {
            state.add_publisher(terms, limits.timeout);
            state.failures_heard(terms.lane)
        });
        Ok(Publisher { channel, terms, limits, heard: AtomicU64::new(heard) })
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
    terms: Terms,
    limits: Limits,
    /// How many of the channel's failures this handle has reported. Each clone counts for itself,
    /// so that one task's flush cannot hide a failure from another's.
    heard: AtomicU64,
}

impl Publisher {
    /// Sends a message, as soon as there is room. If this fails, or is dropped while waiting,
    /// nothing is sent.
    #[inline]
    pub async fn publish(&self, route: &Route, message: impl Borrow<Message>) -> Result<Confirm> {
        let message = message.borrow();
        let publish = self.channel.admit(self.limits, |state, waiting| {
            state.publish(self.terms.behind(waiting), route, message)
        });
        Ok(Confirm::new(self.claim(publish.await?)))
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
        let (shared, lane) = (self.channel.shared(), self.terms.lane);
        let mark = shared.with(|state| state.flush_mark(lane));
        let flushed = shared.until(|state| state.poll_flushed(mark).map(Ok));
        let flushed = shared.within(self.limits, Awaited::Confirm(lane), "confirms", flushed).await;
        flushed.inspect_err(|_| shared.with(|state| state.note_overdue(lane)))?;
        shared.with(|state| state.report_failures(lane, Some(&self.heard)))
    }

    /// Flushes, and closes the channel for every handle.
    pub async fn close(&self) -> Result<()> {
        self.channel.close_within(self.limits, Some(&self.heard)).await
    }

    /// Its channel. Direct reply-to needs its consumer there.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    async fn publish_all<'a>(
        &self,
        messages: impl ExactSizeIterator<Item = (&'a Route, &'a Message)> + Clone,
    ) -> Result<BatchConfirm> {
        let count = messages.len();
        let mut rest = messages.enumerate();
        let ticket = self.channel.shared().with(|state| state.issue_ticket(self.terms.lane, count));
        let claim = self.claim(ticket);
        while rest.len() > 0 {
            let admit = self.channel.admit(self.limits, |state, waiting| {
                state.publish_some(self.terms.behind(waiting), ticket, &mut rest)
            });
            match admit.await {
                Ok(()) => {}
                Err(cause) if rest.len() == count => return Err(cause),
                Err(cause) => {
                    let unsent = count - rest.len()..count;
                    self.channel.shared().with(|state| state.fail_unsent(ticket, unsent, &cause));
                    break;
                }
            }
        }
        Ok(BatchConfirm::new(claim, count))
    }

    #[inline]
    fn claim(&self, ticket: usize) -> Claim {
        Claim::new(self.channel.shared().clone(), ticket, self.limits)
    }
}

/// A clone does not report the failures that some handle had reported before it was made.
impl Clone for Publisher {
    fn clone(&self) -> Self {
        let heard = self.channel.shared().with(|state| state.failures_heard(self.terms.lane));
        Self { channel: self.channel.clone(), heard: AtomicU64::new(heard), ..*self }
    }
}
