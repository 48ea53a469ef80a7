use std::time::{Duration, Instant};

use super::prelude::*;

const KIND: &str = "x-delayed-message";
const RULES: &[&str] = &[KIND];

pub(super) const CASES: Cases = &[
    extension(RABBITMQ, "waits", RULES)
        .says("A message is routed once its x-delay in milliseconds has passed")
        .check(|t| {
            let (ch, x, q) = delaying(t, "direct", "key")?;
            ch.subscribe(&q)?;
            let started = Instant::now();
            ch.send_message(to(&x, "key"), &delayed("a", 500));
            ch.receives("a")?;
            let waited = started.elapsed();
            // A broker's clock may be coarser than this one.
            satisfies("the wait", waited, waited > Duration::from_millis(450), "half a second")
        }),
    extension(RABBITMQ, "order", RULES)
        .says("Messages are routed as they fall due, and at once without a positive x-delay")
        .check(|t| {
            let (ch, x, q) = delaying(t, "direct", "key")?;
            for (body, delay) in [("late", 2000), ("soon", 1000), ("negative", -5000)] {
                ch.send_message(to(&x, "key"), &delayed(body, delay));
            }
            ch.publish(&x, "key", "plain");
            ch.holds(&q, &["negative", "plain", "soon", "late"])
        }),
    extension(RABBITMQ, "inner-type", RULES)
        .says("The exchange routes like the type in its x-delayed-type")
        .check(|t| {
            [("direct", &["match"][..]), ("fanout", &["other", "match"])].into_iter().try_for_each(
                |(kind, expected)| {
                    let (ch, x, q) = delaying(t, kind, "match")?;
                    ch.send_message(to(&x, "other"), &delayed("other", 20));
                    ch.send_message(to(&x, "match"), &delayed("match", 100));
                    ch.holds(&q, expected)
                },
            )
        }),
    extension(RABBITMQ, "late-binding", RULES)
        .says("A message follows the bindings that stand when it falls due")
        .check(|t| {
            let (ch, x, q) = delaying(t, "direct", "other")?;
            ch.send_message(to(&x, "key"), &delayed("a", 3000));
            ch.call(bind(&q, &x, "key"))?;
            ch.holds(&q, &["a"])
        }),
    extension(RABBITMQ, "mandatory", RULES)
        .says("A delayed message that is mandatory is returned, and is routed all the same")
        .check(|t| {
            let (ch, x, q) = delaying(t, "direct", "key")?;
            ch.send_message(mandatory(&x, "key"), &delayed("a", 50));
            same("the reply code", ch.expect::<basic::Return>()?.reply_code, ReplyCode::NO_ROUTE)?;
            ch.holds(&q, &["a"])
        }),
    extension(RABBITMQ, "no-inner-type", RULES)
        .says("A declare without x-delayed-type is channel error 406")
        .check(|t| {
            let (ch, ..) = delaying(t, "direct", "key")?;
            ch.refuses(declare_exchange(&t.name(), KIND), ChannelError(406))
        }),
];

/// An exchange that routes like this type, and a queue that is bound to it.
fn delaying(t: &BrokerTester, kind: &str, key: &str) -> Check<(Channel, String, String)> {
    let ch = t.channel()?;
    let x = ch.plugin_exchange(KIND, entry("x-delayed-type", kind))?;
    let q = ch.bound_queue(&x, key)?;
    Ok((ch, x, q))
}

fn delayed(body: &str, milliseconds: i32) -> Message {
    with_headers(body, entry("x-delay", milliseconds))
}
