//! What users ask of the store. Each operation refuses in RabbitMQ's words, and in its order.

mod bindings;
mod consuming;
mod exchanges;
mod publishing;
mod queues;
mod vhosts;

use leveret_codec::ShortStr;

pub(crate) use self::bindings::BindingRequest;
pub(crate) use self::consuming::Subscription;
use super::Store;
use crate::model::{Caller, Kind, Refusal, Resource, Right};

impl Store {
    pub(crate) fn authorize(
        &self,
        caller: &Caller,
        right: Right,
        kind: Kind,
        name: &ShortStr,
    ) -> Result<(), Refusal> {
        static DEFAULT_EXCHANGE: ShortStr = ShortStr::from_static("amq.default");
        let name = if kind == Kind::Exchange && name.is_empty() { &DEFAULT_EXCHANGE } else { name };
        let vhost = &caller.vhost_name;
        match &caller.user {
            Some(user) if !self.access.allows(user, vhost.as_bytes(), right, name.as_bytes()) => {
                let resource = Resource::new(kind, name, vhost);
                Err(Refusal::NoPermission { right: right.name(), resource, user: user.clone() })
            }
            _ => Ok(()),
        }
    }

    fn authorize_passive(
        &self,
        caller: &Caller,
        kind: Kind,
        name: &ShortStr,
    ) -> Result<(), Refusal> {
        if !self.like.guards_passive_declares() {
            return Ok(());
        }
        let check = |right| self.authorize(caller, right, kind, name);
        check(Right::Read).or_else(|_| check(Right::Write)).or_else(|_| check(Right::Configure))
    }
}

/// RabbitMQ strips them from the names in most methods. The result is a copy, fit to keep.
fn without_line_breaks(name: &ShortStr) -> ShortStr {
    ShortStr::truncated(&String::from_utf8_lossy(name.as_bytes()).replace(['\r', '\n'], ""))
}

/// The name of an exchange other than the default one, which only takes publishes.
fn exchange_name(name: &ShortStr) -> Result<ShortStr, Refusal> {
    Some(without_line_breaks(name)).filter(|name| !name.is_empty()).ok_or(Refusal::DefaultExchange)
}

pub(crate) fn is_reserved(name: &ShortStr) -> bool {
    name.as_bytes().starts_with(b"amq.")
}

fn check_unreserved(kind: Kind, name: &ShortStr) -> Result<(), Refusal> {
    if is_reserved(name) { Err(Refusal::ReservedName(kind, name.clone())) } else { Ok(()) }
}
