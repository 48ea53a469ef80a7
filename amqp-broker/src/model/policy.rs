//! Policies: settings for all the queues or exchanges whose names match a pattern.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use leveret_codec::{FieldTable, FieldValue, ShortStr};

use self::Values::*;
use super::arguments::{LOCATORS, MAX_SEGMENT_BYTES, OVERFLOWS, STRATEGIES, parse_age};
use super::erlang;
use super::like::Like;
use super::pattern::NamePattern;
use super::queue::QueueType::{self, Classic, Quorum, Stream};

/// A key, its values, what RabbitMQ calls them, and the types of queue to which a policy with this
/// key does not apply at all.
type Setting = (&'static str, Values, &'static str, &'static [QueueType]);

const SETTINGS: &[Setting] = &[
    ("alternate-exchange", Name, "alternate exchange name", &[]),
    ("consumer-timeout", COUNT, "consumer timeout", &[]),
    ("dead-letter-exchange", Name, "dead letter exchange name", &[Stream]),
    ("dead-letter-routing-key", Name, "dead letter routing key", &[Stream]),
    ("dead-letter-strategy", Word(STRATEGIES), "dead letter strategy", &[Classic, Stream]),
    ("delivery-limit", Integer(i64::MIN..=i64::MAX), "delivery limit", &[Classic, Stream]),
    ("expires", POSITIVE, "queue expiry", &[Stream]),
    ("initial-cluster-size", COUNT, "cluster size", &[Classic, Quorum]),
    ("max-age", Age, "max age", &[Classic, Quorum]),
    ("max-in-memory-bytes", COUNT, "maximum memory in bytes", &[Classic, Stream]),
    ("max-in-memory-length", COUNT, "maximum memory in bytes", &[Classic, Stream]),
    ("max-length", COUNT, "maximum length", &[Stream]),
    ("max-length-bytes", COUNT, "maximum length in bytes", &[]),
    ("message-ttl", COUNT, "message TTL", &[Stream]),
    ("overflow", Word(OVERFLOWS), "overflow value", &[Stream]),
    ("queue-leader-locator", Word(LOCATORS), "queue leader locator value", &[]),
    ("queue-master-locator", Word(LOCATORS), "master locator", &[Quorum, Stream]),
    ("queue-mode", Word(&["default", "lazy"]), "queue-mode value", &[Quorum, Stream]),
    ("queue-version", Integer(1..=2), "queue-version value", &[]),
    ("stream-filter-size-bytes", Integer(16..=255), "filter size. Valid range is 16-255", &[]),
    ("stream-max-segment-size-bytes", SEGMENT, "segment size", &[Classic, Quorum]),
    ("target-group-size", POSITIVE, "qq target count", &[Classic, Stream]),
];
const SETTINGS_SINCE_4_3: &[Setting] = &[
    ("consumer-disconnected-timeout", COUNT, "consumer disconnected timeout", &[]),
    ("delayed-retry-max", POSITIVE, "delayed retry maximum", &[]),
    ("delayed-retry-min", POSITIVE, "delayed retry minimum", &[]),
    ("delayed-retry-type", Word(RETRY_TYPES), "delayed retry type", &[]),
];

const RETRY_TYPES: &[&str] = &["disabled", "all", "failed", "returned"];
const COUNT: Values = Integer(0..=i64::MAX);
const POSITIVE: Values = Integer(1..=i64::MAX);
const SEGMENT: Values = Integer(0..=MAX_SEGMENT_BYTES);

enum Values {
    Integer(RangeInclusive<i64>),
    Word(&'static [&'static str]),
    Name,
    Age,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ApplyTo {
    All,
    Exchanges,
    Queues,
    QueuesOfType(QueueType),
}

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) name: String,
    pub(crate) pattern: NamePattern,
    pub(crate) apply_to: ApplyTo,
    pub(crate) priority: i64,
    /// Its keys are those of arguments, without the `x-`.
    pub(crate) definition: FieldTable,
}

/// The policies of one vhost, by name.
#[derive(Debug, Default)]
pub(crate) struct Policies(BTreeMap<String, Arc<Policy>>);

impl ApplyTo {
    const NAMES: [(Self, &str); 6] = [
        (Self::All, "all"),
        (Self::Exchanges, "exchanges"),
        (Self::Queues, "queues"),
        (Self::QueuesOfType(Classic), "classic_queues"),
        (Self::QueuesOfType(Quorum), "quorum_queues"),
        (Self::QueuesOfType(Stream), "streams"),
    ];

    pub(crate) fn parse(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|(apply_to, _)| *apply_to)
    }

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(known, _)| *known == self).map_or("", |(_, name)| name)
    }
}

impl Policy {
    /// Whether a definition may have this key. Those of plugins and of mirrored queues it may not.
    pub(crate) fn is_setting(key: &[u8], like: Like) -> bool {
        setting(key).is_some()
            && (like.has_delayed_retry() || SETTINGS.iter().any(|it| it.0.as_bytes() == key))
    }

    /// Says what is wrong with its definition, in RabbitMQ's words.
    pub(crate) fn check(&self, like: Like) -> Result<(), String> {
        if self.definition.is_empty() {
            return Err("no policy provided".into());
        }
        let mut unknown = Vec::new();
        for (key, value) in self.definition.iter() {
            let (key, term) = (key.as_bytes(), erlang::term(&value));
            match setting(key).filter(|_| Self::is_setting(key, like)) {
                Some((_, values, ..)) if values.include(&value) => {}
                Some((_, _, what, _)) => return Err(format!("{term} is not a valid {what}")),
                None => unknown.push(format!("{{{},{term}}}", erlang::binary(key))),
            }
        }
        match unknown.join(",") {
            none if none.is_empty() => Ok(()),
            some => Err(format!("[{some}] are not recognised policy settings")),
        }
    }

    pub(crate) fn matches_queue(&self, name: &ShortStr, kind: QueueType) -> bool {
        let is_unsuited =
            |key: ShortStr| setting(key.as_bytes()).is_some_and(|it| it.3.contains(&kind));
        [ApplyTo::All, ApplyTo::Queues, ApplyTo::QueuesOfType(kind)].contains(&self.apply_to)
            && self.pattern.matches(name.as_bytes())
            && !self.definition.iter().any(|(key, _)| is_unsuited(key))
    }

    pub(crate) fn matches_exchange(&self, name: &ShortStr) -> bool {
        [ApplyTo::All, ApplyTo::Exchanges].contains(&self.apply_to)
            && self.pattern.matches(name.as_bytes())
    }
}

impl Policies {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.0.values()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Policy>> {
        self.0.get(name)
    }

    pub(crate) fn insert(&mut self, policy: Arc<Policy>) {
        self.0.insert(policy.name.clone(), policy);
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<Arc<Policy>> {
        self.0.remove(name)
    }

    /// Only one policy applies: that of the highest priority, and of those the first by name.
    pub(crate) fn best(&self, matches: impl Fn(&Policy) -> bool) -> Option<Arc<Policy>> {
        let matching = self.iter().filter(|policy| matches(policy));
        matching.min_by_key(|policy| Reverse(policy.priority)).cloned()
    }
}

impl Values {
    fn include(&self, value: &FieldValue) -> bool {
        match self {
            Integer(range) => value.as_i64().is_some_and(|integer| range.contains(&integer)),
            Word(words) => value.as_str().is_some_and(|word| words.contains(&word)),
            Name => value.as_bytes().is_some_and(|name| name.len() <= 255),
            Age => value.as_bytes().and_then(parse_age).is_some(),
        }
    }
}

fn setting(key: &[u8]) -> Option<&'static Setting> {
    SETTINGS.iter().chain(SETTINGS_SINCE_4_3).find(|(known, ..)| known.as_bytes() == key)
}
