use std::fmt;

use leveret_conn::{FieldTable, FieldTableBuilder, Peer};

/// A virtual host of a cluster, by the names that RabbitMQ's federation knows it by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Site {
    cluster: String,
    vhost: String,
}

impl Site {
    /// A broker that tells no cluster name is known by its URL.
    pub(super) fn of(peer: &Peer) -> Self {
        let cluster =
            text(peer.properties(), "cluster_name").unwrap_or_else(|| peer.url().to_owned());
        Self { cluster, vhost: String::from_utf8_lossy(peer.vhost().as_bytes()).into_owned() }
    }

    /// Whether an entry of `x-received-from` says that the message has been here.
    pub(super) fn is_named_in(&self, entry: &FieldTable) -> bool {
        text(entry, "cluster-name").as_ref() == Some(&self.cluster)
            && text(entry, "vhost").as_ref() == Some(&self.vhost)
    }

    pub(super) fn sign(&self, entry: FieldTableBuilder) -> FieldTableBuilder {
        entry.entry("cluster-name", self.cluster.as_str()).entry("vhost", self.vhost.as_str())
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.cluster, self.vhost)
    }
}

fn text(table: &FieldTable, key: &str) -> Option<String> {
    Some(table.get(key)?.as_str()?.to_owned())
}
