//! Who may log in, to which vhosts, and what they may do there.

use std::collections::BTreeMap;
use std::mem;

use leveret_codec::ShortStr;

use super::ids::{ConnectionId, Kind, VhostId};
use super::password::Password;
use super::permissions::{Permissions, Right};
use super::refusal::Resource;

pub(crate) const DEFAULT_VHOST: &str = "/";
/// The name and the password of the default user.
pub(crate) const GUEST: &str = "guest";
/// The tag of a user who may do anything over HTTP.
pub(crate) const ADMINISTRATOR: &str = "administrator";

/// A broker's users and vhosts. By default, `guest` and `/`.
#[derive(Clone, Debug)]
pub struct Access {
    users: BTreeMap<String, User>,
    /// Whether `guest` is there only because no other user has been added.
    has_default_user: bool,
    vhosts: BTreeMap<String, VhostLabel>,
    /// By user, then by vhost. A user who has no entry may do anything, anywhere.
    permits: BTreeMap<String, BTreeMap<String, Permissions>>,
}

#[derive(Clone, Debug)]
pub(crate) struct User {
    pub(crate) password: Password,
    pub(crate) tags: Vec<String>,
}

/// What a vhost says of itself to people.
#[derive(Clone, Debug, Default)]
pub(crate) struct VhostLabel {
    pub(crate) description: String,
    pub(crate) tags: Vec<String>,
}

impl Default for Access {
    fn default() -> Self {
        let label = VhostLabel { description: "Default virtual host".into(), tags: Vec::new() };
        Self {
            users: [(GUEST.into(), User::administrator(GUEST))].into(),
            has_default_user: true,
            vhosts: [(DEFAULT_VHOST.into(), label)].into(),
            permits: BTreeMap::new(),
        }
    }
}

impl Access {
    /// See [`BrokerBuilder::user`](crate::BrokerBuilder::user).
    pub fn add_user(&mut self, name: &str, password: &str) {
        if mem::take(&mut self.has_default_user) {
            self.users.clear();
        }
        self.users.insert(name.into(), User::administrator(password));
    }

    /// See [`BrokerBuilder::vhost`](crate::BrokerBuilder::vhost).
    pub fn add_vhost(&mut self, name: &str) {
        self.vhosts.entry(name.into()).or_default();
    }

    /// See [`BrokerBuilder::permit`](crate::BrokerBuilder::permit).
    pub fn permit(&mut self, user: &str, vhost: &str, permissions: Permissions) {
        self.add_vhost(vhost);
        self.permits.entry(user.into()).or_default().insert(vhost.into(), permissions);
    }

    pub(crate) fn vhosts(&self) -> &BTreeMap<String, VhostLabel> {
        &self.vhosts
    }

    pub(crate) fn authenticate(&self, user: &[u8], password: &[u8]) -> Option<&User> {
        self.users.get(str::from_utf8(user).ok()?).filter(|user| user.password.is(password))
    }

    pub(crate) fn may_enter(&self, user: &[u8], vhost: &[u8]) -> bool {
        self.holds(user, vhost, |_| true)
    }

    /// Whether `user` has this right to the queue or exchange called `name`.
    pub(crate) fn allows(&self, user: &[u8], vhost: &[u8], right: Right, name: &[u8]) -> bool {
        self.holds(user, vhost, |permissions| permissions.names(right).include(name))
    }

    fn holds(&self, user: &[u8], vhost: &[u8], suffice: impl Fn(&Permissions) -> bool) -> bool {
        let (Ok(user), Ok(vhost)) = (str::from_utf8(user), str::from_utf8(vhost)) else {
            return false;
        };
        self.permits.get(user).is_none_or(|permits| permits.get(vhost).is_some_and(suffice))
    }
}

/// What is seen and changed while the broker runs.
impl Access {
    pub(crate) fn users(&self) -> &BTreeMap<String, User> {
        &self.users
    }

    /// Says whether the user is new, and so has no permissions yet.
    pub(crate) fn put_user(&mut self, name: &str, user: User) -> bool {
        let is_new = self.users.insert(name.into(), user).is_none();
        if is_new {
            self.permits.entry(name.into()).or_default();
        }
        is_new
    }

    /// Gives the users of `original` their passwords and tags again.
    pub(crate) fn restore_users(&mut self, original: &Self) {
        self.users.extend(original.users.clone());
    }

    /// Their permits stay, empty, for the sake of a connection that has only begun to log in.
    pub(crate) fn delete_user(&mut self, name: &str) {
        self.users.remove(name);
        self.permits.insert(name.into(), BTreeMap::new());
    }

    pub(crate) fn put_vhost(&mut self, name: &str, label: VhostLabel) {
        self.vhosts.insert(name.into(), label);
    }

    pub(crate) fn permit_all(&mut self, user: &str, vhost: &str) {
        if let Some(permits) = self.permits.get_mut(user) {
            permits.insert(vhost.into(), Permissions::all());
        }
    }

    pub(crate) fn delete_vhost(&mut self, name: &str) {
        self.vhosts.remove(name);
        self.permits.values_mut().for_each(|permits| _ = permits.remove(name));
    }

    /// What `user` may do in each vhost that they may enter.
    pub(crate) fn permits(&self, user: &str) -> BTreeMap<String, Permissions> {
        let everywhere = || self.vhosts.keys().map(|it| (it.clone(), Permissions::all())).collect();
        self.permits.get(user).cloned().unwrap_or_else(everywhere)
    }

    /// A user who could do anything keeps that right in the vhosts that exist now.
    pub(crate) fn permits_mut(&mut self, user: &str) -> &mut BTreeMap<String, Permissions> {
        if !self.permits.contains_key(user) {
            self.permits.insert(user.into(), self.permits(user));
        }
        self.permits.entry(user.into()).or_default()
    }
}

impl User {
    fn administrator(password: &str) -> Self {
        Self { password: Password::plain(password), tags: vec![ADMINISTRATOR.into()] }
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
