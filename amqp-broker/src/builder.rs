use std::future::ready;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
#[cfg(any(feature = "management", feature = "tls"))]
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::listener::Listener;
use crate::model::Config;
use crate::shared::Shared;
#[cfg(feature = "tls")]
use crate::tls;
use crate::{Broker, Like, Permissions, socket};
#[cfg(feature = "management")]
use crate::{file, management};

/// Sets up a [`Broker`]. It comes from [`Broker::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BrokerBuilder {
    address: SocketAddr,
    config: Config,
    #[cfg(feature = "tls")]
    tls: Option<tls::Files>,
    #[cfg(feature = "management")]
    definitions: Option<PathBuf>,
    #[cfg(feature = "management")]
    http: Option<SocketAddr>,
}

impl BrokerBuilder {
    pub(crate) fn new() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            config: Config::default(),
            #[cfg(feature = "tls")]
            tls: None,
            #[cfg(feature = "management")]
            definitions: None,
            #[cfg(feature = "management")]
            http: None,
        }
    }

    /// Listens on `address` instead of a free loopback port. Whoever can reach it can log in as
    /// `guest`, unless a [`user`](Self::user) is added.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.address = address;
        self
    }

    /// Speaks TLS on its port, with the certificate chain and the key in these PEM files, which may
    /// be one file. It asks clients for no certificate. Needs the feature `tls`.
    #[cfg(feature = "tls")]
    pub fn tls(
        mut self,
        certificate_file: impl Into<PathBuf>,
        key_file: impl Into<PathBuf>,
    ) -> Self {
        self.tls = Some(tls::Files { certificate: certificate_file.into(), key: key_file.into() });
        self
    }

    /// Serves part of RabbitMQ's HTTP API on `address`, with routes for the broker's faults, to
    /// the same users. [`Broker::http_url`] tells a port that was left at 0. Needs the feature
    /// `management`.
    #[cfg(feature = "management")]
    pub fn http(mut self, address: SocketAddr) -> Self {
        self.http = Some(address);
        self
    }

    /// Starts with the users, vhosts, permissions, policies, exchanges, queues and bindings of a
    /// file that RabbitMQ exported. A `tracing` warning names each thing in it that is ignored.
    /// Needs the feature `management`.
    #[cfg(feature = "management")]
    pub fn definitions(mut self, file: impl Into<PathBuf>) -> Self {
        self.definitions = Some(file.into());
        self
    }

    /// Follows the rules of this version of RabbitMQ, and tells clients that it is that product
    /// and version. Otherwise it follows 4.2, under its own name.
    pub fn like(mut self, version: Like) -> Self {
        self.config.like = Some(version);
        self
    }

    /// Adds a user, who may do anything in every vhost unless given a [`permit`](Self::permit).
    /// The first one replaces `guest`, which can be added again like any other.
    pub fn user(mut self, name: &str, password: &str) -> Self {
        self.config.access.add_user(name, password);
        self
    }

    /// Adds a vhost beside `/`.
    pub fn vhost(mut self, name: &str) -> Self {
        self.config.access.add_vhost(name);
        self
    }

    /// Sets what `user` may do in `vhost`, which is added if need be. A user who has permits can
    /// enter only the vhosts that they name.
    pub fn permit(mut self, user: &str, vhost: &str, permissions: Permissions) -> Self {
        self.config.access.permit(user, vhost, permissions);
        self
    }

    /// Blocks publishers once queued, unacked and uncommitted messages take more than `bytes`,
    /// until they are down to three quarters of that. The default is 256 MiB.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.config.limits.memory_bytes = bytes;
        self
    }

    /// Closes a channel with code 406 if it publishes a longer body. The default is 16 MiB.
    pub fn max_message_bytes(mut self, bytes: u64) -> Self {
        self.config.limits.message_bytes = bytes;
        self
    }

    /// Closes a channel with code 406 if it leaves a delivery unacked for this long. Like RabbitMQ
    /// 4.3, it cancels the consumer instead, and only on a quorum queue. A queue's
    /// `x-consumer-timeout` overrides it. RabbitMQ's default is 30 minutes; here there is none.
    pub fn consumer_timeout(mut self, timeout: Duration) -> Self {
        self.config.consumer_timeout = Some(timeout);
        self
    }

    /// Starts the broker on the current tokio runtime.
    ///
    /// # Errors
    ///
    /// If the address cannot be bound, with the system's own error. Any other error, such as
    /// a file that cannot be used, names its cause.
    pub async fn start(self) -> io::Result<Broker> {
        let shared = self.shared()?;
        let amqp = self.listen_for_amqp(Arc::clone(&shared)).await?;
        #[cfg(feature = "management")]
        if let Some(address) = self.http {
            let http = management::listen(Arc::clone(&shared), address, &amqp).await?;
            return Ok(Broker::new(shared, Some(amqp), Some(http)));
        }
        Ok(Broker::new(shared, Some(amqp), None))
    }

    /// Starts a broker that has no port, and is reached by [`Broker::connect_in_memory`] alone.
    /// Unlike a socket, that works under tokio's paused clock.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, or if its definitions cannot be loaded.
    pub fn start_in_memory(self) -> Broker {
        Broker::new(self.shared().unwrap_or_else(|error| panic!("{error}")), None, None)
    }

    fn shared(&self) -> io::Result<Arc<Shared>> {
        let shared = Shared::new(self.config.clone());
        #[cfg(feature = "management")]
        if let Some(path) = &self.definitions {
            file::text(&file::read(path)?)
                .and_then(|text| shared.update(|machine, now| machine.load_definitions(&text, now)))
                .map_err(|problem| file::unusable(path, problem))?;
        }
        Ok(shared)
    }

    async fn listen_for_amqp(&self, shared: Arc<Shared>) -> io::Result<Listener> {
        #[cfg(feature = "tls")]
        if let Some(files) = &self.tls {
            let acceptor = files.acceptor()?;
            let serve = move |stream| socket::serve_tcp(&shared, stream, |it| acceptor.accept(it));
            return Listener::bind("amqps", self.address, serve).await;
        }
        let serve = move |stream| socket::serve_tcp(&shared, stream, |it| ready(Ok(it)));
        Listener::bind("amqp", self.address, serve).await
    }
}
