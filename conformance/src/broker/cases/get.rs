use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("empty", &["basic.get-empty"]).says("An empty queue answers get-empty").check(|t| {
        let (ch, q) = t.queue(&[])?;
        ch.ask::<basic::GetEmpty>(get(&q)).map(drop)
    }),
    must("fields", &["basic.get-ok", "delivery-tag/non-zero"])
        .says("get-ok has the message's address, a tag that is not 0, and the number left")
        .check(|t| {
            let (ch, q) = t.queue(&["a", "b", "c"])?;
            let (actual, _) = ch.take(&q)?;
            let expected = basic::GetOk {
                delivery_tag: actual.delivery_tag.max(1),
                redelivered: false,
                exchange: short(""),
                routing_key: short(&q),
                message_count: 2,
            };
            same("the reply", actual, expected)
        }),
    must("held", &["basic.get"])
        .says("A message that one client holds is given to no other")
        .check(|t| {
            let (ch, q) = t.queue(&["a", "b"])?;
            ch.take(&q)?;
            t.channel()?.holds(&q, &["b"])
        }),
    must("no-ack", &["basic/09"]).says("A message got with no-ack is gone for good").check(|t| {
        let (ch, q) = t.queue(&["a"])?;
        ch.holds(&q, &["a"])?;
        ch.close()?;
        ch.conn.open()?.holds(&q, &[])
    }),
    must("missing-queue", &["not-found"])
        .says("Getting from a missing queue is channel error 404")
        .check(|t| t.channel()?.refuses(get(&t.name()), ChannelError(404))),
];
