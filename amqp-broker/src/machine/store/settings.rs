//! What a queue is declared with.

use leveret_codec::{FieldValue, ShortStr, queue};

use crate::machine::ConnectionId;
use crate::machine::arguments::{Arguments, Declaration};
use crate::machine::refusal::{Refusal, Resource};

/// The arguments of a classic queue, in the order in which RabbitMQ compares them. The last four
/// choose how and where it stores a queue, which no client can observe.
const ARGUMENTS: [&str; 6] = [
    "x-max-length",
    "x-overflow",
    "x-queue-mode",
    "x-queue-version",
    "x-queue-master-locator",
    "x-queue-leader-locator",
];

#[derive(Debug)]
pub(crate) struct Settings {
    /// The only connection that may use an exclusive queue.
    pub(crate) owner: Option<ConnectionId>,
    pub(super) auto_delete: bool,
    max_length: Option<usize>,
    overflow: Overflow,
    declaration: Declaration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Overflow {
    DropHead,
    RejectPublish,
}

impl Settings {
    pub(crate) fn new(
        declare: &queue::Declare,
        owner: Option<ConnectionId>,
        resource: &Resource,
    ) -> Result<Self, Refusal> {
        let arguments = Arguments { table: &declare.arguments, resource };
        let types = ["classic", "quorum", "stream"].map(|name| (name, name));
        if let Some(name @ ("quorum" | "stream")) = arguments.choice("x-queue-type", &types)? {
            return Err(Refusal::UnimplementedName("queue type", ShortStr::from_static(name)));
        }
        let is_unknown = |name: &ShortStr| {
            name.as_bytes().starts_with(b"x-")
                && name != "x-queue-type"
                && !ARGUMENTS.iter().any(|known| name == known)
        };
        if let Some(name) = declare.arguments.iter().map(|(name, _)| name).find(is_unknown) {
            return Err(Refusal::UnimplementedName("queue argument", name));
        }
        let overflows =
            [("drop-head", Overflow::DropHead), ("reject-publish", Overflow::RejectPublish)];
        Ok(Self {
            owner,
            auto_delete: declare.auto_delete,
            max_length: arguments.integer("x-max-length", 0..=i64::MAX)?,
            overflow: arguments.choice("x-overflow", &overflows)?.unwrap_or(Overflow::DropHead),
            declaration: declaration(declare),
        })
    }

    /// Checks that a queue with these settings may be declared again like this.
    pub(crate) fn check_repeated(
        &self,
        declare: &queue::Declare,
        owner: Option<ConnectionId>,
        resource: Resource,
    ) -> Result<(), Refusal> {
        if self.owner != owner {
            return Err(Refusal::Locked(resource));
        }
        self.declaration.check_repeated(&declaration(declare), resource)
    }

    /// Whether a queue of this length refuses another message.
    pub(super) fn rejects_at(&self, length: usize) -> bool {
        self.overflow == Overflow::RejectPublish && self.is_too_long(length + 1)
    }

    /// Whether a queue of this length must lose its oldest message.
    pub(super) fn drops_at(&self, length: usize) -> bool {
        self.overflow == Overflow::DropHead && self.is_too_long(length)
    }

    fn is_too_long(&self, length: usize) -> bool {
        self.max_length.is_some_and(|max| length > max)
    }
}

/// `durable` is only compared: nothing outlives the broker.
fn declaration(declare: &queue::Declare) -> Declaration {
    let kind = declare.arguments.get("x-queue-type");
    Declaration::default()
        .field("durable", declare.durable && !declare.exclusive)
        .field("auto_delete", declare.auto_delete)
        .arguments(&ARGUMENTS, &declare.arguments)
        .field("x-queue-type", kind.as_ref().and_then(FieldValue::as_str).unwrap_or("classic"))
}
