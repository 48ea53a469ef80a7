use std::thread;
use std::time::Duration;

use leveret_codec::basic::{Consume, Deliver};

use super::prelude::*;
use super::queue_types::refuses_each;
use super::stream_offsets::{filled, from, offset_of, read};
use crate::broker::channel::Reaction;
use crate::wire::every_property;

const RULES: &[&str] = &["x-queue-type=stream"];
/// As large as a segment of the streams that test retention, so that each message ends one.
const SEGMENT_BYTES: usize = 1000;
/// RabbitMQ 3.10 restarts all its streams if one is deleted while retention is at work on it.
const RETENTION_PAUSE: Duration = Duration::from_secs(2);

pub(super) const CASES: Cases = &[
    extension(RABBITMQ, "kept", RULES)
        .says("Acknowledged messages stay, and every consumer gets them all")
        .check(|t| {
            let (ch, q) = filled(t, &["a", "b"])?;
            (0..2).try_for_each(|_| {
                let reader = read(&ch, &q, "first")?;
                for body in ["a", "b"] {
                    reader.send(ack(reader.receives(body)?.delivery_tag));
                }
                reader.close()
            })
        }),
    extension(RABBITMQ, "credit", RULES)
        .says("The prefetch count holds a stream back, and each ack gives credit for one more")
        .check(|t| gives_credit(t, ack)),
    extension(RABBITMQ, "nack", RULES)
        .says("A nack gives credit like an ack, and requeues nothing")
        .check(|t| gives_credit(t, nack_requeue)),
    extension(RABBITMQ, "no-prefetch", RULES)
        .says("Consuming a stream without a prefetch count is channel error 406")
        .check(|t| refuses(t, consume, ChannelError(406))),
    extension(RABBITMQ, "no-ack", RULES)
        .says("Consuming a stream with no-ack is connection error 540")
        .check(|t| {
            let (ch, q) = filled(t, &[])?;
            ch.call(prefetch(1))?;
            ch.refuses(Consume { no_ack: true, ..consume(&q) }, ConnectionError(540))
        }),
    extension(RABBITMQ, "get", RULES)
        .says("basic.get from a stream is connection error 540")
        .check(|t| refuses(t, get, ConnectionError(540))),
    extension(RABBITMQ, "purge", RULES)
        .says("Purging a stream is connection error 540")
        .check(|t| refuses(t, purge, ConnectionError(540))),
    extension(RABBITMQ, "properties", RULES)
        .says("A stream keeps a message's address, and every property but cluster-id")
        .check(|t| {
            let sent = message("a", every_property(&t.target.user));
            let (delivery, arrived, q) = round_trip(t, &sent)?;
            same("the address", (delivery.exchange, delivery.routing_key), (short(""), short(&q)))?;
            same("cluster-id", arrived.properties().cluster_id(), None)?;
            // The headers have gained the offset, and have cases of their own.
            let mended = arrived.properties().to_builder().headers(entry("key", "value"));
            same("the properties", &mended.cluster_id("cluster").build()?, sent.properties())
        }),
    extension(RABBITMQ, "simple-headers", RULES)
        .says("Headers that are strings, booleans, numbers or timestamps keep their type and value")
        .check(|t| {
            let values: [FieldValue; _] = [
                "a".into(),
                true.into(),
                7.into(),
                7i64.into(),
                1.5.into(),
                FieldValue::Timestamp(9),
            ];
            same("the headers", headers_after(t, values.clone())?, values.map(Some))
        }),
    extension(RABBITMQ, "nested-headers", RULES)
        .says("Headers that are tables or arrays are lost")
        .check(|t| {
            let values = [entry("key", 1).into(), FieldArray::new([1])?.into()];
            same("the headers", headers_after(t, values)?, [None, None])
        }),
    extension(RABBITMQ, "byte-headers", RULES)
        .says("A header that is a byte array comes back as a string")
        .check(|t| {
            let bytes = FieldValue::Bytes("a".into());
            same("the headers", headers_after(t, [bytes.clone()])?, [Some("a".into())])
                .or_known([bytes], "RabbitMQ 3 keeps the type")
        }),
    extension(RABBITMQ, "max-bytes", &["x-max-length-bytes", "x-stream-max-segment-size-bytes"])
        .says("A stream over its byte limit drops its oldest segments, and keeps its offsets")
        .check(|t| drops_old_segments(t, ("x-max-length-bytes", 2500.into()), Duration::ZERO)),
    extension(RABBITMQ, "max-age", &["x-max-age", "x-stream-max-segment-size-bytes"])
        .says("A stream that starts a segment drops those older than its age limit")
        .check(|t| drops_old_segments(t, ("x-max-age", "1s".into()), Duration::from_millis(1100))),
    extension(RABBITMQ, "bad-max-age", &["x-max-age"])
        .says("An age limit with an unknown unit is channel error 406")
        .check(|t| refuses_each(t, STREAM, [("x-max-age", "1w".into())])),
];

fn refuses<M: Into<Method>>(t: &BrokerTester, request: fn(&str) -> M, expected: Reaction) -> Check {
    let (ch, q) = filled(t, &[])?;
    ch.refuses(request(&q), expected)
}

fn gives_credit<M: Into<Method>>(t: &BrokerTester, settle: fn(u64) -> M) -> Check {
    let (ch, q) = filled(t, &["a", "b", "c"])?;
    ch.call(prefetch(1))?;
    ch.call(from(&q, "first"))?;
    let first = ch.receives("a")?;
    ch.is_quiet()?;
    ch.send(settle(first.delivery_tag));
    ch.accepts(passive(&q))
        .or_known(ConnectionError(540), "RabbitMQ 3's streams take only acks")?;
    ch.receives("b")?;
    ch.is_quiet()
}

/// A message as it comes out of a new stream, and that stream's name.
fn round_trip(t: &BrokerTester, message: &Message) -> Check<(Deliver, Message, String)> {
    let (ch, q) = filled(t, &[])?;
    ch.send_message(to("", &q), message);
    let (delivery, arrived) = read(&ch, &q, "first")?.expect_message()?;
    Ok((delivery, arrived, q))
}

/// What becomes of headers with these values.
fn headers_after<const N: usize>(
    t: &BrokerTester,
    values: [FieldValue; N],
) -> Check<Vec<Option<FieldValue>>> {
    let keys = &["a", "b", "c", "d", "e", "f"][..N];
    let sent = with_headers("a", table(keys.iter().copied().zip(values)));
    let (_, arrived, _) = round_trip(t, &sent)?;
    keys.iter().map(|key| header(&arrived, key)).collect()
}

fn drops_old_segments(t: &BrokerTester, limit: (&str, FieldValue), pause: Duration) -> Check {
    let segments = ("x-stream-max-segment-size-bytes", (SEGMENT_BYTES as i32).into());
    let (ch, q) = t.queue_of(STREAM, [limit, segments])?;
    let bodies = Vec::from_iter((0..4).map(|index| format!("{index:SEGMENT_BYTES$}")));
    // The last does not fill its segment, so something is left however late retention runs.
    let bodies = Vec::from_iter(bodies.iter().map(String::as_str).chain(["last"]));
    ch.append(&q, &bodies[..3])?;
    thread::sleep(pause);
    ch.append(&q, &bodies[3..])?;
    thread::sleep(RETENTION_PAUSE);
    let oldest = ch.poll(|| {
        let reader = read(&ch, &q, "first")?;
        let (_, oldest) = reader.expect_message::<Deliver>()?;
        reader.close()?;
        let is_final = text(&oldest) != bodies[0];
        Ok((oldest, is_final))
    })?;
    let index = bodies.iter().position(|&body| body == text(&oldest)).unwrap_or(0);
    satisfies("the messages dropped", index, index > 0, "some")?;
    // RabbitMQ spends offsets on records of its own when it starts a segment.
    let offset = offset_of(&oldest)?;
    satisfies("the oldest offset", offset, offset >= index as i64, format!("{index} or more"))
}
