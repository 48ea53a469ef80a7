use std::time::Duration;

use bytes::Bytes;
use leveret_codec::{FieldTable, ShortStr};

/// The broker at the other end of a connection, and how the client logged in to it.
#[derive(Clone, Debug)]
pub struct Peer {
    pub(super) address: String,
    pub(super) url: String,
    pub(super) vhost: ShortStr,
    pub(super) user: Option<Bytes>,
    pub(super) properties: FieldTable,
    pub(super) heartbeat: Option<Duration>,
}

impl Peer {
    /// Its host and port.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Its host, port and virtual host as a URL, with no login.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The virtual host.
    pub fn vhost(&self) -> &ShortStr {
        &self.vhost
    }

    /// Who logged in, unless a certificate said so. A message's `user_id` must be this.
    pub fn user(&self) -> Option<&[u8]> {
        self.user.as_deref()
    }

    /// The heartbeat interval that was agreed, unless heartbeats are off.
    pub fn heartbeat(&self) -> Option<Duration> {
        self.heartbeat
    }

    /// What it says of itself, such as `product`, `version`, `cluster_name` and `capabilities`.
    pub fn properties(&self) -> &FieldTable {
        &self.properties
    }
}
