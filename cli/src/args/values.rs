use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use bytesize::ByteSize;
use leveret_conn::Queue;
use leveret_connector::{Format, QueueType};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum FormatArg {
    /// A message a line
    #[default]
    Lines,
    /// The whole input is one message, and output is bodies back to back
    Raw,
    /// A JSON object a line, with the route, properties and headers
    Dump,
}

impl From<FormatArg> for Format {
    fn from(format: FormatArg) -> Self {
        match format {
            FormatArg::Lines => Self::Lines,
            FormatArg::Raw => Self::Raw,
            FormatArg::Dump => Self::Dump,
        }
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum QueueTypeArg {
    Classic,
    Quorum,
    Stream,
}

impl QueueTypeArg {
    /// A durable queue of this type, or else of the broker's default type.
    pub(crate) fn queue(kind: Option<Self>, name: &str) -> Queue {
        match kind {
            Some(Self::Classic) => Queue::classic(name),
            Some(Self::Quorum) => Queue::quorum(name),
            Some(Self::Stream) => Queue::stream(name),
            None => Queue::new(name),
        }
    }
}

impl From<QueueTypeArg> for QueueType {
    fn from(kind: QueueTypeArg) -> Self {
        match kind {
            QueueTypeArg::Classic => Self::Classic,
            QueueTypeArg::Quorum => Self::Quorum,
            QueueTypeArg::Stream => Self::Stream,
        }
    }
}

pub(crate) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected seconds above zero, such as 30 or 0.5")
}

pub(crate) fn size<T: TryFrom<u64>>(text: &str) -> Result<T, &'static str> {
    let size = text.parse().ok().map(|size: ByteSize| size.as_u64()).filter(|&size| size > 0);
    size.and_then(|size| size.try_into().ok())
        .ok_or("expected a size above zero, such as 65536, 500MB or 2GiB")
}

pub(crate) fn socket_address(address: &str) -> Result<SocketAddr, String> {
    let hint = |error| format!("{error}; expected HOST:PORT, such as 127.0.0.1:5672");
    let found = address.to_socket_addrs().map_err(hint)?;
    // Of the addresses of `localhost`, every client tries the IPv4 one.
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

pub(crate) fn queue_name(name: &str) -> Result<String, &'static str> {
    let fits = (1..=255).contains(&name.len());
    fits.then(|| name.to_owned()).ok_or("a queue's name has from 1 to 255 bytes")
}

pub(crate) fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0);
    rate.ok_or("expected messages a second above zero, such as 500 or 0.5")
}
