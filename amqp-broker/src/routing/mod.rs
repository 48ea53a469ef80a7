//! From a message to its queues: a vhost's exchanges, and the bindings between them.

mod binding;
mod exchange;
mod hashing;
mod headers;
mod route;
mod topic;
mod vhost;

pub(crate) use self::binding::{Binding, Destination};
pub(crate) use self::exchange::{Exchange, ExchangeType};
pub(crate) use self::route::Delay;
pub(crate) use self::vhost::Vhost;
