use leveret_codec::basic::Qos;

use super::prelude::*;

const COUNT: &[&str] = &["basic.qos.prefetch-count/01"];

pub(super) const CASES: Cases = &[
    must("limit", COUNT).says("No more than the prefetch count is sent unacknowledged").check(
        |t| {
            let (ch, q) = limited(t, prefetch(1))?;
            ch.subscribe(&q)?;
            ch.receives("a")?;
            ch.is_quiet()?;
            ch.has_ready(&q, 2)
        },
    ),
    must("ack-makes-room", COUNT)
        .says("An acknowledgement makes room for one more delivery")
        .check(|t| makes_room(t, ack)),
    must("reject-makes-room", COUNT)
        .says("A rejection makes room for one more delivery")
        .check(|t| makes_room(t, discard)),
    must("zero", &["basic.qos"]).says("A prefetch count of 0 is no limit").check(|t| {
        let (ch, q) = limited(t, prefetch(1))?;
        ch.call(prefetch(0))?;
        ch.subscribe(&q)?;
        receives_all(&ch)
    }),
    must("no-ack", &["basic.qos"])
        .says("The prefetch count does not hold back a no-ack consumer")
        .check(|t| {
            let (ch, q) = limited(t, prefetch(1))?;
            ch.call(basic::Consume { no_ack: true, ..consume(&q) })?;
            receives_all(&ch)
        }),
    must("get", &["basic.qos"]).says("The prefetch count does not hold back basic.get").check(
        |t| {
            let (ch, q) = limited(t, prefetch(1))?;
            ch.take_tags::<3>(&q).map(drop)
        },
    ),
    must("other-channel", &["basic.qos"])
        .says("One channel's prefetch count does not hold back another")
        .check(|t| {
            let (ch, q) = limited(t, prefetch(1))?;
            let other = ch.conn.open()?;
            other.subscribe(&q)?;
            receives_all(&other)
        }),
    must("size", &["basic.qos.prefetch-size/01"])
        .says("A message larger than the prefetch size is sent, but only one at a time")
        .check(|t| {
            let (ch, q) = t.queue(&["too large", "as well"])?;
            ch.accepts(Qos { prefetch_size: 2, ..prefetch(0) })
                .or_known(ConnectionError(540), "RabbitMQ has no prefetch size")?;
            ch.subscribe(&q)?;
            ch.receives("too large")?;
            ch.is_quiet()
        }),
    extension(PER_CONSUMER_QOS, "per-consumer", &["per_consumer_qos"])
        .says("Without global, each consumer has a prefetch count of its own")
        .check(|t| {
            let (ch, q) = limited(t, prefetch(1))?;
            for body in ["a", "b"] {
                ch.subscribe(&q)?;
                ch.receives(body)?;
            }
            ch.is_quiet()
        }),
    extension(PER_CONSUMER_QOS, "later-consumers", &["per_consumer_qos"])
        .says("Without global, a new count leaves existing consumers as they are")
        .check(|t| {
            let (ch, q) = limited(t, prefetch(1))?;
            ch.subscribe(&q)?;
            ch.receives("a")?;
            ch.call(prefetch(3))?;
            ch.is_quiet()
        }),
    extension(PER_CONSUMER_QOS, "global", &["per_consumer_qos"])
        .says("With global, a channel's consumers share one prefetch count")
        .check(|t| {
            let (ch, q) = limited(t, Qos { global: true, ..prefetch(1) })?;
            ch.subscribe(&q)?;
            ch.receives("a")?;
            ch.subscribe(&q)?;
            same(
                "the messages held back",
                ch.ask::<queue::DeclareOk>(passive(&q))?.message_count,
                2,
            )
            .or_known(1, NO_GLOBAL_QOS)
        }),
];

/// A channel with this limit, and a queue that holds `a`, `b` and `c`.
fn limited(t: &BrokerTester, qos: Qos) -> Check<(Channel, String)> {
    let (ch, q) = t.queue(&["a", "b", "c"])?;
    ch.call(qos)?;
    Ok((ch, q))
}

fn receives_all(ch: &Channel) -> Check {
    ["a", "b", "c"].into_iter().try_for_each(|body| ch.receives(body).map(drop))
}

fn makes_room<M: Into<Method>>(t: &BrokerTester, settle: fn(u64) -> M) -> Check {
    let (ch, q) = limited(t, prefetch(1))?;
    ch.subscribe(&q)?;
    ch.send(settle(ch.receives("a")?.delivery_tag));
    ch.receives("b")?;
    ch.is_quiet()
}
