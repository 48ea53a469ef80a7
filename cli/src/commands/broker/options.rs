//! A flag for each option of the broker's builder.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use leveret_broker::{Broker, BrokerBuilder, Like};

use super::logins::Logins;
use crate::args;
use crate::maybe::Maybe;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Where to listen; without HOST, on every IPv4 interface. Whoever can reach this address can log in [default: 127.0.0.1:5672, or a free port for a COMMAND]
    #[arg(long, value_name = "HOST:PORT", value_parser = args::socket_address)]
    listen: Option<SocketAddr>,

    /// Serve RabbitMQ's HTTP API here, and routes for faults. A COMMAND gets AMQP_MANAGEMENT_URL
    #[arg(long, value_name = "HOST:PORT", value_parser = args::socket_address)]
    http: Option<SocketAddr>,

    /// Start with the users, vhosts, policies and topology in this file, which RabbitMQ exported
    #[arg(long, value_name = "FILE")]
    pub(crate) definitions: Option<PathBuf>,

    /// Follow this version of RabbitMQ, and claim to be it [default: 4.2, under Leveret's name]
    #[arg(long, value_name = "VERSION")]
    like: Option<Version>,

    /// Speak TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The certificate's key, unless its file holds that too
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Block publishers while messages take more memory than this
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = args::size(1..=u64::MAX))]
    memory_limit: u64,

    /// Close a channel that publishes a longer body
    #[arg(long, value_name = "SIZE", default_value = "16MiB", value_parser = args::size(1..=u64::MAX))]
    max_message_bytes: u64,

    /// The ack timeout of queues that set none. Under --like 4.3, only quorum queues have one
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    consumer_timeout: Option<Duration>,

    #[command(flatten)]
    pub(super) logins: Logins,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Version {
    #[value(name = "4.2")]
    V4_2,
    #[value(name = "4.3")]
    V4_3,
}

impl From<Version> for Like {
    fn from(version: Version) -> Self {
        match version {
            Version::V4_2 => Self::RabbitMq4_2,
            Version::V4_3 => Self::RabbitMq4_3,
        }
    }
}

impl Options {
    pub(super) async fn start(&self, default_port: u16) -> Result<Broker> {
        let address = self.listen.unwrap_or((Ipv4Addr::LOCALHOST, default_port).into());
        let builder = Broker::builder()
            .listen(address)
            .maybe(self.http, BrokerBuilder::http)
            .maybe(self.definitions.as_ref(), BrokerBuilder::definitions)
            .maybe(self.like.map(Like::from), BrokerBuilder::like)
            .maybe(self.tls_cert.as_ref(), |builder, certificate| {
                builder.tls(certificate, self.tls_key.as_ref().unwrap_or(certificate))
            })
            .memory_limit(self.memory_limit)
            .max_message_bytes(self.max_message_bytes)
            .maybe(self.consumer_timeout, BrokerBuilder::consumer_timeout);
        self.logins.add_to(builder)?.start().await.map_err(|error| match error.raw_os_error() {
            Some(_) => anyhow::Error::from(error)
                .context(format!("cannot listen on {address} (--listen sets another address)")),
            // Any other error names its own cause.
            None => error.into(),
        })
    }
}
