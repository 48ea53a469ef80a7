use leveret_codec::basic::{Ack, Nack};

use super::prelude::*;

const ACK_EXISTS: &[&str] = &["basic.ack.multiple/exists"];

pub(super) const CASES: Cases = &[
    must("single", &["basic/10"])
        .says("An acknowledgement removes its own message, and no other")
        .check(|t| leaves(t, &["a", "c"], |ch, [_, b, _]| ch.send(ack(b)))),
    must("any-order", &["basic.ack"]).says("Messages may be acknowledged in any order").check(
        |t| leaves(t, &["b"], |ch, [a, _, c]| [c, a].into_iter().for_each(|n| ch.send(ack(n)))),
    ),
    must("multiple", &["basic.ack"])
        .says("multiple acknowledges everything up to its tag")
        .check(|t| leaves(t, &["c"], |ch, [_, b, _]| ch.send(Ack { multiple: true, ..ack(b) }))),
    must("multiple-over-gap", &["basic.ack"])
        .says("multiple passes over what is already acknowledged")
        .check(|t| {
            leaves(t, &[], |ch, [_, b, c]| {
                ch.send(ack(b));
                ch.send(Ack { multiple: true, ..ack(c) });
            })
        }),
    must("all", &["basic.ack"])
        .says("multiple with tag 0 acknowledges everything")
        .check(|t| leaves(t, &[], |ch, _| ch.send(Ack { multiple: true, ..ack(0) }))),
    must("unknown-tag", ACK_EXISTS)
        .says("Acknowledging a tag that was never issued is channel error 406")
        .check(|t| t.channel()?.refuses(ack(7), ChannelError(406))),
    must("twice", ACK_EXISTS)
        .says("Acknowledging a message twice is channel error 406")
        .check(|t| refuses_second(t, ack)),
    must("no-ack-delivery", ACK_EXISTS)
        .says("Acknowledging a no-ack delivery is channel error 406")
        .check(|t| {
            let (ch, q) = t.queue(&["a"])?;
            ch.call(basic::Consume { no_ack: true, ..consume(&q) })?;
            ch.refuses(ack(ch.receives("a")?.delivery_tag), ChannelError(406))
        }),
    must("other-channel", &["delivery-tag/channel-local"])
        .says("Acknowledging on another channel is channel error 406")
        .check(|t| {
            let (ch, q) = t.queue(&["a"])?;
            let [tag] = ch.take_tags(&q)?;
            ch.conn.open()?.refuses(ack(tag), ChannelError(406))
        }),
    must("reject", &["basic.reject"])
        .says("A rejection without requeue removes its own message, and no other")
        .check(|t| leaves(t, &["a", "c"], |ch, [_, b, _]| ch.send(discard(b)))),
    must("reject-twice", &["basic.reject"])
        .says("Rejecting a message twice is channel error 406")
        .check(|t| refuses_second(t, discard)),
    extension(NACK, "nack", &["basic.nack"])
        .says("A nack without requeue removes its own message, and no other")
        .check(|t| leaves(t, &["a", "c"], |ch, [_, b, _]| ch.send(nack(b)))),
    extension(NACK, "nack-multiple", &["basic.nack"])
        .says("A nack with multiple removes everything up to its tag")
        .check(|t| leaves(t, &["c"], |ch, [_, b, _]| ch.send(Nack { multiple: true, ..nack(b) }))),
    extension(NACK, "nack-twice", &["basic.nack.multiple/exists"])
        .says("Nacking a message twice is channel error 406")
        .check(|t| refuses_second(t, nack)),
];

/// Takes `a`, `b` and `c`, settles some, and closes the channel to see which come back.
fn leaves(t: &BrokerTester, expected: &[&str], settle: fn(&Channel, [u64; 3])) -> Check {
    let (ch, q) = t.queue(&["a", "b", "c"])?;
    settle(&ch, ch.take_tags(&q)?);
    ch.close()?;
    let mut left = ch.conn.open()?.drain(&q, expected.len())?;
    left.sort();
    same("the messages left", left, expected)
}

fn refuses_second<M: Into<Method>>(t: &BrokerTester, settle: fn(u64) -> M) -> Check {
    let (ch, q) = t.queue(&["a"])?;
    let [tag] = ch.take_tags(&q)?;
    ch.send(settle(tag));
    ch.is_usable()?;
    ch.refuses(settle(tag), ChannelError(406))
}
