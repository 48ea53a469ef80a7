use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpListener;

use crate::Broker;
use crate::machine::Limits;

/// Sets up a [`Broker`]. It comes from [`Broker::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    address: SocketAddr,
    limits: Limits,
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 0).into(), limits: Limits::default() }
    }

    /// Listens on `address` instead of a free loopback port. Whoever can reach it can log in.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.address = address;
        self
    }

    /// Blocks publishers once queued and unacked messages take more than `bytes`, until they
    /// are down to three quarters of that. The default is 256 MiB.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.limits.memory_bytes = bytes;
        self
    }

    /// Closes a channel with code 406 if it publishes a longer body. The default is 16 MiB.
    pub fn max_message_bytes(mut self, bytes: u64) -> Self {
        self.limits.message_bytes = bytes;
        self
    }

    /// Starts the broker on the current tokio runtime.
    ///
    /// # Errors
    ///
    /// If the address cannot be bound.
    pub async fn start(self) -> io::Result<Broker> {
        let listener = TcpListener::bind(self.address).await?;
        self.start_in_memory().listening(listener)
    }

    /// Starts a broker that has no port, and is reached by [`Broker::connect_in_memory`] alone.
    /// Unlike a socket, that works under tokio's paused clock.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start_in_memory(self) -> Broker {
        Broker::new(self.limits)
    }
}
