use super::prelude::*;
use crate::client::session::message_line;

/// The most that one frame carries under the usual offer.
const FULL: usize = OFFER.frame_max as usize - raw::OVERHEAD;

pub(super) const CASES: Cases = &[
    must("byte-at-a-time", &["frame-method"]).says("Frames may arrive a byte at a time").check(
        |t| {
            let mut client = t.consuming(1)?;
            let frames = client.delivery(0, &Message::new("slow"), 2);
            client.transport.trickle(&frames);
            client.got("slow")?;
            client.finishes()
        },
    ),
    must("many-in-one-write", &["frame-method"])
        .says("Many messages may arrive in one write")
        .check(|t| receives(t, &[1, 2, 3, 4, 5], FULL)),
    must("small-pieces", &["frame-body"])
        .says("A body may arrive in frames of one byte")
        .check(|t| receives(t, &[50], 1)),
    must("empty-body", &["frame-header"])
        .says("A message with no body has no body frame")
        .check(|t| receives(t, &[0, 1], FULL)),
    must("frame-boundary", &["frame-body"])
        .says("Bodies that just fit a frame, just do not, or take many, arrive whole")
        .check(|t| receives(t, &[FULL - 1, FULL, FULL + 1, 300_000], FULL)),
    must("heartbeats-inside", &["frame-heartbeat"])
        .says("Heartbeats may come between the frames of a message")
        .check(|t| {
            let mut client = t.consuming(1)?;
            for frame in client.delivery(0, &Message::new("ab"), 1) {
                client.transport.send(&[Frame::Heartbeat, frame]);
            }
            client.got("ab")?;
            client.finishes()
        }),
    must("interleaved-channels", &["delivery-tag/channel-local"])
        .says("Two channels' frames may alternate, and each message is acknowledged on its own")
        .check(|t| {
            let (mut client, _) = t.opened("consume 2 2", OFFER)?;
            client.await_consumers(2)?;
            let ones = client.delivery(0, &Message::new("111"), 1);
            let twos = client.delivery(1, &Message::new("222"), 1);
            ones.into_iter().zip(twos).for_each(|(one, two)| client.transport.send(&[one, two]));
            client.says_all(&["111", "222"].map(message_line))?;
            client.finishes()
        }),
    must("large-delivery-tag", &["delivery-tag"])
        .says("A delivery tag may need more than 32 bits")
        .check(|t| {
            let mut client = t.consuming(1)?;
            client.delivery_tag = (1 << 40) + 1;
            client.deliver(&Message::new("a"));
            client.got("a")?;
            client.finishes()
        }),
    must("publish-split", &["frame-body"])
        .says("A published body is split to fit the frame size agreed")
        .check(|t| {
            [FULL, FULL + 1, 100_000]
                .into_iter()
                .try_for_each(|size| t.published(1, size).map(drop))
        }),
    must("publish-empty", &["frame-header"])
        .says("An empty message is published without a body frame")
        .check(|t| t.published(2, 0).map(drop)),
    must("bad-end", &["frame-end"])
        .says("A frame that does not end in 0xCE is an error, and its message is not passed on")
        .check(|t| {
            let mut client = t.consuming(1)?;
            let mut bytes = raw::encode(&client.delivery(0, &Message::new("a"), 1));
            bytes.pop();
            bytes.push(0);
            client.transport.send_bytes(&bytes);
            client.fails()
        }),
    must("header-missing", &["unexpected-frame"])
        .says("A body frame straight after basic.deliver is an error")
        .check(|t| {
            let mut client = t.consuming(1)?;
            let mut frames = client.delivery(0, &Message::new("a"), 1);
            frames.remove(1);
            client.transport.send(&frames);
            client.fails()
        }),
    must("cut-short", &["frame-body"])
        .says("A message that a disconnect cuts short is not passed on")
        .check(|t| {
            let mut client = t.consuming(1)?;
            let frames = client.delivery(0, &Message::new("ab"), 1);
            client.transport.send(&frames[..3]);
            client.transport.disconnect();
            client.fails()
        }),
];

/// Delivers bodies of these sizes in one write.
fn receives(t: &ClientTester, sizes: &[usize], chunk: usize) -> Check {
    let mut client = t.consuming(sizes.len())?;
    let messages: Vec<_> = sizes.iter().map(|&size| Message::new(pattern(size, size))).collect();
    let frames: Vec<_> = messages.iter().flat_map(|each| client.delivery(0, each, chunk)).collect();
    client.transport.send(&frames);
    messages.iter().try_for_each(|message| client.got(message.body()))?;
    client.finishes()
}
