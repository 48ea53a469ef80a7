//! The arguments and headers that mean something to a broker, mostly with values that fit.

use arbitrary::Arbitrary;
use leveret_codec::{FieldArray, FieldTable, FieldTableBuilder, FieldValue};

use crate::names::Name;

const MOST_ENTRIES: usize = 6;

const OF_CLASSIC_QUEUES: &[&str] = &[
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-message-ttl",
    "x-expires",
    "x-overflow",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-single-active-consumer",
    "x-consumer-timeout",
];
const OF_QUORUM_QUEUES: &[&str] = &[
    "x-max-length",
    "x-max-length-bytes",
    "x-message-ttl",
    "x-expires",
    "x-overflow",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-single-active-consumer",
    "x-consumer-timeout",
    "x-delivery-limit",
    "x-delayed-retry-type",
    "x-delayed-retry-min",
    "x-delayed-retry-max",
];
/// The last is one that a stream refuses.
const OF_STREAMS: &[&str] = &[
    "x-max-length-bytes",
    "x-max-age",
    "x-stream-max-segment-size-bytes",
    "x-stream-filter-size-bytes",
    "x-max-length",
];
pub const OF_EXCHANGES: &[&str] =
    &["alternate-exchange", "x-delayed-type", "hash-header", "hash-property"];
pub const OF_CONSUMERS: &[&str] = &[
    "x-priority",
    "x-consumer-timeout",
    "x-stream-offset",
    "x-stream-filter",
    "x-stream-match-unfiltered",
];
/// Of messages and of bindings.
pub const HEADERS: &[&str] =
    &["x-match", "x-death", "x-delay", "x-stream-filter-value", "CC", "BCC", "colour"];

/// Each picks a key and its value.
#[derive(Arbitrary, Debug)]
pub struct Entries(Vec<(Name, u8)>);

impl Entries {
    pub fn among(&self, keys: &[&'static str]) -> FieldTable {
        self.builder(keys).build().unwrap()
    }

    pub fn of_queue(&self, kind: Name) -> FieldTable {
        let builder = match kind.0 % 4 {
            0 => self.builder(OF_CLASSIC_QUEUES),
            1 => self.builder(OF_STREAMS).entry("x-queue-type", "stream"),
            2 => self.builder(OF_QUORUM_QUEUES).entry("x-queue-type", "quorum"),
            // It keeps its dead letters only with all of these, which chance would seldom bring.
            _ => self
                .builder(OF_QUORUM_QUEUES)
                .entry("x-queue-type", "quorum")
                .entry("x-overflow", "reject-publish")
                .entry("x-dead-letter-strategy", "at-least-once")
                .entry("x-dead-letter-exchange", Name(kind.0 / 4).of_exchange()),
        };
        builder.build().unwrap()
    }

    fn builder(&self, keys: &[&'static str]) -> FieldTableBuilder {
        self.0.iter().take(MOST_ENTRIES).fold(FieldTable::builder(), |table, &(key, number)| {
            let key = key.among(keys);
            table.entry(&key, value(key.to_str().unwrap(), number))
        })
    }
}

fn value(key: &str, number: u8) -> FieldValue {
    let name = Name(number);
    match key {
        // A retry that waits for years would keep its message out of the last count.
        _ if number == u8::MAX && !key.starts_with("x-delayed-retry") => i64::MAX.into(),
        _ if number >= 250 => (-1).into(),
        "x-overflow" => name.among(&["drop-head", "reject-publish", "reject-publish-dlx"]).into(),
        "x-dead-letter-exchange" | "alternate-exchange" => name.of_exchange().into(),
        "x-dead-letter-routing-key" | "x-stream-filter" | "x-stream-filter-value" => {
            name.of_key().into()
        }
        "x-dead-letter-strategy" => name.among(&["at-most-once", "at-least-once"]).into(),
        "x-delivery-limit" => (number % 4).into(),
        "x-delayed-retry-type" => name.among(&["all", "failed", "returned", "disabled"]).into(),
        "x-max-age" => name.among(&["1s", "1m", "1h", "0s", "99999999999999999Y", "soon"]).into(),
        "x-stream-offset" => match number % 3 {
            0 => (number / 8).into(),
            1 => FieldValue::Timestamp(number.into()),
            _ => Name(number / 3).among(&["first", "last", "next", "1s", "1h", "soon"]).into(),
        },
        "x-single-active-consumer" | "x-stream-match-unfiltered" => true.into(),
        "x-delayed-type" => name.of_exchange_type().into(),
        "hash-header" => name.among(HEADERS).into(),
        "hash-property" => name.among(&["message_id", "timestamp", "priority"]).into(),
        "x-match" => name.among(&["all", "any", "all-with-x", "any-with-x"]).into(),
        "x-death" => {
            let death = FieldTable::builder().entry("queue", name.of_queue()).build().unwrap();
            FieldArray::new([death]).unwrap().into()
        }
        "CC" | "BCC" => FieldArray::new([name.of_key()]).unwrap().into(),
        _ => number.into(),
    }
}
