//! Who may log in, to which vhosts, and what they may do there.

use std::collections::{BTreeMap, BTreeSet};

use leveret_codec::{Secret, ShortStr};

use super::ConnectionId;
use super::refusal::{Refusal, Resource};
use super::vhost::{Kind, VhostId};

pub(super) const DEFAULT_VHOST: &str = "/";
/// The name and the password of the default user.
pub(super) const GUEST: &[u8] = b"guest";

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

    pub(super) fn vhosts(&self) -> BTreeSet<&[u8]> {
        self.vhosts.iter().map(Vec::as_slice).chain([DEFAULT_VHOST.as_bytes()]).collect()
    }

    pub(super) fn accepts(&self, user: &[u8], password: &[u8]) -> bool {
        if self.passwords.is_empty() {
            return (user, password) == (GUEST, GUEST);
        }
        self.passwords.get(user).is_some_and(|secret| secret.expose() == password)
    }

    /// What `user` may do in `vhost`, if they may enter it.
    pub(super) fn permissions(&self, user: &[u8], vhost: &[u8]) -> Option<Permissions> {
        match self.permits.get(user) {
            Some(permits) => permits.get(vhost).cloned(),
            None => Some(Permissions::all()),
        }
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
pub(super) enum Right {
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

/// Who is at the other end of an open connection, and where they are.
#[derive(Debug)]
pub(super) struct Client {
    pub(super) connection: ConnectionId,
    pub(super) user: Vec<u8>,
    pub(super) vhost: VhostId,
    pub(super) vhost_name: ShortStr,
    pub(super) permissions: Permissions,
}

impl Client {
    pub(super) fn check(&self, right: Right, kind: Kind, name: &ShortStr) -> Result<(), Refusal> {
        static DEFAULT_EXCHANGE: ShortStr = ShortStr::from_static("amq.default");
        let name = if kind == Kind::Exchange && name.is_empty() { &DEFAULT_EXCHANGE } else { name };
        if self.permissions.allow(right, name.as_bytes()) {
            return Ok(());
        }
        let right = match right {
            Right::Configure => "configure",
            Right::Write => "write",
            Right::Read => "read",
        };
        let resource = Resource::new(kind, name, &self.vhost_name);
        Err(Refusal::NoPermission { right, resource, user: self.user.clone() })
    }

    pub(super) fn queue(&self, name: &ShortStr) -> Resource {
        Resource::new(Kind::Queue, name, &self.vhost_name)
    }

    pub(super) fn exchange(&self, name: &ShortStr) -> Resource {
        Resource::new(Kind::Exchange, name, &self.vhost_name)
    }
}
