use std::fmt;

use leveret_conn::{FieldTable, FieldTableBuilder, Peer};

/// A virtual host of a cluster, by the names that RabbitMQ's federation knows it by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Site {
    cluster: String,
    vhost: String,
    /// Present if those names are another site's too.
    url: Option<String>,
}

impl Site {
    /// The two ends of a job. A broker that has no name of its own is known by its URL.
    pub(super) fn pair(from: &Peer, to: &Peer) -> (Self, Self) {
        let (mut first, mut second) = (Self::of(from), Self::of(to));
        if first == second {
            (first.url, second.url) = (Some(from.url().to_owned()), Some(to.url().to_owned()));
        }
        (first, second)
    }

    pub(super) fn has_own_name(&self) -> bool {
        self.url.is_none()
    }

    /// Whether an entry of `x-received-from` says that the message has been here.
    pub(super) fn is_named_in(&self, entry: &FieldTable) -> bool {
        let has = |key, value: &str| text(entry, key).is_some_and(|found| found == value);
        has("cluster-name", &self.cluster)
            && has("vhost", &self.vhost)
            && self.url.iter().all(|url| has("uri", url))
    }

    pub(super) fn sign(&self, entry: FieldTableBuilder) -> FieldTableBuilder {
        entry.entry("cluster-name", self.cluster.as_str()).entry("vhost", self.vhost.as_str())
    }

    fn of(peer: &Peer) -> Self {
        let cluster =
            text(peer.properties(), "cluster_name").unwrap_or_else(|| peer.url().to_owned());
        Self {
            cluster,
            vhost: String::from_utf8_lossy(peer.vhost().as_bytes()).into_owned(),
            url: None,
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.url {
            Some(url) => f.write_str(url),
            None => write!(f, "{}:{}", self.cluster, self.vhost),
        }
    }
}

fn text(table: &FieldTable, key: &str) -> Option<String> {
    Some(table.get(key)?.as_str()?.to_owned())
}
