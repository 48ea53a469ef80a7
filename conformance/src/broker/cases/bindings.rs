use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("default", &["queue.declare/default-binding", "exchange/default-exchange"])
        .says("The default exchange routes to the queue that the key names, and no other")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.publish("", &ch.queue()?, "other");
            ch.publish("", &q, "mine");
            ch.holds(&q, &["mine"])
        }),
    must("repeated", &["queue.bind/duplicates"])
        .says("Repeating a binding is allowed, and makes no second one")
        .check(|t| {
            let (ch, q, x) = bound(t)?;
            ch.call(bind(&q, &x, "key"))?;
            ch.publish(&x, "key", "once");
            ch.holds(&q, &["once"])?;
            ch.call(unbind(&q, &x, "key"))?;
            is_unbound(&ch, &q, &x)
        }),
    must("one-copy", &["queue.bind/unique"])
        .says("A queue gets one copy, however many of its bindings match")
        .check(|t| {
            let ch = t.channel()?;
            let x = ch.exchange("fanout")?;
            let q = ch.bound_queue(&x, "one")?;
            ch.call(bind(&q, &x, "two"))?;
            ch.publish(&x, "", "a");
            ch.publish(&x, "", "b");
            ch.holds(&q, &["a", "b"])
        }),
    must("durable-to-transient", &["queue.bind/transient-exchange"])
        .says("A durable queue may be bound to a transient exchange")
        .check(|t| bound(t).map(drop)),
    should("four", &["queue.bind/binding-count"])
        .says("A queue may have at least four bindings")
        .check(|t| {
            let (ch, q, x) = bound(t)?;
            let keys = ["a", "b", "c", "d"];
            keys.iter().try_for_each(|key| ch.accepts(bind(&q, &x, key)))?;
            keys.iter().for_each(|key| ch.publish(&x, key, key));
            ch.holds(&q, &keys)
        }),
    must("no-wait", &["queue.bind"])
        .says("Binding with no-wait takes effect, and gets no reply")
        .check(|t| {
            let (ch, q, x) = bound(t)?;
            ch.send(queue::Bind { no_wait: true, ..bind(&q, &x, "quiet") });
            ch.publish(&x, "quiet", "a");
            ch.holds(&q, &["a"])
        }),
    must("last-declared", &["queue.bind.queue/queue-known"])
        .says("With no queue and no key, both are the name of the last declared queue")
        .check(|t| {
            let (ch, q, x) = bound(t)?;
            ch.call(bind("", &x, ""))?;
            ch.publish(&x, &q, "a");
            ch.holds(&q, &["a"])
        }),
    must("unnamed-queue", &["queue.bind.queue/queue-known"])
        .says("Binding with no queue name, before any declare, is channel error 404")
        .check(|t| {
            let ch = t.channel()?;
            ch.refuses(bind("", &ch.exchange("direct")?, "key"), ChannelError(404))
        }),
    must("missing-queue", &["queue.bind.queue/must-exist"])
        .says("Binding a missing queue is channel error 404")
        .check(|t| {
            let ch = t.channel()?;
            ch.refuses(bind(&t.name(), &ch.exchange("direct")?, "key"), ChannelError(404))
        }),
    must("missing-exchange", &["queue.bind.exchange/exchange-existence"])
        .says("Binding to a missing exchange is channel error 404")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.refuses(bind(&q, &t.name(), "key"), ChannelError(404))
        }),
    must("to-default", &["queue.bind.exchange/default-exchange"])
        .says("A queue may be bound to the default exchange")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.accepts(bind(&q, "", &t.name())).or_known(ChannelError(403), NO_DEFAULT_BINDINGS)
        }),
    must("unbind", &["queue.unbind"])
        .says("Unbinding removes that binding, and leaves the others")
        .check(|t| {
            let (ch, q, x) = bound(t)?;
            ch.call(bind(&q, &x, "other"))?;
            ch.call(unbind(&q, &x, "key"))?;
            ch.publish(&x, "key", "unbound");
            ch.publish(&x, "other", "bound");
            ch.holds(&q, &["bound"])
        }),
    must("unbind-missing-binding", &["queue.unbind/01"])
        .says("Removing a binding that does not exist is an error")
        .check(|t| {
            let (ch, q, x) = bound(t)?;
            ch.send(unbind(&q, &x, "never bound"));
            ch.reacts_with_any(&[ConnectionError(404), ChannelError(404)])
                .or_known(Accepted, IDEMPOTENT)
        }),
    must("unbind-unnamed-queue", &["queue.unbind.queue/queue-known"])
        .says("Unbinding with no queue name, before any declare, is channel error 404")
        .check(|t| {
            let ch = t.channel()?;
            ch.refuses(unbind("", &ch.exchange("direct")?, "key"), ChannelError(404))
        }),
    must("unbind-missing-queue", &["queue.unbind.queue/must-exist"])
        .says("Unbinding a missing queue is channel error 404")
        .check(|t| {
            let (ch, _, x) = bound(t)?;
            ch.refuses(unbind(&t.name(), &x, "key"), ChannelError(404))
                .or_known(Accepted, IDEMPOTENT)
        }),
    must("unbind-missing-exchange", &["queue.unbind.exchange/must-exist"])
        .says("Unbinding from a missing exchange is channel error 404")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.refuses(unbind(&q, &t.name(), "key"), ChannelError(404))
                .or_known(Accepted, IDEMPOTENT)
        }),
    must("unbind-from-default", &["queue.unbind.exchange/default-exchange"])
        .says("A queue may be unbound from the default exchange")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.accepts(unbind(&q, "", &q)).or_known(ChannelError(403), NO_DEFAULT_BINDINGS)
        }),
];

/// A durable queue, and a transient direct exchange that it is bound to by `key`.
fn bound(t: &BrokerTester) -> Check<(Channel, String, String)> {
    let ch = t.channel()?;
    let x = ch.exchange("direct")?;
    let q = ch.bound_queue(&x, "key")?;
    Ok((ch, q, x))
}

pub(super) fn is_unbound(ch: &Channel, q: &str, x: &str) -> Check {
    ch.publish(x, "key", "unbound");
    ch.publish("", q, "end");
    ch.holds(q, &["end"])
}
