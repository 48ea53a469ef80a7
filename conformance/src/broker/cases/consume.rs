use leveret_codec::basic::{Cancel, CancelOk, Consume, ConsumeOk, Deliver};

use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("deliver", &["basic.deliver", "delivery-tag/non-zero"])
        .says("A delivery has its consumer's tag, its address, and a delivery tag that is not 0")
        .check(|t| {
            let ch = t.channel()?;
            let x = ch.exchange("fanout")?;
            let reply: ConsumeOk = ch.ask(consume_as(&ch.bound_queue(&x, "")?, "mine"))?;
            same("the consumer tag", reply.consumer_tag, "mine")?;
            ch.publish(&x, "key", "a");
            let actual = ch.receives("a")?;
            let expected = Deliver {
                consumer_tag: short("mine"),
                delivery_tag: actual.delivery_tag.max(1),
                redelivered: false,
                exchange: short(&x),
                routing_key: short("key"),
            };
            same("the delivery", actual, expected)
        }),
    must("reply-first", &["basic.consume-ok"])
        .says("consume-ok comes before the first delivery, and the backlog follows in order")
        .check(|t| {
            let (ch, q) = t.queue(&["a", "b", "c"])?;
            ch.send(consume(&q));
            ch.expect::<ConsumeOk>()?;
            ["a", "b", "c"].into_iter().try_for_each(|body| ch.receives(body).map(drop))
        }),
    must("distinct-delivery-tags", &["delivery-tag"])
        .says("Deliveries and gets on one channel never share a tag")
        .check(|t| {
            let (ch, q) = t.queue(&["a", "b", "c"])?;
            let [got] = ch.take_tags(&q)?;
            ch.subscribe(&q)?;
            let tags = [got, ch.receives("b")?.delivery_tag, ch.receives("c")?.delivery_tag];
            satisfies("the tags", tags, tags.is_sorted_by(|a, b| a < b), "rising numbers")
        }),
    must("generated-tags", &["basic.consume"])
        .says("An empty consumer tag is replaced by a new one each time")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let tags @ [first, second] = &[ch.subscribe(&q)?, ch.subscribe(&q)?];
            satisfies("the tags", tags, !first.is_empty() && first != second, "two tags")
        }),
    must("tag-in-use", &["basic.consume.consumer-tag/01"])
        .says("A consumer tag that the channel already has is connection error 530")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            ch.call(consume_as(&q, "tag"))?;
            ch.refuses(consume_as(&q, "tag"), ConnectionError(530))
        }),
    must("tag-is-local", &["basic.consume.consumer-tag/02"])
        .says("Two channels may use one consumer tag, and each cancels only its own")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let other = ch.conn.open()?;
            ch.call(consume_as(&q, "tag"))?;
            other.call(consume_as(&q, "tag"))?;
            other.call(cancel("tag"))?;
            other.publish("", &q, "a");
            ch.receives("a").map(drop)
        }),
    must("missing-queue", &["not-found"])
        .says("Consuming from a missing queue is channel error 404")
        .check(|t| t.channel()?.refuses(consume(&t.name()), ChannelError(404))),
    must("no-ack", &["basic/09"]).says("A no-ack delivery is gone for good once sent").check(|t| {
        let (ch, q) = t.queue(&["a"])?;
        ch.call(Consume { no_ack: true, ..consume(&q) })?;
        ch.receives("a")?;
        ch.close()?;
        ch.conn.open()?.holds(&q, &[])
    }),
    must("no-local", &["no-local"])
        .says("A no-local consumer gets nothing that its own connection published")
        .check(|t| {
            let (ch, q) = t.queue(&["own"])?;
            ch.call(Consume { no_local: true, ..consume(&q) })?;
            t.channel()?.publish("", &q, "foreign");
            ch.receives("foreign").map(drop).or_known("own", "RabbitMQ ignores no-local")
        }),
    must("no-wait", &["basic.consume", "basic.cancel"])
        .says("Consuming and cancelling with no-wait take effect, and get no reply")
        .check(|t| {
            let (ch, q) = t.queue(&["a"])?;
            ch.send(Consume { no_wait: true, ..consume_as(&q, "tag") });
            ch.receives("a")?;
            ch.send(Cancel { no_wait: true, ..cancel("tag") });
            ch.is_usable()?;
            ch.fill(&q, &["b"])
        }),
    should("sixteen", &["basic.consume/01"])
        .says("A queue serves at least 16 consumers, and each message goes to one of them")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            (0..16).try_for_each(|_| ch.subscribe(&q).map(drop))?;
            (0..16).for_each(|_| ch.publish("", &q, "a"));
            (0..16).try_for_each(|_| ch.receives("a").map(drop))?;
            ch.is_quiet()
        }),
    must("exclusive-too-late", &["basic.consume.exclusive/01"])
        .says("Asking for a queue alone when it has a consumer is channel error 403")
        .check(|t| second_is_refused(t, [false, true])),
    must("exclusive-holds", &["basic.consume.exclusive/01"])
        .says("Joining a queue that has an exclusive consumer is channel error 403")
        .check(|t| second_is_refused(t, [true, false])),
    must("cancel", &["basic.cancel"])
        .says("A cancelled consumer gets no more, and can still acknowledge what it has")
        .check(|t| {
            let (ch, q) = t.queue(&["a"])?;
            let tag = ch.subscribe(&q)?;
            let held = ch.receives("a")?;
            same("the tag", ch.ask::<CancelOk>(cancel(&tag))?.consumer_tag, tag.as_str())?;
            ch.fill(&q, &["b"])?;
            ch.send(ack(held.delivery_tag));
            ch.holds(&q, &["b"])
        }),
    must("cancel-after-delete", &["basic.cancel/01"])
        .says("Cancelling a consumer whose queue was deleted is no error")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let tag = ch.subscribe(&q)?;
            ch.call(delete(&q))?;
            ch.accepts(cancel(&tag))
        }),
    extension(CANCEL_NOTIFY, "cancel-notice", &["consumer_cancel_notify"])
        .says("Deleting a queue sends its consumer basic.cancel, and leaves the channel open")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let tag = ch.subscribe(&q)?;
            t.channel()?.call(delete(&q))?;
            same("the notice", ch.expect::<Cancel>()?, Cancel { no_wait: true, ..cancel(&tag) })?;
            ch.is_usable()
        }),
    extension(CANCEL_NOTIFY, "cancel-notice-unwanted", &["consumer_cancel_notify"])
        .says("A client that did not ask for cancel notices is sent none")
        .check(|t| {
            let (conn, _) = t.greeted()?;
            let login = connection::StartOk { client_properties: table([]), ..t.start_ok() };
            t.open(&conn, login, |tuning| tuning)?;
            let (ch, (owner, q)) = (conn.open()?, t.queue(&[])?);
            ch.subscribe(&q)?;
            owner.call(delete(&q))?;
            ch.is_quiet()
        }),
    extension(CONSUMER_PRIORITIES, "priority", &["consumer_priorities"])
        .says("A consumer of lower priority gets only what a higher one has no room for")
        .check(|t| {
            let (low, q) = t.queue(&[])?;
            low.subscribe(&q)?;
            let high = low.conn.open()?;
            high.call(prefetch(2))?;
            high.call(Consume { arguments: entry("x-priority", 5), ..consume(&q) })?;
            ["a", "b", "c"].iter().for_each(|body| high.publish("", &q, body));
            high.receives("a")?;
            high.receives("b")?;
            low.receives("c").map(drop)
        }),
    extension(RABBITMQ, "single-active", &["x-single-active-consumer"])
        .says("A single active consumer gets every message, and the next takes over when it goes")
        .check(|t| one_at_a_time(t, "classic")),
];

pub(super) fn one_at_a_time(t: &BrokerTester, kind: &str) -> Check {
    let (ch, q) = t.queue_of(kind, [("x-single-active-consumer", true.into())])?;
    let goes_to = |tag: &str| {
        ch.publish("", &q, "a");
        let delivery = ch.receives("a")?;
        ch.send(ack(delivery.delivery_tag));
        same("the consumer", delivery.consumer_tag, tag)
    };
    ch.call(consume_as(&q, "first"))?;
    ch.call(consume_as(&q, "second"))?;
    (0..3).try_for_each(|_| goes_to("first"))?;
    ch.call(cancel("first"))?;
    goes_to("second")
}

fn second_is_refused(t: &BrokerTester, [first, second]: [bool; 2]) -> Check {
    let (ch, q) = t.queue(&[])?;
    ch.call(Consume { exclusive: first, ..consume(&q) })?;
    t.channel()?.refuses(Consume { exclusive: second, ..consume(&q) }, ChannelError(403))
}
