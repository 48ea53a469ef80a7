use std::io;
use std::time::Duration;

use super::script::*;

#[test]
fn a_refusal_fails_all_that_waits_on_its_channel_and_nothing_else() {
    let (mut script, id) = Script::with_confirms();
    let other = script.channel();
    script.publish(id, "a", 1);
    script.call(id, queue::Declare::default(), 1);
    script.call(id, basic::Qos::default(), 2);
    script.call(other, basic::Qos::default(), 3);
    script.forget();

    script.send(1, close_channel(404));
    script.send(2, basic::QosOk);
    assert_eq!(script.written(), ["1 channel.close-ok"]);
    assert_eq!(
        script.reported(),
        [
            "call 1: 404",
            "call 2: 404",
            "publish 1: in doubt, 404",
            "channel 1: 404",
            "call 3: basic.qos-ok"
        ]
    );
}

#[test]
fn a_close_that_the_broker_repeats_is_answered_once_and_spares_the_next_channel() {
    let (mut script, _) = Script::with_consumer();
    script.send(1, close_channel(406));
    script.send(1, close_channel(406));
    let new = script.open_channel().unwrap();
    script.send(1, close_channel(406));
    script.send(1, channel::OpenOk::default());
    assert_eq!(script.written(), ["1 channel.close-ok", "1 channel.open"]);
    script.call(new, basic::Qos::default(), 1);
    script.send(1, close_channel(406));
    assert_eq!(script.written(), ["1 basic.qos", "1 channel.close-ok"]);
}

#[test]
fn old_handles_write_nothing_on_a_number_that_is_reused() {
    let (mut script, old) = Script::with_consumer();
    let (acked, held) = (script.deliver(old, 1, 1), script.deliver(old, 1, 2));
    script.machine.settle(acked, Disposition::Ack);
    script.send(1, close_channel(406));
    let new = script.open_channel().unwrap();
    assert_eq!(script.written(), ["1 channel.close-ok", "1 channel.open"]);
    script.send(1, channel::OpenOk::default());
    script.subscribe(new, 1, basic::Consume::default());
    let fresh = script.deliver(new, 1, 2);

    let machine = &mut script.machine;
    assert!(
        !machine.settle(held, Disposition::Ack)
            && machine.ack_through(held, ConsumerId(1)).is_none()
    );
    assert!(!machine.is_unsettled(held) && machine.is_unsettled(fresh));
    assert!(machine.publish(old, &route(), &Message::default(), false, None).is_err());
    assert!(machine.call(old, basic::Qos::default().into(), None).is_err());
    assert!(machine.cancel(old, ConsumerId(1)).is_err());
    machine.close_channel(old);
    assert_eq!(script.written(), NOTHING);
}

#[test]
fn crossed_closes_keep_the_number_until_close_ok() {
    let (mut script, id) = Script::with_channel();
    script.machine.close_channel(id);
    script.send(1, close_channel(404));
    script.open_channel().unwrap();
    assert_eq!(script.written(), ["1 channel.close", "1 channel.close-ok", "2 channel.open"]);
    assert_eq!(script.reported(), NOTHING);

    script.send(1, channel::CloseOk);
    assert_eq!(script.reported(), ["channel 1: 404"]);
    assert_eq!(script.open_channel().unwrap().index(), 0);
}

#[test]
fn a_channel_closed_while_it_opens_is_undone() {
    let mut script = Script::connected();
    let id = script.open_channel().unwrap();
    script.machine.close_channel(id);
    assert_eq!(script.written(), ["1 channel.open"]);

    script.send(1, channel::OpenOk::default());
    assert_eq!(script.written(), ["1 channel.close"]);
}

#[test]
fn a_closing_channel_sends_its_acks_and_discards_the_rest() {
    let (mut script, id) = Script::with_consumer();
    let (acked, held) = (script.deliver(id, 1, 1), script.deliver(id, 1, 2));
    let late = message_wire(1, delivery(1, 3), &Message::new("late"), 4096);
    let (before_body, body) = late.split_at(late.len() - 12);
    script.send_bytes(before_body);
    script.machine.settle(acked, Disposition::Ack);
    script.machine.close_channel(id);

    assert!(!script.machine.settle(held, Disposition::Ack));
    assert!(script.machine.ack_through(held, ConsumerId(1)).is_none());
    script.send_bytes(body);
    script.send(1, channel::Flow { active: false });
    script.send(1, channel::CloseOk);
    assert_eq!(script.written(), ["1 basic.ack ..=1", "1 channel.close"]);
    assert_eq!(script.reported(), ["channel 1: Closed"]);
}

#[test]
fn an_orderly_close_waits_for_replies_and_confirms() {
    let (mut script, id) = Script::with_confirms();
    script.publish(id, "a", 1);
    script.call(id, basic::Qos::default(), 1);
    script.forget();
    script.machine.close(Duration::MAX, script.now);
    assert!(matches!(script.open_channel(), Err(Error::Closed)));

    script.send(1, basic::QosOk);
    assert_eq!(script.written(), NOTHING);
    script.send(1, ack(1));
    assert_eq!(script.written(), ["1 channel.close"]);
    script.send(1, channel::CloseOk);
    assert_eq!(script.written(), ["0 connection.close 200"]);
    script.send(0, connection::CloseOk);
    assert_eq!(
        script.reported(),
        ["call 1: basic.qos-ok", "publish 1: confirmed", "channel 1: Closed", "connection: Closed"]
    );
}

#[test]
fn a_closing_connection_discards_all_but_a_close() {
    let mut script = Script::connected();
    script.machine.close(SECOND, script.now);
    script.send_message(1, delivery(1, 1), &Message::new("late"));
    script.send(0, connection::UpdateSecretOk);
    assert!(script.is_alive());

    script.send(0, close_connection(320));
    assert_eq!(script.written(), ["0 connection.close 200", "0 connection.close-ok"]);
    assert_eq!(script.reported(), ["connection: 320"]);
}

#[test]
fn close_is_sent_once_whatever_follows() {
    let mut script = Script::connected();
    script.machine.close(SECOND, script.now);
    script.machine.close(SECOND, script.now);
    script.send_bytes(b"junk");
    assert_eq!(script.written(), ["0 connection.close 200"]);
    assert_eq!(script.reported(), ["connection: Protocol"]);
}

#[test]
fn closing_a_blocked_connection_meets_its_deadline_and_says_why() {
    let (mut script, id) = Script::with_confirms();
    script.publish(id, "a", 1);
    script.send(0, connection::Blocked { reason: text("low on memory") });
    assert_eq!(script.machine.blocked(), Some(&text("low on memory")));
    script.machine.close(5 * SECOND, script.now);
    script.advance(4 * SECOND);
    assert_eq!(script.reported(), ["blocked: low on memory"]);

    script.advance(SECOND);
    assert_eq!(
        script.reported(),
        ["connection: Timeout", "publish 1: in doubt, Timeout", "channel 1: Timeout"]
    );
    assert!(script.death().to_string().ends_with("blocking publishers: low on memory"));
}

#[test]
fn the_first_close_cause_stands() {
    let (mut script, id) = Script::with_channel();
    script.send(0, close_connection(320));
    assert_eq!(script.reported(), ["connection: 320", "channel 1: 320"]);

    script.machine.handle_disconnect(Error::io(io::Error::other("reset")));
    script.machine.close(SECOND, script.now);
    script.send_bytes(b"junk");
    script.advance(1000 * SECOND);
    let refused = script.machine.call(id, basic::Qos::default().into(), Some(CallId(1)));
    assert_eq!(refused.unwrap_err().code(), Some(ReplyCode::CONNECTION_FORCED));
    assert_eq!(script.reported(), NOTHING);
    assert_eq!(script.written(), ["0 connection.close-ok"]);
}
