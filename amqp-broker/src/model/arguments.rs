//! The arguments of queues and consumers: which types of queue take each, and with what values.

use std::time::Duration;

use leveret_codec::{FieldTable, FieldValue, ShortStr};

use self::Rule::*;
use super::erlang::{self, type_name};
use super::like::Like;
use super::queue::QueueType::{self, Classic, Quorum, Stream};
use super::refusal::{Refusal, Resource};

pub(crate) const QUEUE_TYPE: &str = "x-queue-type";
pub(crate) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
/// Ten years, RabbitMQ's limit.
pub(super) const MAX_TTL_MILLIS: i64 = 315_360_000_000;
pub(crate) const MAX_SEGMENT_BYTES: i64 = 3_000_000_000;
pub(super) const OVERFLOWS: &[&str] = &["drop-head", "reject-publish", "reject-publish-dlx"];
pub(super) const STRATEGIES: &[&str] = &["at-most-once", "at-least-once"];
pub(super) const LOCATORS: &[&str] =
    &["client-local", "balanced", "random", "least-leaders", "min-masters"];

/// A name, the types of queue that take it, and the rule for its value. Other types refuse it.
type Argument = (&'static str, &'static [QueueType], Rule);

/// In the order in which RabbitMQ checks them.
const OF_QUEUES: &[Argument] = &[
    ("x-expires", &[Classic, Quorum], Integer { least: 1, most: MAX_TTL_MILLIS }),
    ("x-message-ttl", &[Classic, Quorum], Integer { least: 0, most: MAX_TTL_MILLIS }),
    (DEAD_LETTER_EXCHANGE, &[Classic, Quorum], Name),
    ("x-dead-letter-routing-key", &[Classic, Quorum], DeadLetterKey),
    ("x-dead-letter-strategy", &[Quorum], Word(STRATEGIES, "invalid_dlx_strategy")),
    ("x-max-length", &[Classic, Quorum], COUNT),
    ("x-max-length-bytes", &[Classic, Quorum, Stream], COUNT),
    ("x-max-in-memory-length", &[Quorum], COUNT),
    ("x-max-in-memory-bytes", &[Quorum], COUNT),
    ("x-max-priority", &[Classic], Integer { least: 0, most: 255 }),
    ("x-overflow", &[Classic, Quorum], Word(OVERFLOWS, "invalid_overflow")),
    ("x-queue-mode", &[Classic], Mode),
    ("x-queue-version", &[Classic], Version),
    ("x-single-active-consumer", &[Classic, Quorum], Flag),
    (QUEUE_TYPE, &[Classic, Quorum, Stream], Any),
    ("x-quorum-initial-group-size", &[Quorum], Integer { least: 1, most: i64::MAX }),
    ("x-delivery-limit", &[Quorum], Any),
    ("x-max-age", &[Stream], Age),
    ("x-stream-max-segment-size-bytes", &[Stream], COUNT),
    ("x-initial-cluster-size", &[Stream], Integer { least: 1, most: i64::MAX }),
    ("x-queue-master-locator", &[Classic], Any),
    (
        "x-queue-leader-locator",
        &[Classic, Quorum, Stream],
        Word(LOCATORS, "invalid_queue_locator_arg"),
    ),
];
const OF_QUEUES_SINCE_4_3: &[Argument] = &[
    ("x-consumer-timeout", &[Quorum], COUNT),
    ("x-consumer-disconnected-timeout", &[Quorum], COUNT),
    ("x-delayed-retry-type", &[Quorum], Any),
    ("x-delayed-retry-min", &[Quorum], Any),
    ("x-delayed-retry-max", &[Quorum], Any),
];

const OF_CONSUMERS: &[Argument] = &[
    ("x-priority", &[Classic, Quorum], Integer { least: i64::MIN, most: i64::MAX }),
    ("x-stream-offset", &[Stream], Offset),
    ("x-stream-filter", &[Stream], Any),
    ("x-stream-match-unfiltered", &[Stream], Any),
];
const OF_CONSUMERS_SINCE_4_3: &[Argument] = &[("x-consumer-timeout", &[Quorum], COUNT)];

const COUNT: Rule = Integer { least: 0, most: i64::MAX };

#[derive(Clone, Copy)]
enum Rule {
    Any,
    Integer {
        least: i64,
        most: i64,
    },
    Flag,
    /// One of these, or else this complaint.
    Word(&'static [&'static str], &'static str),
    Name,
    DeadLetterKey,
    Type,
    Mode,
    Version,
    Age,
    Offset,
}

/// The arguments of one declaration or one consumer.
pub(crate) struct Arguments<'a> {
    pub(crate) table: &'a FieldTable,
    pub(crate) kind: QueueType,
    pub(crate) like: Like,
    pub(crate) queue: &'a Resource,
}

impl Arguments<'_> {
    pub(crate) fn check_for_queue(&self) -> Result<(), Refusal> {
        if let Some(kind) = self.table.get(QUEUE_TYPE)
            && let Some(complaint) = self.complaint(Type, &kind)?
        {
            return Err(self.invalid(QUEUE_TYPE, complaint));
        }
        self.check(known(OF_QUEUES, OF_QUEUES_SINCE_4_3, self.like))
    }

    pub(crate) fn check_for_consumer(&self) -> Result<(), Refusal> {
        self.check(known(OF_CONSUMERS, OF_CONSUMERS_SINCE_4_3, self.like))
    }

    fn check(&self, known: impl Iterator<Item = &'static Argument>) -> Result<(), Refusal> {
        let (own, foreign): (Vec<_>, Vec<_>) =
            known.partition(|(_, kinds, _): &&Argument| kinds.contains(&self.kind));
        for &(argument, _, rule) in own {
            if let Some(value) = self.table.get(argument)
                && let Some(complaint) = self.complaint(rule, &value)?
            {
                return Err(self.invalid(argument, complaint));
            }
        }
        let is_foreign = |name: &ShortStr| foreign.iter().any(|(foreign, ..)| name == foreign);
        match self.table.iter().map(|(name, _)| name).find(is_foreign) {
            Some(argument) => {
                let (resource, kind) = (self.queue.clone(), self.kind);
                Err(Refusal::ForeignArgument { resource, argument, kind })
            }
            None => Ok(()),
        }
    }

    fn invalid(&self, argument: &'static str, complaint: String) -> Refusal {
        Refusal::InvalidArgument { resource: self.queue.clone(), argument, complaint }
    }

    /// What is wrong with a value, as RabbitMQ puts it.
    fn complaint(&self, rule: Rule, value: &FieldValue) -> Result<Option<String>, Refusal> {
        let unless = |is_right: bool, complaint: String| (!is_right).then_some(complaint);
        let wrong_type = || Some(format!("{{unacceptable_type,{}}}", type_name(value)));
        let is_old = self.like.allows_deprecated_features();
        Ok(match (rule, value) {
            (Any, _) | (Flag, FieldValue::Bool(_)) => None,
            (Integer { least, most }, _) => integer_complaint(value, least, most),
            (Version, _) => integer_complaint(value, 0, i64::MAX).or_else(|| {
                let version = value.as_i64()?;
                let complaint = format!("\"unsupported queue version '{version}'\"");
                unless(version == 2 || version == 1 && is_old, complaint)
            }),
            (Word(words, complaint), FieldValue::String(word)) => {
                unless(words.iter().any(|known| known == word), complaint.into())
            }
            (Type, FieldValue::String(kind)) => {
                let complaint = format!("\"unsupported queue type '{}'\"", erlang::bare(value));
                unless(QueueType::parse(kind).is_some() || kind == "undefined", complaint)
            }
            (Mode, FieldValue::String(mode)) => {
                let complaint = format!("\"unsupported queue mode '{}'\"", erlang::bare(value));
                unless(is_old && (mode == "default" || mode == "lazy"), complaint)
            }
            (DeadLetterKey, FieldValue::String(_))
                if self.table.get(DEAD_LETTER_EXCHANGE).is_none() =>
            {
                Some("routing_key_but_no_dlx_defined".into())
            }
            (Name | DeadLetterKey, FieldValue::String(name)) => {
                unless(name.len() <= 255, "\"longer than 255 bytes\"".into())
            }
            (Age, FieldValue::String(text)) => unless(self.is_age(text)?, "invalid_max_age".into()),
            (Offset, FieldValue::String(text)) => {
                let is_word = ["first", "last", "next"].iter().any(|word| word == text);
                let term = erlang::term(value);
                let complaint = format!("{{invalid_stream_offset_arg,{{longstr,{term}}}}}");
                unless(is_word || self.is_age(text)?, complaint)
            }
            (Offset, FieldValue::Timestamp(_)) => None,
            (Offset, _) => return value.as_i64().map(|_| None).ok_or(Refusal::Crash),
            _ => wrong_type(),
        })
    }

    fn is_age(&self, text: &[u8]) -> Result<bool, Refusal> {
        if self.like.crashes_on_bad_age() && !text.first().is_some_and(u8::is_ascii_digit) {
            return Err(Refusal::Crash);
        }
        Ok(parse_age(text).is_some())
    }
}

fn integer_complaint(value: &FieldValue, least: i64, most: i64) -> Option<String> {
    let Some(integer) = value.as_i64() else {
        return Some(format!("\"expected integer, got {}\"", type_name(value)));
    };
    let complaint = match integer {
        _ if (least..=most).contains(&integer) => return None,
        ..0 => "value_negative",
        0 => "value_zero",
        _ if most == MAX_TTL_MILLIS => "value_too_large",
        _ => "max_value_exceeded",
    };
    Some(format!("{{{complaint},{integer}}}"))
}

fn known(
    always: &'static [Argument],
    since_4_3: &'static [Argument],
    like: Like,
) -> impl Iterator<Item = &'static Argument> {
    always.iter().chain(if like == Like::RabbitMq4_2 { &[] } else { since_4_3 })
}

/// The arguments that a second declaration must repeat, in the order in which RabbitMQ compares
/// them.
pub(crate) fn compared(kind: QueueType, like: Like) -> Vec<&'static str> {
    let own = known(OF_QUEUES, OF_QUEUES_SINCE_4_3, like).filter(|it| it.1.contains(&kind));
    let mut names: Vec<_> = own.map(|(name, ..)| *name).collect();
    if kind == Quorum {
        names.sort_by_key(|&name| match name {
            _ if name.starts_with("x-dead-letter") => 0,
            "x-message-ttl" => 2,
            "x-queue-leader-locator" => 3,
            _ => 1,
        });
    }
    names
}

/// An age such as `7D` or `90s`.
pub(crate) fn parse_age(text: &[u8]) -> Option<Duration> {
    const DAY: u64 = 24 * 3600;
    let (unit, digits) = text.split_last()?;
    let seconds = match unit {
        b'Y' => 365 * DAY,
        b'M' => 30 * DAY,
        b'D' => DAY,
        b'h' => 3600,
        b'm' => 60,
        b's' => 1,
        _ => return None,
    };
    let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
    let count: u64 = digits.parse().ok().filter(|&count| count > 0)?;
    Some(Duration::from_secs(count.saturating_mul(seconds)))
}
