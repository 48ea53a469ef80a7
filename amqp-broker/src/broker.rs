use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use leveret_codec::{Message, ReplyCode};
use tokio::io::DuplexStream;
use tokio::task::JoinHandle;

use crate::listener::Listener;
use crate::machine::Machine;
use crate::shared::Shared;
use crate::{BrokerBuilder, QueueState, socket};

/// How long `shutdown` waits for clients to answer.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);
/// What an in-memory connection holds in each direction, as a socket's buffer would.
const PIPE_BYTES: usize = 256 << 10;

/// A running broker. Dropping it stops it and cuts its connections.
pub struct Broker {
    shared: Arc<Shared>,
    expiry_task: JoinHandle<()>,
    amqp: Option<Listener>,
    http: Option<Listener>,
}

impl Broker {
    /// Starts a broker on a free loopback port, on the current tokio runtime.
    ///
    /// # Errors
    ///
    /// If no port can be bound.
    pub async fn start() -> io::Result<Self> {
        Self::builder().start().await
    }

    /// Sets up a broker with another address, other limits or other users.
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder::new()
    }

    pub(crate) fn new(shared: Arc<Shared>, amqp: Option<Listener>, http: Option<Listener>) -> Self {
        Self { expiry_task: tokio::spawn(Arc::clone(&shared).run_expiry()), shared, amqp, http }
    }

    /// The address that it listens on.
    ///
    /// # Panics
    ///
    /// If it was started by [`BrokerBuilder::start_in_memory`].
    pub fn address(&self) -> SocketAddr {
        self.amqp().address()
    }

    /// Where a client on this machine connects, such as `amqp://127.0.0.1:40123`. With TLS, the
    /// scheme is `amqps`.
    ///
    /// # Panics
    ///
    /// If it was started by [`BrokerBuilder::start_in_memory`].
    pub fn url(&self) -> String {
        self.amqp().url()
    }

    /// Where it serves HTTP, such as `http://127.0.0.1:40124`, if [`BrokerBuilder::http`] had it
    /// do so. Needs the feature `management`.
    #[cfg(feature = "management")]
    pub fn http_url(&self) -> Option<String> {
        self.http.as_ref().map(Listener::url)
    }

    fn amqp(&self) -> &Listener {
        self.amqp.as_ref().expect("a broker started in memory has no address")
    }

    /// Opens a connection that needs no socket, and returns the client's end.
    pub fn connect_in_memory(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(PIPE_BYTES);
        socket::serve(&self.shared, None, ready(Ok(server)));
        client
    }

    /// Closes each connection with code 320, gives clients a second to answer, and stops. The
    /// ports are free when it returns. Dropped while waiting, it stops at once.
    pub async fn shutdown(mut self) {
        self.shared.update(Machine::shut_down);
        for listener in [self.amqp.take(), self.http.take()].into_iter().flatten() {
            listener.close().await;
        }
        _ = tokio::time::timeout(SHUTDOWN_GRACE, self.shared.all_closed()).await;
    }
}

/// Inspection. It shows what the broker has handled so far, so first wait for a reply.
impl Broker {
    /// The counts of the queue called `name` in vhost `/`, if there is one.
    pub fn queue(&self, name: &str) -> Option<QueueState> {
        self.shared.inspect(|machine| machine.queue(name))
    }

    /// Like [`queue`](Self::queue), in another vhost.
    pub fn queue_in(&self, vhost: &str, name: &str) -> Option<QueueState> {
        self.shared.inspect(|machine| machine.queue_in(vhost, name))
    }

    /// The ready messages of the queue called `name` in vhost `/`, in the order in which they
    /// would be delivered. A missing queue has none.
    pub fn messages(&self, name: &str) -> Vec<Message> {
        self.shared.inspect(|machine| machine.messages(name))
    }

    /// Like [`messages`](Self::messages), in another vhost.
    pub fn messages_in(&self, vhost: &str, name: &str) -> Vec<Message> {
        self.shared.inspect(|machine| machine.messages_in(vhost, name))
    }

    /// How many connections have finished their handshake and have not begun to close.
    pub fn connections(&self) -> usize {
        self.shared.inspect(Machine::connections)
    }
}

/// Faults. Each is in force when its method returns.
impl Broker {
    /// Cuts every connection without a word, as a network failure does. New ones are accepted.
    pub fn drop_connections(&self) {
        self.shared.update(Machine::drop_connections);
    }

    /// Raises a resource alarm: a connection that publishes is sent `connection.blocked` with
    /// `reason`, and is not read until [`unblock`](Self::unblock).
    pub fn block(&self, reason: &str) {
        self.shared.update(|machine, _| machine.block(reason));
    }

    /// Ends the alarm that [`block`](Self::block) raised. The memory limit still applies.
    pub fn unblock(&self) {
        self.shared.update(Machine::unblock);
    }

    /// While on, discards every published message, and nacks it if its channel has confirms.
    /// The commit of a transaction that publishes fails with code 406.
    pub fn nack_publishes(&self, on: bool) {
        self.shared.update(|machine, _| machine.nack_publishes(on));
    }

    /// While on, neither reads nor writes, on old connections or new, and times nobody out.
    pub fn go_silent(&self, on: bool) {
        self.shared.update(|machine, now| machine.go_silent(on, now));
    }

    /// Closes every channel with `code` and `text`, and requeues what was unacked. With code 406,
    /// this is how RabbitMQ's delivery acknowledgement timeout looks to a client.
    pub fn close_channels(&self, code: ReplyCode, text: &str) {
        self.shared.update(|machine, now| machine.close_channels(code, text, now));
    }

    /// Cancels the consumers of `queue`, in any vhost, with `basic.cancel`. They can still ack
    /// what they hold.
    pub fn cancel_consumers(&self, queue: &str) {
        self.shared.update(|machine, now| machine.cancel_consumers(queue, now));
    }

    /// Closes each connection with code 320, and drops what RabbitMQ would lose by restarting:
    /// queues that are not durable, and a classic queue's messages that are not persistent. It
    /// accepts connections again at once.
    pub fn restart(&self) {
        self.shared.update(Machine::restart);
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.expiry_task.abort();
        self.shared.update(|machine, now| {
            machine.drop_connections(now);
            // The listener may be accepting one more on another thread.
            machine.shut_down(now);
        });
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.amqp.as_ref().map(Listener::address);
        f.debug_struct("Broker").field("address", &address).finish_non_exhaustive()
    }
}
