//! The entries of a table: headers, and the arguments of queues, exchanges and bindings.

use leveret_codec::FieldValue;

use super::numbers::{count, duration_or_zero, size};

/// `KEY=VALUE`, `KEY: VALUE` or `KEY::TYPE=VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) key: String,
    pub(crate) value: FieldValue,
    /// Whether it reads as a number or a boolean, and nothing has said whether it is one.
    pub(crate) is_ambiguous: bool,
}

#[derive(Clone, Copy, Debug)]
enum Type {
    String,
    Int,
    Float,
    Bool,
    Timestamp,
    /// One of a few words, which the broker knows in lower case.
    Choice,
    Millis,
    Bytes,
}

const TYPES: &[(Type, &[&str])] = &[
    (Type::String, &["string"]),
    (Type::Int, &["int"]),
    (Type::Float, &["float"]),
    (Type::Bool, &["bool"]),
    (Type::Timestamp, &["timestamp"]),
];

const KNOWN_ARGUMENTS: &[(Type, &[&str])] = &[
    (
        Type::String,
        &[
            "alternate-exchange",
            "hash-header",
            "x-dead-letter-exchange",
            "x-dead-letter-routing-key",
            "x-max-age",
        ],
    ),
    (
        Type::Choice,
        &[
            "x-dead-letter-strategy",
            "x-match",
            "x-overflow",
            "x-queue-leader-locator",
            "x-queue-mode",
            "x-queue-type",
        ],
    ),
    (
        Type::Int,
        &[
            "x-delivery-limit",
            "x-initial-cluster-size",
            "x-max-in-memory-length",
            "x-max-length",
            "x-max-priority",
            "x-queue-version",
            "x-quorum-initial-group-size",
        ],
    ),
    (
        Type::Millis,
        &[
            "x-consumer-timeout",
            "x-delayed-retry-max",
            "x-delayed-retry-min",
            "x-expires",
            "x-message-ttl",
        ],
    ),
    (
        Type::Bytes,
        &["x-max-in-memory-bytes", "x-max-length-bytes", "x-stream-max-segment-size-bytes"],
    ),
    (Type::Bool, &["x-single-active-consumer"]),
];

/// Its value is text, unless it is given a type.
pub(crate) fn header(text: &str) -> Result<Field, String> {
    let (key, value) = key_and_value(text)?;
    with_given_type(key, value).unwrap_or_else(|| Ok(untyped(key, value, value.into())))
}

/// Its value has the type that it is given, or that its key is known for, or that it looks like.
pub(crate) fn argument(text: &str) -> Result<Field, String> {
    let (key, value) = key_and_value(text)?;
    let known = || Some(typed(key.trim(), look_up(KNOWN_ARGUMENTS, key.trim())?, value));
    let inferred = || Ok(untyped(key, value, FieldValue::infer(value)));
    with_given_type(key, value).or_else(known).unwrap_or_else(inferred)
}

/// Splits `KEY=VALUE`. Text without an `=` may be `KEY: VALUE`, as amqp-tools and curl have it.
pub(crate) fn key_and_value(text: &str) -> Result<(&str, &str), &'static str> {
    let pair = text.split_once('=').or_else(|| {
        let unspaced = || text.split_once(':').filter(|_| !text.contains("::"));
        let pair = text.split_once(": ").or_else(unspaced);
        pair.map(|(key, value)| (key.trim(), value.trim_start()))
    });
    pair.filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE or 'KEY: VALUE'")
}

fn with_given_type(key: &str, value: &str) -> Option<Result<Field, String>> {
    let (key, name) = key.rsplit_once("::").filter(|(key, _)| !key.is_empty())?;
    Some(typed(key, look_up(TYPES, name)?, value))
}

fn look_up(table: &[(Type, &[&str])], name: &str) -> Option<Type> {
    table.iter().find(|(_, names)| names.contains(&name)).map(|&(kind, _)| kind)
}

fn untyped(key: &str, text: &str, value: FieldValue) -> Field {
    Field { key: key.to_owned(), value, is_ambiguous: FieldValue::infer(text).as_str().is_none() }
}

fn typed(key: &str, kind: Type, text: &str) -> Result<Field, String> {
    let word = text.trim().to_ascii_lowercase();
    let value = match kind {
        Type::String => text.into(),
        Type::Choice => word.as_str().into(),
        Type::Bool => FieldValue::Bool(word.parse().map_err(|_| "expected true or false")?),
        Type::Float => {
            let number = word.parse().ok().filter(|number: &f64| number.is_finite());
            FieldValue::F64(number.ok_or("expected a number, such as 2.5")?)
        }
        Type::Timestamp => FieldValue::Timestamp(count(0..=u64::MAX)(text)?),
        Type::Int | Type::Millis | Type::Bytes if let Ok(number) = word.parse() => {
            FieldValue::I64(number)
        }
        Type::Int => FieldValue::I64(count(0..=i64::MAX)(text)?),
        Type::Bytes => FieldValue::I64(size(0..=i64::MAX)(text)?),
        Type::Millis => FieldValue::I64(millis(text)?),
    };
    Ok(Field { key: key.to_owned(), value, is_ambiguous: false })
}

/// Without a unit it is in milliseconds, as the broker has it.
fn millis(text: &str) -> Result<i64, String> {
    if !text.trim_end().ends_with(char::is_alphabetic) {
        return count(0..=i64::MAX)(text);
    }
    duration_or_zero(text)?.as_millis().try_into().map_err(|_| "that is too long".to_owned())
}

#[cfg(test)]
mod tests {
    use FieldValue::{Bool, F64, I64, Timestamp};

    use super::*;

    #[track_caller]
    fn assert_parses(parse: fn(&str) -> Result<Field, String>, cases: &[(&str, &str, FieldValue)]) {
        for (text, key, value) in cases {
            let field = parse(text).unwrap();
            assert_eq!((field.key.as_str(), &field.value), (*key, value), "{text}");
        }
    }

    #[test]
    fn a_header_is_text_unless_it_has_a_type() {
        assert_parses(
            header,
            &[
                ("k=2", "k", "2".into()),
                ("k=", "k", "".into()),
                ("k=a: b=c", "k", "a: b=c".into()),
                ("dc:int=2", "dc:int", "2".into()),
                ("Shop::Order=2", "Shop::Order", "2".into()),
                ("x-message-ttl=5m", "x-message-ttl", "5m".into()),
                ("k: v", "k", "v".into()),
                ("k:v", "k", "v".into()),
                ("Re: sub=ject", "Re: sub", "ject".into()),
                ("Shop::Int=2", "Shop::Int", "2".into()),
                ("body::text=2", "body::text", "2".into()),
                ("k:: int=2", "k:: int", "2".into()),
                ("k::int=-2", "k", I64(-2)),
                ("k::int: 10k", "k", I64(10_000)),
                ("k::float=2.5", "k", F64(2.5)),
                ("k::bool=True", "k", Bool(true)),
                ("k::timestamp=1700000000", "k", Timestamp(1_700_000_000)),
                ("k::int::string=2", "k::int", "2".into()),
            ],
        );
        for text in ["", "k", "=v", ": v", "k::int", "k::int=two", "k::bool=1", "k::float=nan"] {
            assert!(header(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_known_argument_has_its_own_type() {
        assert_parses(
            argument,
            &[
                ("version=2", "version", I64(2)),
                ("version=10k", "version", "10k".into()),
                ("version::string=2", "version", "2".into()),
                ("x-dead-letter-routing-key=404", "x-dead-letter-routing-key", "404".into()),
                ("x-dead-letter-exchange=true", "x-dead-letter-exchange", "true".into()),
                ("x-message-ttl=60000", "x-message-ttl", I64(60_000)),
                ("x-message-ttl=60_000", "x-message-ttl", I64(60_000)),
                ("x-message-ttl=1m", "x-message-ttl", I64(60_000)),
                ("x-max-length = 1M", "x-max-length", I64(1_000_000)),
                ("x-max-length-bytes=1KiB", "x-max-length-bytes", I64(1024)),
                ("x-delivery-limit=-1", "x-delivery-limit", I64(-1)),
                ("x-queue-type=Quorum", "x-queue-type", "quorum".into()),
                ("x-max-length::string=5", "x-max-length", "5".into()),
            ],
        );
        for text in ["x-message-ttl=1.5", "x-max-length=many", "x-single-active-consumer=maybe"] {
            assert!(argument(text).is_err(), "{text}");
        }
    }
}
