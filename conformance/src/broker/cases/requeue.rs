use leveret_codec::basic::{Nack, Recover, RecoverAsync};

use super::prelude::*;

const SAME_CHANNEL: &str = "RabbitMQ offers a requeued message to any consumer, the last one too";

pub(super) const CASES: Cases = &[
    must("channel-close", &["redelivered/implementation", "basic/10"])
        .says("Closing a channel requeues what it held, marked as redelivered")
        .check(|t| comes_back(t, |ch, _| ch.close())),
    must("channel-error", &["redelivered/implementation"])
        .says("A channel error requeues what the channel held")
        .check(|t| {
            comes_back(t, |ch, _| {
                ch.refuses(passive(&t.name()), ChannelError(404))?;
                ch.reopen()
            })
        }),
    must("connection-close", &["redelivered/implementation"])
        .says("Closing a connection requeues what it held")
        .check(|t| comes_back(t, |ch, _| ch.conn.channel(0).accepts(close_connection()))),
    must("connection-lost", &["redelivered/implementation"])
        .says("Losing a connection requeues what it held")
        .check(|t| {
            comes_back(t, |ch, _| {
                ch.conn.transport().disconnect();
                Ok(())
            })
        }),
    must("reject", &["basic.reject/02"])
        .says("A rejection with requeue makes the message available to others")
        .check(|t| comes_back(t, |ch, tag| tell(ch, requeue(tag)))),
    must("reject-elsewhere", &["basic.reject.requeue/01"])
        .says("A rejected message is not sent to the same channel again")
        .check(|t| stays_away(t, requeue)),
    extension(NACK, "nack", &["basic.nack/02"])
        .says("A nack with requeue makes the message available to others")
        .check(|t| comes_back(t, |ch, tag| tell(ch, nack_requeue(tag)))),
    extension(NACK, "nack-elsewhere", &["basic.nack.requeue/01"])
        .says("A nacked message is not sent to the same channel again")
        .check(|t| stays_away(t, nack_requeue)),
    extension(RABBITMQ, "keeps-place", &["basic.nack"])
        .says("Requeued messages return to their places")
        .check(|t| {
            let (ch, q) = t.queue(&["a", "b", "c"])?;
            let [_, b] = ch.take_tags(&q)?;
            ch.send(Nack { multiple: true, requeue: true, ..nack(b) });
            ch.has_ready(&q, 3)?;
            ch.holds(&q, &["a", "b", "c"])
        }),
    must("recover", &["basic.recover/01"])
        .says("basic.recover requeues what the channel held, marked as redelivered")
        .check(|t| {
            comes_back(t, |ch, _| ch.ask(Recover { requeue: true }).map(|basic::RecoverOk| ()))
        }),
    must("recover-async", &["basic.recover-async/01"])
        .says("basic.recover-async requeues what the channel held, marked as redelivered")
        .check(|t| comes_back(t, |ch, _| tell(ch, RecoverAsync { requeue: true }))),
    must("recover-to-same", &["basic.recover/01"])
        .says("basic.recover without requeue sends the messages to their consumer again")
        .check(|t| {
            let (ch, q) = t.queue(&["a"])?;
            ch.subscribe(&q)?;
            ch.receives("a")?;
            ch.accepts(Recover { requeue: false })
                .or_known(ConnectionError(540), "RabbitMQ recovers only by requeueing")?;
            same("redelivered", ch.receives("a")?.redelivered, true)
        }),
];

/// Takes a message, lets go of it by `release`, and finds it from another connection.
fn comes_back(t: &BrokerTester, release: impl Fn(&Channel, u64) -> Check) -> Check {
    let (ch, q) = t.queue(&["a"])?;
    let [tag] = ch.take_tags(&q)?;
    release(&ch, tag)?;
    let (again, message) = t.channel()?.take(&q)?;
    same("the body", text(&message), "a")?;
    same("redelivered", again.redelivered, true)
}

fn stays_away<M: Into<Method>>(t: &BrokerTester, requeue: fn(u64) -> M) -> Check {
    let (ch, q) = t.queue(&["rejected"])?;
    ch.subscribe(&q)?;
    ch.send(requeue(ch.receives("rejected")?.delivery_tag));
    ch.publish("", &q, "next");
    ch.receives("next").map(drop).or_known("rejected", SAME_CHANNEL)
}

/// Sends a method that has no reply, and requires that it is not refused.
fn tell(ch: &Channel, method: impl Into<Method>) -> Check {
    ch.send(method);
    ch.is_usable()
}
