//! The rules of `x-queue-type`, most of which quorum queues and streams share.

use leveret_codec::queue::Declare;

use super::prelude::*;

const RULES: &[&str] = &["x-queue-type"];

pub(super) const CASES: Cases = &[
    extension(RABBITMQ, "unknown", RULES)
        .says("An unknown queue type is channel error 406")
        .check(|t| t.channel()?.refuses(declare_typed(&t.name(), "odd", []), ChannelError(406))),
    extension(RABBITMQ, "again", RULES)
        .says("A quorum queue or a stream may be declared again alike")
        .check(|t| {
            for_both(|kind| {
                let (ch, q) = t.queue_of(kind, [])?;
                ch.accepts(declare_typed(&q, kind, []))
            })
        }),
    extension(RABBITMQ, "other", RULES)
        .says("Declaring a quorum queue or a stream again as classic is channel error 406")
        .check(|t| {
            for_both(|kind| {
                let (ch, q) = t.queue_of(kind, [])?;
                ch.refuses(declare_typed(&q, "classic", []), ChannelError(406))
            })
        }),
    extension(RABBITMQ, "left-out", RULES)
        .says("Declaring a quorum queue or a stream again without a type is channel error 406")
        .check(|t| {
            for_both(|kind| {
                let (ch, q) = t.queue_of(kind, [])?;
                ch.refuses(declare(&q), ChannelError(406))
            })
        }),
    extension(RABBITMQ, "transient", RULES)
        .says("A transient quorum queue or stream is channel error 406")
        .check(|t| {
            refuses_both(t, |usual| Declare { durable: false, ..usual })
                .or_known(ConnectionError(541), NO_TRANSIENT_QUEUES)
        }),
    extension(RABBITMQ, "exclusive", RULES)
        .says("An exclusive quorum queue or stream is channel error 406")
        .check(|t| refuses_both(t, |usual| Declare { exclusive: true, ..usual })),
    extension(RABBITMQ, "auto-delete", RULES)
        .says("An auto-delete quorum queue or stream is channel error 406")
        .check(|t| refuses_both(t, |usual| Declare { auto_delete: true, ..usual })),
    extension(RABBITMQ, "server-named", RULES)
        .says("A quorum queue or stream without a name is channel error 406")
        .check(|t| {
            for_both(|kind| {
                let ch = t.channel()?;
                let reaction = ch.attempt(declare_typed("", kind, []))?;
                if reaction == Accepted {
                    // The broker chose the name, so only this channel knows what to remove.
                    ch.call(delete(""))?;
                }
                same("the broker's reaction", reaction, ChannelError(406))
            })
        }),
    extension(RABBITMQ, "classic-arguments", RULES)
        .says("What only other types take is channel error 406 for a classic queue")
        .check(|t| {
            let strategy = ("x-dead-letter-strategy", "at-least-once".into());
            let others = [("x-delivery-limit", 1.into()), ("x-max-age", "1h".into()), strategy];
            refuses_each(t, "classic", others)
        }),
    extension(RABBITMQ, "quorum-arguments", RULES)
        .says("What only other types take is channel error 406 for a quorum queue")
        .check(|t| {
            let mode = ("x-queue-mode", "lazy".into());
            refuses_each(
                t,
                QUORUM,
                [("x-max-priority", 5.into()), ("x-max-age", "1h".into()), mode],
            )
        }),
    extension(RABBITMQ, "stream-arguments", RULES)
        .says("What only other types take is channel error 406 for a stream")
        .check(|t| {
            let exchange = ("x-dead-letter-exchange", "".into());
            refuses_each(
                t,
                STREAM,
                [("x-message-ttl", 1.into()), ("x-max-length", 1.into()), exchange],
            )
        }),
    extension(RABBITMQ, "global-qos", RULES)
        .says(
            "Consuming a quorum queue or a stream under a global prefetch is connection error 540",
        )
        .check(|t| {
            for_both(|kind| {
                let (ch, q) = t.queue_of(kind, [])?;
                ch.call(prefetch(1))?;
                ch.call(basic::Qos { global: true, ..prefetch(1) })?;
                ch.refuses(consume(&q), ConnectionError(540)).or_known(Accepted, NO_GLOBAL_QOS)
            })
        }),
    extension(RABBITMQ, "cancel-notice", &["x-queue-type", "consumer_cancel_notify"])
        .says("Deleting a quorum queue or a stream sends its consumer basic.cancel")
        .check(|t| {
            for_both(|kind| {
                let (ch, q) = t.queue_of(kind, [])?;
                ch.call(prefetch(1))?;
                let tag = ch.subscribe(&q)?;
                ch.is_usable()?;
                t.channel()?.call(delete(&q))?;
                same("the tag", ch.expect::<basic::Cancel>()?.consumer_tag, tag.as_str())
            })
        }),
    extension(RABBITMQ, "classic-version", &["x-queue-version"])
        .says("A classic queue may ask for version 1 of its storage")
        .check(|t| {
            let request = declare_typed(&t.name(), "classic", [("x-queue-version", 1.into())]);
            t.channel()?.accepts(request).or_known_if(
                t.is_rabbitmq_4_3(),
                ChannelError(406),
                "RabbitMQ 4.3 has only version 2",
            )
        }),
];

fn for_both(check: impl Fn(&str) -> Check) -> Check {
    [QUORUM, STREAM].into_iter().try_for_each(check)
}

fn refuses_both(t: &BrokerTester, change: fn(Declare) -> Declare) -> Check {
    for_both(|kind| {
        t.channel()?.refuses(change(declare_typed(&t.name(), kind, [])), ChannelError(406))
    })
}

pub(super) fn refuses_each<const N: usize>(
    t: &BrokerTester,
    kind: &str,
    arguments: [(&str, FieldValue); N],
) -> Check {
    let conn = t.connect()?;
    arguments.into_iter().try_for_each(|argument| {
        conn.open()?.refuses(declare_typed(&t.name(), kind, [argument]), ChannelError(406))
    })
}
