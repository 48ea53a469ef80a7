use super::dead_letters::{last_death, with_dead_letters};
use super::prelude::*;
use super::quorum::filled;

const COUNT: &[&str] = &["x-delivery-count"];
const LIMIT: &[&str] = &["x-delivery-limit"];
/// A message that is delivered this often is taken to have no limit.
const ENDLESS: usize = 25;
const NOT_A_FAILURE: &str = "RabbitMQ 4.3 counts this only in x-acquired-count";

pub(super) const CASES: Cases = &[
    extension(RABBITMQ, "first", COUNT).says("A first delivery has no x-delivery-count").check(
        |t| {
            let (ch, q) = filled(t, &["a"])?;
            ch.subscribe(&q)?;
            let (_, message) = ch.expect_message::<basic::Deliver>()?;
            same("x-delivery-count", header(&message, "x-delivery-count")?, None)
        },
    ),
    extension(RABBITMQ, "reject", COUNT)
        .says("Each rejection with requeue raises x-delivery-count, and marks a redelivery")
        .check(|t| {
            let (ch, q) = filled(t, &["a"])?;
            ch.subscribe(&q)?;
            let mut delivery = ch.receives("a")?;
            (1..=2).try_for_each(|count| {
                ch.send(requeue(delivery.delivery_tag));
                let message;
                (delivery, message) = ch.expect_message()?;
                same("redelivered", delivery.redelivered, true)?;
                has_count(&message, count)
            })
        }),
    extension(RABBITMQ, "nack", COUNT)
        .says("A nack with requeue raises x-delivery-count")
        .check(|t| is_counted_before_4_3(t, |tag| nack_requeue(tag).into())),
    extension(RABBITMQ, "recover", COUNT)
        .says("basic.recover raises x-delivery-count")
        .check(|t| is_counted_before_4_3(t, |_| basic::Recover { requeue: true }.into())),
    extension(RABBITMQ, "channel-close", COUNT)
        .says("Closing a consumer's channel raises x-delivery-count")
        .check(|t| has_count(&released(t, |ch, _| ch.close())?, 1)),
    extension(RABBITMQ, "connection-lost", COUNT)
        .says("Losing a consumer's connection raises x-delivery-count")
        .check(|t| {
            let again = released(t, |ch, _| {
                ch.conn.transport().disconnect();
                Ok(())
            });
            has_count(&again?, 1)
        }),
    extension(RABBITMQ, "limit", LIMIT)
        .says("A limit of 2 allows three deliveries")
        .check(|t| same("the deliveries", deliveries(t, Some(2), requeue)?, 3)),
    extension(RABBITMQ, "limit-zero", LIMIT)
        .says("A limit of 0 allows one delivery")
        .check(|t| same("the deliveries", deliveries(t, Some(0), requeue)?, 1)),
    extension(RABBITMQ, "limit-nack", LIMIT).says("Nacks count towards the limit").check(|t| {
        same("the deliveries", deliveries(t, Some(2), nack_requeue)?, 3).or_known_if(
            t.is_rabbitmq_4_3(),
            ENDLESS,
            NOT_A_FAILURE,
        )
    }),
    extension(RABBITMQ, "default-limit", LIMIT)
        .says("The limit is 20 unless it is set")
        .within_seconds(20)
        .check(|t| {
            same("the deliveries", deliveries(t, None, requeue)?, 21)
                .or_known(ENDLESS, "RabbitMQ 3 has no limit by default")
        }),
    extension(RABBITMQ, "no-limit", LIMIT).says("A limit of -1 is none").within_seconds(20).check(
        |t| {
            same("the deliveries", deliveries(t, Some(-1), requeue)?, ENDLESS)
                .or_known(1, NEGATIVE_LIMIT)
        },
    ),
    extension(RABBITMQ, "dead-lettered", LIMIT)
        .says("A message past its limit is dead-lettered, for the reason delivery_limit")
        .check(|t| {
            let (ch, q, dead_letters) = limited(t, Some(0))?;
            ch.send(requeue(ch.take(&q)?.0.delivery_tag));
            let death = last_death(&ch.take(&dead_letters)?.1)?;
            same("reason", death.get("reason"), Some("delivery_limit".into()))
        }),
    extension(RABBITMQ, "dropped", LIMIT)
        .says("Without a dead-letter exchange, a message past its limit is dropped")
        .check(|t| {
            let (ch, q) = t.queue_of(QUORUM, [("x-delivery-limit", 0.into())])?;
            ch.append(&q, &["dropped", "next"])?;
            ch.call(prefetch(1))?;
            ch.subscribe(&q)?;
            ch.send(requeue(ch.receives("dropped")?.delivery_tag));
            ch.send(ack(ch.receives("next")?.delivery_tag));
            ch.is_quiet()
        }),
];

pub(super) const NEGATIVE_LIMIT: &str = "RabbitMQ 3 takes a delivery limit of -1 for 0";

fn has_count(message: &Message, count: i64) -> Check {
    same("x-delivery-count", header(message, "x-delivery-count")?, Some(count.into()))
}

fn is_counted_before_4_3(t: &BrokerTester, request: fn(u64) -> Method) -> Check {
    let again = released(t, |ch, tag| {
        ch.send(request(tag));
        Ok(())
    })?;
    let is_acquired = header(&again, "x-acquired-count")? == Some(1i64.into());
    has_count(&again, 1).or_known_if(
        t.is_rabbitmq_4_3() && is_acquired,
        None::<FieldValue>,
        NOT_A_FAILURE,
    )
}

/// A message as another connection finds it, after a cancelled consumer let go of it by `release`.
fn released(t: &BrokerTester, release: impl Fn(&Channel, u64) -> Check) -> Check<Message> {
    let (ch, q) = filled(t, &["a"])?;
    let consumer = ch.subscribe(&q)?;
    let delivery = ch.receives("a")?;
    ch.call(cancel(&consumer))?;
    release(&ch, delivery.delivery_tag)?;
    Ok(t.channel()?.take(&q)?.1)
}

/// A quorum queue that holds one message, and the queue that gets its dead letters.
fn limited(t: &BrokerTester, limit: Option<i32>) -> Check<(Channel, String, String)> {
    let kind = ("x-queue-type", QUORUM.into());
    let (ch, q, dead_letters) = match limit {
        Some(limit) => with_dead_letters(t, [kind, ("x-delivery-limit", limit.into())])?,
        None => with_dead_letters(t, [kind])?,
    };
    ch.append(&q, &["a"])?;
    Ok((ch, q, dead_letters))
}

/// How often a message that is always requeued is delivered before it is dead-lettered.
fn deliveries<M: Into<Method>>(
    t: &BrokerTester,
    limit: Option<i32>,
    requeue: fn(u64) -> M,
) -> Check<usize> {
    let (ch, q, dead_letters) = limited(t, limit)?;
    ch.call(consume_as(&dead_letters, "dead"))?;
    ch.subscribe(&q)?;
    for count in 0..ENDLESS {
        let delivery = ch.receives("a")?;
        if delivery.consumer_tag == "dead" {
            return Ok(count);
        }
        ch.send(requeue(delivery.delivery_tag));
    }
    Ok(ENDLESS)
}
