use super::prelude::*;

pub(super) const CASES: Cases = &[
    must("empty-body", &["frame-header"])
        .says("A message may have no body, and then has no body frame")
        .check(|t| {
            let (ch, q) = t.queue(&["", "next"])?;
            ch.holds(&q, &["", "next"])
        }),
    must("every-byte", &["frame-body"])
        .says("A body may hold every byte value, the frame end among them")
        .check(|t| keeps_body(&t.channel()?, (0..=255).collect())),
    must("frame-boundary", &["frame-body"])
        .says("Bodies that just fit one frame, or just do not, arrive whole")
        .check(|t| {
            let ch = t.channel()?;
            let full = ch.conn.payload_max();
            (full - 1..=full + 1).try_for_each(|length| keeps_body(&ch, pattern(0, length)))
        }),
    must("large-body", &["frame-body"])
        .says("A body of a megabyte arrives whole")
        .check(|t| keeps_body(&t.channel()?, pattern(0, 1 << 20))),
    must("small-pieces", &["frame-body"]).says("A body may be sent in frames of any size").check(
        |t| {
            let (ch, q) = t.queue(&[])?;
            ch.conn.send(&raw::content(ch.id, to("", &q), &Message::new("piece by piece"), 1));
            ch.holds(&q, &["piece by piece"])
        },
    ),
    must("interleaved-channels", &["frame-body"])
        .says("The frames of messages on two channels may alternate")
        .check(|t| {
            let (first, q1) = t.queue(&[])?;
            let (second, q2) = (first.conn.open()?, first.queue()?);
            let ones = raw::content(first.id, to("", &q1), &Message::new("111"), 1);
            let twos = raw::content(second.id, to("", &q2), &Message::new("222"), 1);
            ones.into_iter().zip(twos).for_each(|(one, two)| first.conn.send(&[one, two]));
            first.holds(&q1, &["111"])?;
            second.holds(&q2, &["222"])
        }),
    must("header-alone", &["unexpected-frame"])
        .says("A content header with no method before it is connection error 505")
        .check(|t| unexpected(t, |[_, header, _]| vec![header])),
    must("body-alone", &["unexpected-frame"])
        .says("A body frame with no method before it is connection error 505")
        .check(|t| unexpected(t, |[_, _, body]| vec![body])),
    must("header-missing", &["unexpected-frame"])
        .says("A body frame straight after basic.publish is connection error 505")
        .check(|t| unexpected(t, |[method, _, body]| vec![method, body])),
    must("header-twice", &["unexpected-frame"])
        .says("A second content header is connection error 505")
        .check(|t| unexpected(t, |[method, header, _]| vec![method, header.clone(), header])),
    must("method-for-header", &["unexpected-frame"])
        .says("A method where a content header is due is connection error 505")
        .check(|t| unexpected(t, |[method, ..]| vec![method.clone(), method])),
    must("method-for-body", &["unexpected-frame"])
        .says("A method where a body frame is due is connection error 505")
        .check(|t| unexpected(t, |[method, header, _]| vec![method.clone(), header, method])),
    must("body-after-end", &["unexpected-frame"])
        .says("A body frame after a complete message is connection error 505")
        .check(|t| {
            unexpected(t, |[method, header, body]| vec![method, header, body.clone(), body])
        }),
    must("wrong-class", &["unexpected-frame"])
        .says("A content header of another class than its method's is a connection error")
        .check(|t| {
            let ch = t.channel()?;
            ch.send(to("", &t.name()));
            ch.conn.transport().send_bytes(&raw::header(ch.id, 50, 0, &[0, 0]));
            ch.reacts_with_any(&[501, 505].map(ConnectionError))
        }),
    must("on-channel-zero", &["channel-error"])
        .says("Content on channel 0 is connection error 504")
        .check(|t| {
            let control = t.connect()?.channel(0);
            control.conn.transport().send_bytes(&raw::header(0, 60, 0, &[0, 0]));
            control
                .reacts(ConnectionError(504))
                .or_known(ConnectionError(505), "RabbitMQ calls it an unexpected frame")
        }),
    must("unfinished", &["frame-body"])
        .says("A message whose sender vanishes before its last frame is not delivered")
        .check(|t| {
            let (ch, q) = t.queue(&[])?;
            let sender = t.channel()?;
            let marker = t.name();
            sender.call(exclusive(&marker))?;
            sender.conn.send(&raw::content(sender.id, to("", &q), &Message::new("ab"), 1)[..3]);
            sender.conn.transport().disconnect();
            ch.conn.open()?.vanishes(passive(&marker))?;
            ch.holds(&q, &[])
        }),
];

fn keeps_body(ch: &Channel, body: Vec<u8>) -> Check {
    let sent = Message::new(body);
    same_bytes(ch.round_trip(&sent)?.body(), sent.body())
}

/// Sends what `arrange` makes of a message's method, header and body.
fn unexpected(t: &BrokerTester, arrange: fn([Frame; 3]) -> Vec<Frame>) -> Check {
    let ch = t.channel()?;
    let frames = raw::content(ch.id, to("", &t.name()), &Message::new("a"), 1);
    ch.conn.send(&arrange(frames.try_into().expect("a byte takes three frames")));
    ch.reacts(ConnectionError(505))
}
