//! What a queue is declared with.

use std::time::Duration;

use leveret_codec::{FieldValue, ShortStr, queue};

use crate::machine::ConnectionId;
use crate::machine::arguments::{Arguments, Declaration};
use crate::machine::letter::MAX_TTL_MILLIS;
use crate::machine::refusal::{Refusal, Resource};

/// The arguments that a declaration must repeat, in the order in which RabbitMQ compares them.
const COMPARED: [&str; 13] = [
    "x-expires",
    "x-message-ttl",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-overflow",
    "x-queue-mode",
    "x-queue-version",
    "x-single-active-consumer",
    "x-queue-master-locator",
    "x-queue-leader-locator",
];

/// The arguments of quorum queues and streams, which RabbitMQ refuses on a classic queue.
const FOREIGN: [&str; 8] = [
    "x-dead-letter-strategy",
    "x-delivery-limit",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    "x-quorum-initial-group-size",
    "x-max-age",
    "x-stream-max-segment-size-bytes",
    "x-initial-cluster-size",
];

#[derive(Debug, Default)]
pub(crate) struct Settings {
    /// The only connection that may use an exclusive queue.
    pub(crate) owner: Option<ConnectionId>,
    pub(crate) dead_letter_target: Option<Target>,
    pub(super) auto_delete: bool,
    pub(super) expires: Option<Duration>,
    pub(super) message_ttl: Option<Duration>,
    pub(super) consumer_timeout: Option<Duration>,
    pub(super) max_length: Option<usize>,
    pub(super) max_body_bytes: Option<usize>,
    pub(super) overflow: Overflow,
    pub(super) max_priority: Option<u8>,
    pub(super) single_active_consumer: bool,
    declaration: Declaration,
}

#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) exchange: ShortStr,
    pub(super) routing_key: Option<ShortStr>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Overflow {
    #[default]
    DropHead,
    RejectPublish,
    RejectPublishToDeadLetters,
}

impl Settings {
    pub(crate) fn new(
        declare: &queue::Declare,
        owner: Option<ConnectionId>,
        resource: &Resource,
    ) -> Result<Self, Refusal> {
        let arguments = Arguments { table: &declare.arguments, resource };
        check_storage(&arguments)?;
        let millis = |name, least| {
            arguments
                .integer(name, least..=MAX_TTL_MILLIS)
                .map(|time| time.map(Duration::from_millis))
        };
        let overflows = [
            ("drop-head", Overflow::DropHead),
            ("reject-publish", Overflow::RejectPublish),
            ("reject-publish-dlx", Overflow::RejectPublishToDeadLetters),
        ];
        Ok(Self {
            owner,
            auto_delete: declare.auto_delete,
            expires: millis("x-expires", 1)?,
            message_ttl: millis("x-message-ttl", 0)?,
            dead_letter_target: dead_letter_target(&arguments)?,
            // RabbitMQ does not check this one.
            consumer_timeout: millis("x-consumer-timeout", 0).unwrap_or_default(),
            max_length: arguments.integer("x-max-length", 0..=i64::MAX)?,
            max_body_bytes: arguments.integer("x-max-length-bytes", 0..=i64::MAX)?,
            // RabbitMQ gives any priority queue at least two levels.
            max_priority: arguments.integer("x-max-priority", 0..=255)?.map(|max: u8| max.max(1)),
            overflow: arguments.choice("x-overflow", &overflows)?.unwrap_or_default(),
            single_active_consumer: arguments.flag("x-single-active-consumer")?,
            declaration: declaration(declare),
        })
    }

    /// For a queue that lasts as long as its one consumer.
    pub(crate) fn for_replies() -> Self {
        Self { auto_delete: true, ..Self::default() }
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
}

/// Checks the queue's type, and the hints on how and where RabbitMQ should store it.
fn check_storage(arguments: &Arguments) -> Result<(), Refusal> {
    let kind = arguments.word("x-queue-type", &["classic", "quorum", "stream", "undefined"])?;
    if let Some(kind @ ("quorum" | "stream")) = kind {
        return Err(Refusal::UnimplementedName("queue type", ShortStr::from_static(kind)));
    }
    let locators = ["client-local", "balanced", "random", "least-leaders", "min-masters"];
    arguments.word("x-queue-leader-locator", &locators)?;
    arguments.word("x-queue-mode", &["default", "lazy"])?;
    arguments.integer::<u8>("x-queue-version", 1..=2)?;
    arguments.forbid(&FOREIGN)
}

fn dead_letter_target(arguments: &Arguments) -> Result<Option<Target>, Refusal> {
    const KEY: &str = "x-dead-letter-routing-key";
    match (arguments.name("x-dead-letter-exchange")?, arguments.name(KEY)?) {
        (Some(exchange), routing_key) => Ok(Some(Target { exchange, routing_key })),
        (None, Some(_)) => Err(arguments.invalid(KEY, "x-dead-letter-exchange beside it")),
        (None, None) => Ok(None),
    }
}

/// `durable` is only compared: nothing outlives the broker.
fn declaration(declare: &queue::Declare) -> Declaration {
    let kind = declare.arguments.get("x-queue-type");
    Declaration::default()
        .field("durable", declare.durable && !declare.exclusive)
        .field("auto_delete", declare.auto_delete)
        .arguments(&COMPARED, &declare.arguments)
        .field("x-queue-type", kind.as_ref().and_then(FieldValue::as_str).unwrap_or("classic"))
}
