//! One whole conversation, split and cut at every byte.

use std::io;

use super::script::*;

/// What the owner asks for once the connection is open. Each ends in one report.
const WAITERS: [&str; 7] =
    ["call 1", "call 2", "publish 1", "publish 2", "publish 3", "channel 1", "channel 2"];

fn broker_bytes() -> [Vec<u8>; 3] {
    let message =
        |number, method: Method, body| message_wire(number, method, &Message::new(body), 4096);
    let handshake =
        [wire(0, start("PLAIN")), wire(0, OFFER), wire(0, connection::OpenOk::default())];
    let opening = [wire(1, channel::OpenOk::default()), wire(2, channel::OpenOk::default())];
    let work = [
        wire(1, confirm::SelectOk),
        wire(2, basic::ConsumeOk { consumer_tag: tag_of(1) }),
        message(2, delivery(1, 1).into(), "hello"),
        message(1, no_route().into(), "b"),
        HEARTBEAT.to_vec(),
        wire(1, ack_up_to(2)),
        message(2, basic::GetOk { delivery_tag: 2, ..Default::default() }.into(), "got"),
        wire(0, connection::Blocked { reason: text("alarm") }),
        wire(2, close_channel(406)),
        wire(1, basic::Nack { delivery_tag: 3, multiple: true, requeue: false }),
    ];
    [handshake.concat(), opening.concat(), work.concat()]
}

/// Plays the first `length` of the broker's bytes in pieces, and then cuts the link. Gives what was
/// reported before the cut, what after it, and what was written.
fn play(length: usize, mut piece: impl FnMut() -> usize) -> [Vec<String>; 3] {
    let mut script = Script::connecting(Settings::default());
    let (mut left, mut channels) = (length, Vec::new());
    for (stage, bytes) in broker_bytes().iter().enumerate() {
        match stage {
            1 => channels.extend([(); 2].map(|()| script.open_channel().unwrap())),
            2 => {
                script.call(channels[0], confirm::Select::default(), 1);
                (1..)
                    .zip(["a", "b", "c"])
                    .for_each(|(index, body)| script.publish(channels[0], body, index));
                script.machine.consume(channels[1], Default::default(), ConsumerId(1)).unwrap();
                script.call(channels[1], basic::Get::default(), 2);
            }
            _ => {}
        }
        let mut rest = &bytes[..left.min(bytes.len())];
        while !rest.is_empty() {
            script.send_bytes(rest.split_off(..piece().min(rest.len())).unwrap());
        }
        let Some(after) = left.checked_sub(bytes.len()) else { break };
        left = after;
    }
    script.advance(SECOND);
    let before = script.reported();
    script.machine.handle_disconnect(Error::io(io::Error::other("cut")));
    [before, script.reported(), script.written()]
}

#[test]
fn the_input_may_be_split_anywhere() {
    let whole = play(usize::MAX, || usize::MAX);
    assert_eq!(
        whole[0],
        [
            "opened",
            "call 1: confirm.select-ok",
            "consumer 1: started",
            "consumer 1: hello",
            "publish 1: confirmed",
            "publish 2: returned",
            "call 2: got",
            "blocked: alarm",
            "channel 2: 406",
            "publish 3: nacked",
        ]
    );
    for size in 1..100 {
        let mut rng = fastrand::Rng::with_seed(size as u64);
        assert_eq!(play(usize::MAX, || size), whole, "pieces of {size}");
        assert_eq!(play(usize::MAX, || rng.usize(0..=size)), whole, "seed {size}");
    }
}

#[test]
fn a_cut_at_any_byte_ends_every_waiter_once_with_its_cause() {
    let [handshake, opening, work] = broker_bytes().map(|bytes| bytes.len());
    let [uncut, ..] = play(usize::MAX, || usize::MAX);
    for length in 0..=handshake + opening + work {
        let [before, after, _] = play(length, || usize::MAX);
        assert!(uncut.starts_with(&before), "cut at {length}: {before:?}");
        assert_eq!(after[0], "connection: Io");
        assert!(after.iter().all(|report| report.ends_with(" Io")), "cut at {length}: {after:?}");

        for waiter in WAITERS {
            let asked_at =
                if waiter.starts_with("channel") { handshake } else { handshake + opening };
            let ends = before.iter().chain(&after).filter(|report| report.starts_with(waiter));
            assert_eq!(ends.count(), usize::from(length >= asked_at), "{waiter}, cut at {length}");
        }
    }
}
