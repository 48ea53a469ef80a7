//! What the broker's other parts speak of: names, messages, settings, users and refusals. Nothing
//! here depends on them.

mod access;
pub(crate) mod arguments;
mod config;
mod deaths;
pub(crate) mod equivalence;
pub(crate) mod erlang;
mod events;
mod ids;
mod like;
mod memory;
mod message;
mod password;
mod pattern;
mod permissions;
mod policy;
mod queue;
pub(crate) mod refusal;
mod settings;
pub(crate) mod tables;

pub use self::access::Access;
pub(crate) use self::access::{ADMINISTRATOR, Caller, DEFAULT_VHOST, GUEST, User, VhostLabel};
pub use self::config::Config;
#[cfg(any(test, feature = "internals"))]
pub use self::config::Limits;
pub(crate) use self::deaths::{Death, Reason};
pub(crate) use self::events::EventLog;
pub use self::events::{Event, Removal};
pub use self::ids::ConnectionId;
pub(crate) use self::ids::{Addresses, ConsumerKey, Kind, Moment, QueueId, VhostId};
pub use self::like::Like;
pub(crate) use self::memory::{Memory, cost};
pub(crate) use self::message::{Address, History, MessageRef, StoredMessage};
#[cfg(feature = "management")]
pub(crate) use self::password::{Hashing, Password, PasswordHash};
pub(crate) use self::pattern::NamePattern;
pub(crate) use self::permissions::Right;
pub use self::permissions::{InvalidPattern, Permissions};
pub(crate) use self::policy::{ApplyTo, Policies, Policy};
pub(crate) use self::queue::{
    DIRECT_REPLY_TO, QueueDefinition, QueueType, is_reply_address, is_reply_name,
};
pub(crate) use self::refusal::{Refusal, Resource};
pub(crate) use self::settings::{Overflow, Retention, Settings};
