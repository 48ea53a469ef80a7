//! How a queue behaves, given its arguments and its policy.

use std::time::Duration;

use leveret_codec::{FieldTable, FieldValue, ShortStr};

use super::arguments::{MAX_TTL_MILLIS, parse_age};
use super::like::Like;
use super::policy::Policy;
use super::queue::{QueueDefinition, QueueType};

const DEFAULT_DELIVERY_LIMIT: i64 = 20;
const DEFAULT_SEGMENT_BYTES: usize = 500_000_000;

/// What does not apply to the queue's type is unset.
#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub(crate) expires: Option<Duration>,
    pub(crate) message_ttl: Option<Duration>,
    pub(crate) consumer_timeout: Option<Duration>,
    pub(crate) max_length: Option<usize>,
    pub(crate) max_body_bytes: Option<usize>,
    pub(crate) overflow: Overflow,
    pub(crate) max_priority: Option<u8>,
    pub(crate) single_active_consumer: bool,
    pub(crate) dead_lettering: Option<DeadLettering>,
    /// How often a message may be given back.
    pub(crate) delivery_limit: Option<u32>,
    pub(crate) delayed_retry: Option<DelayedRetry>,
    pub(crate) retention: Retention,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Overflow {
    #[default]
    DropHead,
    RejectPublish,
    RejectPublishToDeadLetters,
}

#[derive(Debug)]
pub(crate) struct DeadLettering {
    pub(crate) exchange: ShortStr,
    pub(crate) routing_key: Option<ShortStr>,
    /// Whether the queue keeps a dead letter until other queues have accepted it.
    pub(crate) at_least_once: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DelayedRetry {
    after_failure: bool,
    after_nack: bool,
    min: Duration,
    max: Duration,
}

/// What a stream keeps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retention {
    pub(crate) max_bytes: Option<usize>,
    pub(crate) max_age: Option<Duration>,
    pub(crate) segment_bytes: usize,
}

impl Settings {
    /// The arguments and the policy have been checked.
    pub(crate) fn new(queue: &QueueDefinition, policy: Option<&Policy>, like: Like) -> Self {
        let given = Given { arguments: &queue.arguments, policy: policy.map(|it| &it.definition) };
        let common = Self { consumer_timeout: given.millis("consumer-timeout"), ..Self::default() };
        match queue.kind {
            QueueType::Classic => {
                // RabbitMQ gives any priority queue at least two levels.
                let max_priority = given.least::<u8>("max-priority").map(|max| max.max(1));
                let overflow = Overflow::parse(given.argument_first("overflow"));
                Self { max_priority, overflow, ..common.with_limits(&given) }
            }
            QueueType::Quorum => common.with_limits(&given).with_quorum_rules(&given, like),
            QueueType::Stream => Self { retention: Retention::new(&given), ..common },
        }
    }

    fn with_limits(self, given: &Given) -> Self {
        let name = |key| ShortStr::new(key, given.argument_first(key)?.as_bytes()?).ok();
        let dead_lettering = name("dead-letter-exchange").map(|exchange| {
            let routing_key = name("dead-letter-routing-key");
            DeadLettering { exchange, routing_key, at_least_once: false }
        });
        Self {
            expires: given.millis("expires"),
            message_ttl: given.millis("message-ttl"),
            max_length: given.least("max-length"),
            max_body_bytes: given.least("max-length-bytes"),
            single_active_consumer: given.argument("single-active-consumer") == Some(true.into()),
            dead_lettering,
            ..self
        }
    }

    fn with_quorum_rules(mut self, given: &Given, like: Like) -> Self {
        // A quorum queue takes `reject-publish-dlx` for `drop-head`.
        if Overflow::parse(given.policy_first("overflow")) == Overflow::RejectPublish {
            self.overflow = Overflow::RejectPublish;
            if let Some(dead_lettering) = &mut self.dead_lettering {
                let strategy = given.argument_first("dead-letter-strategy");
                dead_lettering.at_least_once = strategy == Some("at-least-once".into());
            }
        }
        // A negative limit is none, and so the other one applies.
        let limits = || given.integers("delivery-limit");
        let limit = limits().filter(|&limit| limit >= 0).min().or_else(|| limits().next());
        Self {
            delivery_limit: limit.unwrap_or(DEFAULT_DELIVERY_LIMIT).try_into().ok(),
            delayed_retry: DelayedRetry::new(given).filter(|_| like.has_delayed_retry()),
            ..self
        }
    }
}

impl Overflow {
    fn parse(value: Option<FieldValue>) -> Self {
        match value.as_ref().and_then(FieldValue::as_str) {
            Some("reject-publish") => Self::RejectPublish,
            Some("reject-publish-dlx") => Self::RejectPublishToDeadLetters,
            _ => Self::DropHead,
        }
    }
}

impl DelayedRetry {
    fn new(given: &Given) -> Option<Self> {
        let (after_failure, after_nack) =
            match given.policy_first("delayed-retry-type")?.as_str()? {
                "all" => (true, true),
                "failed" => (true, false),
                "returned" => (false, true),
                _ => return None,
            };
        let millis = |key| given.millis(key).filter(|delay| !delay.is_zero());
        let min = millis("delayed-retry-min")?;
        let max = millis("delayed-retry-max").unwrap_or(min);
        Some(Self { after_failure, after_nack, min, max })
    }

    /// How long a message waits that has just been given back, and has failed so often in all.
    pub(crate) fn delay(self, has_failed: bool, failures: u32) -> Option<Duration> {
        let applies = if has_failed { self.after_failure } else { self.after_nack };
        applies.then(|| self.min.saturating_mul(failures.max(1)).min(self.max))
    }
}

impl Retention {
    fn new(given: &Given) -> Self {
        let bytes = |key| given.policy_first(key)?.as_i64()?.try_into().ok();
        Self {
            max_bytes: bytes("max-length-bytes"),
            max_age: given.policy_first("max-age").and_then(|age| parse_age(age.as_bytes()?)),
            segment_bytes: bytes("stream-max-segment-size-bytes").unwrap_or(DEFAULT_SEGMENT_BYTES),
        }
    }
}

/// The two places that a setting can come from. Where both have it, RabbitMQ's choice between
/// them depends on the setting and on the type of queue.
struct Given<'a> {
    arguments: &'a FieldTable,
    policy: Option<&'a FieldTable>,
}

impl Given<'_> {
    fn argument(&self, key: &str) -> Option<FieldValue> {
        self.arguments.get(format!("x-{key}"))
    }

    fn argument_first(&self, key: &str) -> Option<FieldValue> {
        self.argument(key).or_else(|| self.policy?.get(key))
    }

    fn policy_first(&self, key: &str) -> Option<FieldValue> {
        self.policy.and_then(|policy| policy.get(key)).or_else(|| self.argument(key))
    }

    fn integers(&self, key: &str) -> impl Iterator<Item = i64> + use<> {
        let values = [self.argument_first(key), self.policy_first(key)];
        values.into_iter().filter_map(|value| value?.as_i64())
    }

    fn least<T: TryFrom<i64>>(&self, key: &str) -> Option<T> {
        self.integers(key).min()?.try_into().ok()
    }

    fn millis(&self, key: &str) -> Option<Duration> {
        let millis = self.integers(key).min()?.min(MAX_TTL_MILLIS);
        millis.try_into().ok().map(Duration::from_millis)
    }
}
