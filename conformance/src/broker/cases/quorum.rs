use leveret_codec::basic::Consume;
use leveret_codec::queue::{DeclareOk, Delete, DeleteOk, PurgeOk};

use super::consume::one_at_a_time;
use super::prelude::*;

pub(super) const RULES: &[&str] = &["x-queue-type=quorum"];

pub(super) const CASES: Cases = &[
    extension(RABBITMQ, "deliver", RULES)
        .says("A quorum queue confirms messages, and delivers them in order within the prefetch")
        .check(|t| {
            let (ch, q) = filled(t, &["a", "b", "c"])?;
            ch.call(prefetch(2))?;
            ch.subscribe(&q)?;
            let first = ch.receives("a")?;
            ch.receives("b")?;
            ch.is_quiet()?;
            ch.send(ack(first.delivery_tag));
            ch.receives("c").map(drop)
        }),
    extension(RABBITMQ, "counts", RULES)
        .says("The counts take in consumers, and leave out unacknowledged messages")
        .check(|t| {
            let (ch, q) = filled(t, &["a", "b", "c"])?;
            ch.call(prefetch(1))?;
            ch.subscribe(&q)?;
            ch.receives("a")?;
            ch.has_ready(&q, 2)?;
            same("consumer-count", ch.ask::<DeclareOk>(passive(&q))?.consumer_count, 1)
        }),
    extension(RABBITMQ, "purge", RULES)
        .says("A purge counts and removes what is ready, and spares what is unacknowledged")
        .check(|t| {
            let (ch, q) = filled(t, &["held", "b", "c"])?;
            let [held] = ch.take_tags(&q)?;
            same("message-count", ch.ask::<PurgeOk>(purge(&q))?.message_count, 2)?;
            ch.send(requeue(held));
            ch.holds(&q, &["held"])
        }),
    extension(RABBITMQ, "delete", RULES).says("Deleting a quorum queue counts its messages").check(
        |t| {
            let (ch, q) = filled(t, &["a", "b"])?;
            ch.has_ready(&q, 2)?;
            same("message-count", ch.ask::<DeleteOk>(delete(&q))?.message_count, 2)?;
            ch.vanishes(passive(&q))
        },
    ),
    extension(RABBITMQ, "delete-if-empty", RULES)
        .says("Deleting a quorum queue with if-empty is connection error 540")
        .check(|t| {
            let (ch, q) = filled(t, &[])?;
            ch.refuses(Delete { if_empty: true, ..delete(&q) }, ConnectionError(540))
        }),
    extension(RABBITMQ, "delete-if-unused", RULES)
        .says("Deleting a quorum queue with if-unused is connection error 540")
        .check(|t| {
            let (ch, q) = filled(t, &[])?;
            ch.refuses(Delete { if_unused: true, ..delete(&q) }, ConnectionError(540))
        }),
    extension(RABBITMQ, "exclusive-consumer", RULES)
        .says("A quorum queue ignores a consumer's exclusive flag")
        .check(|t| {
            let (ch, q) = filled(t, &[])?;
            ch.call(Consume { exclusive: true, ..consume(&q) })?;
            t.channel()?.accepts(consume(&q))
        }),
    extension(RABBITMQ, "consumer-priority", &["x-queue-type=quorum", "consumer_priorities"])
        .says("A consumer of lower priority gets only what a higher one has no room for")
        .check(|t| {
            let (ch, q) = filled(t, &[])?;
            ch.call(prefetch(2))?;
            ch.call(consume_as(&q, "low"))?;
            ch.call(with_priority(&q))?;
            ["high", "high", "low"].into_iter().try_for_each(|tag| goes_to(&ch, &q, tag))
        }),
    extension(RABBITMQ, "single-active", &["x-queue-type=quorum", "x-single-active-consumer"])
        .says("A single active consumer gets every message, and the next takes over when it goes")
        .check(|t| one_at_a_time(t, QUORUM)),
    extension(RABBITMQ, "single-active-priority", &["x-single-active-consumer"])
        .says("A consumer of higher priority takes over from an idle single active consumer")
        .check(|t| {
            let (ch, q) = t.queue_of(QUORUM, [("x-single-active-consumer", true.into())])?;
            ch.call(consume_as(&q, "low"))?;
            ch.call(with_priority(&q))?;
            goes_to(&ch, &q, "high").or_known("low", "RabbitMQ 3 keeps the first consumer active")
        }),
];

/// A new quorum queue that holds `bodies`.
pub(super) fn filled(t: &BrokerTester, bodies: &[&str]) -> Check<(Channel, String)> {
    let (ch, q) = t.queue_of(QUORUM, [])?;
    ch.append(&q, bodies)?;
    Ok((ch, q))
}

fn with_priority(q: &str) -> Consume {
    Consume { arguments: entry("x-priority", 5), ..consume_as(q, "high") }
}

fn goes_to(ch: &Channel, q: &str, consumer: &str) -> Check {
    ch.publish("", q, "a");
    same("the consumer", ch.receives("a")?.consumer_tag, consumer)
}
