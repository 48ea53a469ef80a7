//! Who may log in, to which vhosts, and what they may do there.

use std::collections::{BTreeMap, BTreeSet};

use leveret_codec::{Secret, ShortStr};

use super::ids::{ConnectionId, Kind, VhostId};
use super::refusal::Resource;

pub(crate) const DEFAULT_VHOST: &str = "/";
/// The name and the password of the default user.
pub(crate) const GUEST: &[u8] = b"guest";

/// A broker's users and vhosts. By default, `guest` and `/`.
#[derive(Clone, Debug, Default)]
pub struct Access {
    passwords: BTreeMap<Vec<u8>, Secret>,
    vhosts: BTreeSet<Vec<u8>>,
    /// By user, then by vhost.
    permits: BTreeMap<Vec<u8>, BTreeMap<Vec<u8>, Permissions>>,
}

impl Access {
    /// See [`Builder::user`](crate::Builder::user).
    pub fn add_user(&mut self, name: &str, password: &str) {
        self.passwords.insert(name.into(), Secret::new(password.to_owned()));
    }

    /// See [`Builder::vhost`](crate::Builder::vhost).
    pub fn add_vhost(&mut self, name: &str) {
        self.vhosts.insert(name.into());
    }

    /// See [`Builder::permit`](crate::Builder::permit).
    pub fn permit(&mut self, user: &str, vhost: &str, permissions: Permissions) {
        self.add_vhost(vhost);
        self.permits.entry(user.into()).or_default().insert(vhost.into(), permissions);
    }

    pub(crate) fn vhosts(&self) -> BTreeSet<&[u8]> {
        self.vhosts.iter().map(Vec::as_slice).chain([DEFAULT_VHOST.as_bytes()]).collect()
    }

    pub(crate) fn accepts(&self, user: &[u8], password: &[u8]) -> bool {
        if self.passwords.is_empty() {
            return (user, password) == (GUEST, GUEST);
        }
        self.passwords.get(user).is_some_and(|secret| secret.expose() == password)
    }

    pub(crate) fn may_enter(&self, user: &[u8], vhost: &[u8]) -> bool {
        self.permits.get(user).is_none_or(|permits| permits.contains_key(vhost))
    }

    /// Whether `user` has this right to the queue or exchange called `name`.
    pub(crate) fn allows(&self, user: &[u8], vhost: &[u8], right: Right, name: &[u8]) -> bool {
        self.permits.get(user).is_none_or(|permits| {
            permits.get(vhost).is_some_and(|permissions| permissions.allow(right, name))
        })
    }
}

/// What a user may do in a vhost. Each of RabbitMQ's three rights covers the queues and exchanges
/// whose names start with a prefix; the empty prefix covers all.
///
/// ```
/// # use leveret_broker::Permissions;
/// let consumer_of_orders = Permissions::none().read("orders");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Permissions {
    prefixes: Vec<(Right, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Right {
    Configure,
    Write,
    Read,
}

impl Permissions {
    /// Every right to every name.
    pub fn all() -> Self {
        Self::none().configure("").write("").read("")
    }

    /// No right but to connect, and to declare passively.
    pub fn none() -> Self {
        Self { prefixes: Vec::new() }
    }

    /// Adds the right to declare and to delete.
    pub fn configure(self, prefix: &str) -> Self {
        self.with(Right::Configure, prefix)
    }

    /// Adds the right to publish to an exchange, and to be a binding's destination. The default
    /// exchange goes by the name `amq.default`.
    pub fn write(self, prefix: &str) -> Self {
        self.with(Right::Write, prefix)
    }

    /// Adds the right to consume, get and purge, and to be a binding's source.
    pub fn read(self, prefix: &str) -> Self {
        self.with(Right::Read, prefix)
    }

    fn with(mut self, right: Right, prefix: &str) -> Self {
        self.prefixes.push((right, prefix.into()));
        self
    }

    fn allow(&self, wanted: Right, name: &[u8]) -> bool {
        self.prefixes
            .iter()
            .any(|(right, prefix)| *right == wanted && name.starts_with(prefix.as_bytes()))
    }
}

impl Right {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::Write => "write",
            Self::Read => "read",
        }
    }
}

/// Who asks for an operation, and in which vhost.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// With none it is the broker itself, which may do anything.
    pub(crate) user: Option<Vec<u8>>,
    /// Only a connection can have exclusive queues.
    pub(crate) connection: Option<ConnectionId>,
    pub(crate) vhost: VhostId,
    pub(crate) vhost_name: ShortStr,
}

impl Caller {
    pub(crate) fn queue(&self, name: &ShortStr) -> Resource {
        self.resource(Kind::Queue, name)
    }

    pub(crate) fn exchange(&self, name: &ShortStr) -> Resource {
        self.resource(Kind::Exchange, name)
    }

    pub(crate) fn resource(&self, kind: Kind, name: &ShortStr) -> Resource {
        Resource::new(kind, name, &self.vhost_name)
    }
}
