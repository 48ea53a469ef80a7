//! Any bytes, as all that a broker sends to the client's machine.
//!
//! The owner looks at each method before the machine does, and asks for whatever the method would
//! answer. So a recording of any conversation plays to its end.
#![no_main]

use std::time::Duration;

use leveret_codec::{Frame, Message, Method, basic, confirm, exchange, queue, tx};
use leveret_conn::Error;
use leveret_fuzz::{Owner, decode, encode};
use leveret_proto::machine::{ConsumerId, Disposition, Event, Settings};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (frames, _) = decode(bytes, usize::MAX);
    let in_pieces = play(bytes, &frames, 1 + bytes.len() % 23);
    assert_eq!(play(bytes, &frames, usize::MAX), in_pieces, "the split matters");
});

/// Gives all that the machine reported and wrote.
fn play(mut bytes: &[u8], frames: &[Frame], piece: usize) -> Vec<String> {
    let mut settings = Settings::default();
    settings.message_max = 1024;
    let mut owner = Owner::new(settings);
    let (mut consumers, mut record) = (Vec::new(), Vec::new());
    // A method goes with its content, since a delivery that comes whole takes a path of its own.
    let commands = frames.chunk_by(|_, next| !matches!(next, Frame::Method { .. }));
    for command in commands.map(Some).chain([None]) {
        if let Some([Frame::Method { channel, method }, ..]) = command {
            anticipate(&mut owner, *channel, method, &mut consumers);
        }
        let length = command.map_or(bytes.len(), |frames| encode(frames).len());
        bytes.split_off(..length).unwrap().chunks(piece).for_each(|piece| owner.receive(piece));

        for event in owner.take_events() {
            if let Event::Delivered(_, _, Some(receipt)) = event {
                use Disposition::{Ack, AckAlone, Reject, Requeue};
                owner.machine.settle(receipt, [Ack, AckAlone, Reject, Requeue][record.len() % 4]);
            }
            record.push(match event {
                // It quotes as much of the greeting as had come.
                Event::Closed(Error::NotAmqp { .. }) => "not AMQP".to_owned(),
                other => without_generation(&format!("{other:?}")),
            });
        }
        record.extend(owner.take_output().iter().map(|command| format!("{command:?}")));
    }
    owner.finish();
    record
}

/// No two channels of a process share a generation, so it differs from one play to the next.
fn without_generation(event: &str) -> String {
    let Some((before, rest)) = event.rsplit_once("generation: [") else { return event.to_owned() };
    before.to_owned() + rest.split_once(']').map_or("", |(_, after)| after)
}

fn anticipate(owner: &mut Owner, number: u16, reply: &Method, consumers: &mut Vec<ConsumerId>) {
    let channel = owner.channels.iter().rfind(|id| id.number() == number).copied();
    match (reply, channel) {
        (Method::ChannelOpenOk(_), _) => owner.open_channel(),
        (Method::ConnectionCloseOk(_), _) => owner.machine.close(Duration::MAX, owner.now),
        (_, None) => {}
        (Method::ChannelCloseOk(_), Some(id)) => owner.machine.close_channel(id),
        (Method::BasicConsumeOk(_), Some(id)) => consumers.push(owner.consume(id, false)),
        (Method::BasicCancelOk(_), Some(id)) => {
            drop(consumers.pop().map(|consumer| owner.machine.cancel(id, consumer)));
        }
        (Method::BasicReturn(_), Some(id)) => owner.publish(id, true, |_| Message::default()),
        (
            Method::BasicAck(basic::Ack { delivery_tag, .. })
            | Method::BasicNack(basic::Nack { delivery_tag, .. }),
            Some(id),
        ) => {
            let missing = owner.machine.unconfirmed(id).end..=*delivery_tag;
            missing.take(16).for_each(|_| owner.publish(id, true, |_| Message::default()));
        }
        (_, Some(id)) => {
            let asks = |request: &Method| request.spec().is_answered_by(reply.spec());
            requests().into_iter().filter(asks).for_each(|request| owner.call(id, request));
        }
    }
}

fn requests() -> [Method; 16] {
    [
        basic::Get::default().into(),
        basic::Qos::default().into(),
        basic::Recover::default().into(),
        confirm::Select::default().into(),
        exchange::Bind::default().into(),
        exchange::Declare::default().into(),
        exchange::Delete::default().into(),
        exchange::Unbind::default().into(),
        queue::Bind::default().into(),
        queue::Declare::default().into(),
        queue::Delete::default().into(),
        queue::Purge::default().into(),
        queue::Unbind::default().into(),
        tx::Commit.into(),
        tx::Rollback.into(),
        tx::Select.into(),
    ]
}
