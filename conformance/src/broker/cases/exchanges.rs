use leveret_codec::exchange::{Declare, Delete};

use super::bindings::is_unbound;
use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("amq-direct", &["exchange/required-instances"])
        .says("amq.direct exists, and routes by key")
        .check(|t| {
            let (ch, key) = (t.channel()?, t.name());
            let q = ch.bound_queue("amq.direct", &key)?;
            ch.publish("amq.direct", &key, "a");
            ch.holds(&q, &["a"])
        }),
    must("amq-fanout", &["exchange/required-instances", "exchange.declare.exchange/reserved"])
        .says("amq.fanout exists, and is a durable fanout exchange")
        .check(|t| is_predeclared(t, "amq.fanout", "fanout")),
    should("amq-topic", &["exchange/required-instances"])
        .says("amq.topic exists, and is a durable topic exchange")
        .check(|t| is_predeclared(t, "amq.topic", "topic")),
    should("amq-headers", &["exchange/required-instances"])
        .says("amq.headers exists, and is a durable headers exchange")
        .check(|t| is_predeclared(t, "amq.headers", "headers")),
    extension(RABBITMQ, "amq-match", &["amq.match"])
        .says("amq.match exists, and is a durable headers exchange")
        .check(|t| is_predeclared(t, "amq.match", "headers")),
    must("default-is-hidden", &["exchange/default-access"])
        .says("Declaring the default exchange, even passively, is a channel error")
        .check(|t| {
            let reaction = t.channel()?.attempt(passive_exchange(""))?;
            satisfies(
                "the broker's reaction",
                reaction,
                matches!(reaction, ChannelError(_)),
                "a channel error",
            )
        }),
    must("durable-or-not", &["exchange.declare.durable/support"])
        .says("Exchanges may be durable or transient, and may be declared again alike")
        .check(|t| {
            let ch = t.channel()?;
            [true, false].into_iter().try_for_each(|durable| {
                let declare = Declare { durable, ..declare_exchange(&t.name(), "direct") };
                ch.accepts(declare.clone())?;
                ch.accepts(declare)
            })
        }),
    should("sixteen", &["exchange.declare/minimum"])
        .says("A virtual host holds at least 16 exchanges")
        .check(|t| {
            let ch = t.channel()?;
            (0..16).try_for_each(|_| ch.exchange("direct").map(drop))
        }),
    must("passive", &["exchange.declare"])
        .says("A passive declare of an exchange looks at nothing but its name")
        .check(|t| {
            let ch = t.channel()?;
            ch.accepts(Declare { durable: true, ..passive_exchange(&ch.exchange("fanout")?) })
        }),
    must("passive-missing", &["exchange.declare.passive/not-found"])
        .says("A passive declare of a missing exchange is channel error 404")
        .check(|t| t.channel()?.refuses(passive_exchange(&t.name()), ChannelError(404))),
    must("no-wait", &["exchange.declare"])
        .says("Declaring and deleting an exchange with no-wait take effect, and get no reply")
        .check(|t| {
            let (ch, x) = (t.channel()?, t.name());
            ch.send(Declare { no_wait: true, ..declare_exchange(&x, "direct") });
            ch.bound_queue(&x, "key")?;
            ch.send(Delete { no_wait: true, ..delete_exchange(&x) });
            ch.refuses(passive_exchange(&x), ChannelError(404))
        }),
    must("reserved-name", &["exchange.declare.exchange/reserved"])
        .says("A new exchange whose name starts with amq. is channel error 403")
        .check(|t| {
            let name = format!("amq.{}", t.name());
            t.channel()?.refuses(declare_exchange(&name, "direct"), ChannelError(403))
        }),
    must("bad-name", &["exchange.declare.exchange/syntax"])
        .says("An exchange name with a space and a star is channel error 406")
        .check(|t| {
            t.channel()?
                .refuses(declare_exchange(&(t.name() + " *"), "direct"), ChannelError(406))
                .or_known(Accepted, ANY_NAME)
        }),
    must("unknown-type", &["exchange.declare.type/support"])
        .says("An unknown exchange type is connection error 503")
        .check(|t| {
            t.channel()?
                .refuses(declare_exchange(&t.name(), "no-such-type"), ConnectionError(503))
                .or_known(ChannelError(406), "RabbitMQ 4 closes only the channel")
        }),
    must("other-type", &["exchange.declare.type/typed"])
        .says("Declaring an exchange again with another type is connection error 530")
        .check(|t| {
            let ch = t.channel()?;
            ch.refuses(declare_exchange(&ch.exchange("direct")?, "fanout"), ConnectionError(530))
                .or_known(ChannelError(406), "RabbitMQ treats it like any other difference")
        }),
    must("other-durability", &["exchange.declare.passive/equivalent"])
        .says("Declaring an exchange again with another durability is channel error 406")
        .check(|t| {
            let ch = t.channel()?;
            let again = declare_exchange(&ch.exchange("direct")?, "direct");
            ch.refuses(Declare { durable: true, ..again }, ChannelError(406))
        }),
    must("other-auto-delete", &["exchange.declare.auto-delete/amq_exchange_25"])
        .says("auto-delete is ignored when the exchange exists")
        .check(|t| {
            let ch = t.channel()?;
            let again = declare_exchange(&ch.exchange("direct")?, "direct");
            ch.accepts(Declare { auto_delete: true, ..again })
                .or_known(ChannelError(406), "RabbitMQ compares auto-delete too")
        }),
    should("auto-delete", &["exchange.declare.auto-delete/amq_exchange_02"])
        .says("An auto-delete exchange waits for its first binding, and goes with its last")
        .check(|t| {
            let (ch, x) = (t.channel()?, t.name());
            ch.call(Declare { auto_delete: true, ..declare_exchange(&x, "direct") })?;
            ch.is_quiet()?;
            let q = ch.bound_queue(&x, "key")?;
            ch.call(unbind(&q, &x, "key"))?;
            ch.vanishes(passive_exchange(&x))
        }),
    must("delete", &["exchange.delete"])
        .says("Deleting an exchange removes its bindings too")
        .check(|t| {
            let ch = t.channel()?;
            let x = ch.exchange("fanout")?;
            let q = ch.bound_queue(&x, "")?;
            ch.call(delete_exchange(&x))?;
            ch.call(declare_exchange(&x, "fanout"))?;
            is_unbound(&ch, &q, &x)
        }),
    must("delete-missing", &["exchange.delete.exchange/exists"])
        .says("Deleting a missing exchange is channel error 404")
        .check(|t| {
            t.channel()?
                .refuses(delete_exchange(&t.name()), ChannelError(404))
                .or_known(Accepted, IDEMPOTENT)
        }),
    must("delete-in-use", &["exchange.delete.if-unused/in-use"])
        .says("if-unused keeps an exchange that has a binding, with channel error 406")
        .check(|t| {
            let ch = t.channel()?;
            let x = ch.exchange("direct")?;
            ch.bound_queue(&x, "key")?;
            ch.refuses(Delete { if_unused: true, ..delete_exchange(&x) }, ChannelError(406))?;
            ch.conn.open()?.accepts(passive_exchange(&x))
        }),
    must("delete-unused", &["exchange.delete.if-unused/in-use"])
        .says("if-unused deletes an exchange that has no binding")
        .check(|t| {
            let ch = t.channel()?;
            let x = ch.exchange("direct")?;
            ch.call(Delete { if_unused: true, ..delete_exchange(&x) })?;
            ch.vanishes(passive_exchange(&x))
        }),
];

/// Changes nothing: the exchange is declared only once it is known to exist, and nothing is
/// published to it, where other people's queues may be bound.
fn is_predeclared(t: &BrokerTester, name: &str, kind: &str) -> Check {
    let ch = t.channel()?;
    ch.accepts(passive_exchange(name))?;
    ch.accepts(Declare { durable: true, ..declare_exchange(name, kind) })
}
