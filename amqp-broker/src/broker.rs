use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use leveret_codec::{Message, ReplyCode};
use tokio::io::DuplexStream;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::hub::Hub;
use crate::machine::{Config, Machine};
use crate::{BrokerBuilder, QueueState, socket};

/// How long `shutdown` waits for clients to answer.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);
/// What an in-memory connection holds in each direction, as a socket's buffer would.
const PIPE_BYTES: usize = 256 << 10;

/// A running broker. Dropping it stops it and cuts its connections.
pub struct Broker {
    hub: Arc<Hub>,
    timekeeper: JoinHandle<()>,
    listener: Option<Listener>,
}

struct Listener {
    address: SocketAddr,
    task: JoinHandle<()>,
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

    pub(crate) fn new(config: Config) -> Self {
        let hub = Arc::new(Hub::new(config));
        Self { timekeeper: tokio::spawn(Arc::clone(&hub).keep_time()), hub, listener: None }
    }

    pub(crate) fn listening(mut self, listener: TcpListener) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let task = tokio::spawn(socket::listen(Arc::clone(&self.hub), listener));
        self.listener = Some(Listener { address, task });
        Ok(self)
    }

    /// The address that it listens on.
    ///
    /// # Panics
    ///
    /// If it was started by [`BrokerBuilder::start_in_memory`].
    pub fn address(&self) -> SocketAddr {
        self.listener.as_ref().expect("a broker started in memory has no address").address
    }

    /// Where a client on this machine connects, such as `amqp://127.0.0.1:40123`.
    ///
    /// # Panics
    ///
    /// If it was started by [`BrokerBuilder::start_in_memory`].
    pub fn url(&self) -> String {
        let mut address = self.address();
        if address.ip().is_unspecified() {
            address.set_ip(match address {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        format!("amqp://{address}")
    }

    /// Opens a connection that needs no socket, and returns the client's end.
    pub fn connect_in_memory(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(PIPE_BYTES);
        socket::serve(&self.hub, server);
        client
    }

    /// Closes each connection with code 320, gives clients a second to answer, and stops. The
    /// port is free when it returns. Dropped while waiting, it stops at once.
    pub async fn shutdown(mut self) {
        self.hub.update(Machine::shut_down);
        if let Some(Listener { task, .. }) = self.listener.take() {
            task.abort();
            _ = task.await;
        }
        _ = tokio::time::timeout(SHUTDOWN_GRACE, self.hub.all_closed()).await;
    }
}

/// Inspection. It shows what the broker has handled so far, so first wait for a reply.
impl Broker {
    /// The counts of the queue called `name` in vhost `/`, if there is one.
    pub fn queue(&self, name: &str) -> Option<QueueState> {
        self.hub.inspect(|machine| machine.queue(name))
    }

    /// Like [`queue`](Self::queue), in another vhost.
    pub fn queue_in(&self, vhost: &str, name: &str) -> Option<QueueState> {
        self.hub.inspect(|machine| machine.queue_in(vhost, name))
    }

    /// The ready messages of the queue called `name` in vhost `/`, in the order in which they
    /// would be delivered. A missing queue has none.
    pub fn messages(&self, name: &str) -> Vec<Message> {
        self.hub.inspect(|machine| machine.messages(name))
    }

    /// Like [`messages`](Self::messages), in another vhost.
    pub fn messages_in(&self, vhost: &str, name: &str) -> Vec<Message> {
        self.hub.inspect(|machine| machine.messages_in(vhost, name))
    }

    /// How many connections have finished their handshake and have not begun to close.
    pub fn connections(&self) -> usize {
        self.hub.inspect(Machine::connections)
    }
}

/// Faults. Each is in force when its method returns.
impl Broker {
    /// Cuts every connection without a word, as a network failure does. New ones are accepted.
    pub fn drop_connections(&self) {
        self.hub.update(Machine::drop_connections);
    }

    /// Raises a resource alarm: a connection that publishes is sent `connection.blocked` with
    /// `reason`, and is not read until [`unblock`](Self::unblock).
    pub fn block(&self, reason: &str) {
        self.hub.update(|machine, _| machine.block(reason));
    }

    /// Ends the alarm that [`block`](Self::block) raised. The memory limit still applies.
    pub fn unblock(&self) {
        self.hub.update(Machine::unblock);
    }

    /// While on, discards every published message, and nacks it if its channel has confirms.
    /// The commit of a transaction that publishes fails with code 406.
    pub fn nack_publishes(&self, on: bool) {
        self.hub.update(|machine, _| machine.nack_publishes(on));
    }

    /// While on, neither reads nor writes, on old connections or new, and times nobody out.
    pub fn go_silent(&self, on: bool) {
        self.hub.update(|machine, now| machine.go_silent(on, now));
    }

    /// Closes every channel with `code` and `text`, and requeues what was unacked. With code 406,
    /// this is how RabbitMQ's delivery acknowledgement timeout looks to a client.
    pub fn close_channels(&self, code: ReplyCode, text: &str) {
        self.hub.update(|machine, now| machine.close_channels(code, text, now));
    }

    /// Cancels the consumers of `queue`, in any vhost, with `basic.cancel`. They can still ack
    /// what they hold.
    pub fn cancel_consumers(&self, queue: &str) {
        self.hub.update(|machine, now| machine.cancel_consumers(queue, now));
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.timekeeper.abort();
        if let Some(listener) = &self.listener {
            listener.task.abort();
        }
        self.hub.update(|machine, now| {
            machine.drop_connections(now);
            // The listener may be accepting one more on another thread.
            machine.shut_down(now);
        });
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.listener.as_ref().map(|listener| listener.address);
        f.debug_struct("Broker").field("address", &address).finish_non_exhaustive()
    }
}
