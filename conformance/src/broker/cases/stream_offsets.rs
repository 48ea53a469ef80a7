use std::thread;
use std::time::{Duration, SystemTime};

use leveret_codec::basic::{Consume, Deliver};

use super::prelude::*;

const OFFSET: &str = "x-stream-offset";
const RULES: &[&str] = &[OFFSET];
const SECOND: Duration = Duration::from_secs(1);

pub(super) const CASES: Cases = &[
    extension(RABBITMQ, "first", RULES)
        .says("first starts at the oldest message, and deliveries carry their offsets, from 0")
        .check(|t| starts_at(t, "first", 0)),
    extension(RABBITMQ, "last", RULES)
        .says("last starts at the latest message, if that was confirmed alone")
        .check(|t| starts_at(t, "last", 2)),
    extension(RABBITMQ, "next", RULES)
        .says("next starts after the latest message")
        .check(|t| starts_at(t, "next", 3)),
    extension(RABBITMQ, "default", RULES)
        .says("A consumer that names no offset starts after the latest message")
        .check(|t| {
            let (ch, q) = filled(t, &["old"])?;
            ch.call(prefetch(1))?;
            ch.subscribe(&q)?;
            ch.publish("", &q, "new");
            ch.receives("new").map(drop)
        }),
    extension(RABBITMQ, "number", RULES)
        .says("An integer of any width starts at the message with that offset")
        .check(|t| starts_at(t, 1i64, 1).and_then(|()| starts_at(t, 2i8, 2))),
    extension(RABBITMQ, "past-the-end", RULES)
        .says("An offset past the end skips messages until it is reached")
        .check(|t| starts_at(t, 4, 4)),
    extension(RABBITMQ, "timestamp", RULES)
        .says("A timestamp starts at the first message since then, given clocks within a second")
        .within_seconds(15)
        .check(|t| {
            let (ch, q) = filled(t, &["old"])?;
            thread::sleep(2 * SECOND);
            let between = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            thread::sleep(SECOND);
            ch.append(&q, &["new"])?;
            read(&ch, &q, FieldValue::Timestamp(between))?.receives("new").map(drop)
        }),
    extension(RABBITMQ, "early-timestamp", RULES)
        .says("A timestamp before the oldest message starts at that message")
        .check(|t| starts_at(t, FieldValue::Timestamp(1), 0)),
    extension(RABBITMQ, "late-timestamp", RULES)
        .says("A timestamp in the future starts after the latest message")
        .check(|t| starts_at(t, FieldValue::Timestamp(u32::MAX.into()), 3)),
    extension(RABBITMQ, "age", RULES)
        .says("An age such as 1h leaves out the messages that are older")
        .check(|t| {
            let (ch, q) = filled(t, &["old"])?;
            thread::sleep(SECOND + SECOND / 10);
            read(&ch, &q, "1h")?.receives("old")?;
            let recent = read(&ch, &q, "1s")?;
            recent.publish("", &q, "new");
            recent.receives("new").map(drop)
        }),
    extension(RABBITMQ, "unknown", RULES)
        .says("An offset that is none of these is an error with a code")
        .check(|t| {
            let (ch, q) = filled(t, &[])?;
            ch.call(prefetch(1))?;
            ch.send(from(&q, "middle"));
            ch.reacts_with_any(&[ChannelError(406), ConnectionError(541)])
        }),
];

/// A new stream that holds `bodies`, each in a chunk of its own.
pub(super) fn filled(t: &BrokerTester, bodies: &[&str]) -> Check<(Channel, String)> {
    let (ch, q) = t.queue_of(STREAM, [])?;
    ch.append(&q, bodies)?;
    Ok((ch, q))
}

pub(super) fn from(q: &str, offset: impl Into<FieldValue>) -> Consume {
    Consume { arguments: entry(OFFSET, offset), ..consume(q) }
}

/// Another channel, which consumes the stream from this offset.
pub(super) fn read(ch: &Channel, q: &str, offset: impl Into<FieldValue>) -> Check<Channel> {
    let reader = ch.conn.open()?;
    reader.call(prefetch(10))?;
    reader.call(from(q, offset))?;
    Ok(reader)
}

pub(super) fn offset_of(message: &Message) -> Check<i64> {
    match header(message, OFFSET)? {
        Some(FieldValue::I64(offset)) => Ok(offset),
        other => Err(mismatch(OFFSET, "an int64", other.show())),
    }
}

/// A consumer joins after three of five messages, whose bodies are their offsets.
fn starts_at(t: &BrokerTester, offset: impl Into<FieldValue>, first: i64) -> Check {
    let (ch, q) = filled(t, &["0", "1", "2"])?;
    let reader = read(&ch, &q, offset)?;
    // The reply to a consume may come before the reader has its place.
    reader.call(passive(&q))?;
    ch.append(&q, &["3", "4"])?;
    (first..5).try_for_each(|expected| {
        let (_, message) = reader.expect_message::<Deliver>()?;
        same(
            "the body and offset",
            (text(&message), offset_of(&message)?),
            (expected.show(), expected),
        )
    })
}
