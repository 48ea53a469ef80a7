use super::script::*;

fn every_ten_seconds() -> Script {
    Script::connected_with(Settings { heartbeat: Some(10), ..Settings::default() })
}

#[test]
fn one_is_sent_after_half_an_interval_of_saying_nothing() {
    let mut script = every_ten_seconds();
    script.advance(4 * SECOND);
    script.channel();
    script.advance(4 * SECOND);
    assert_eq!(script.written(), NOTHING);

    script.advance(SECOND);
    assert_eq!(script.written(), ["heartbeat"]);
}

#[test]
fn silence_fails_every_waiter_after_two_intervals() {
    let (mut script, id) = Script::with_confirms();
    script.publish(id, "a", 1);
    script.call(id, basic::Qos::default(), 7);
    script.advance(119 * SECOND);
    assert_eq!(script.reported(), NOTHING);

    script.advance(SECOND);
    assert_eq!(
        script.reported(),
        [
            "connection: MissedHeartbeats",
            "call 7: MissedHeartbeats",
            "publish 1: in doubt, MissedHeartbeats",
            "channel 1: MissedHeartbeats",
        ]
    );
    assert_eq!(script.machine.poll_timeout(), None);
}

#[test]
fn any_byte_restarts_the_clock() {
    let mut script = every_ten_seconds();
    for byte in &HEARTBEAT[..7] {
        script.advance(19 * SECOND);
        script.send_bytes(&[*byte]);
    }
    assert!(script.is_alive());
}

#[test]
fn they_do_not_pile_up_for_a_broker_that_is_not_reading() {
    let mut script = every_ten_seconds();
    for _ in 0..100 {
        script.advance(5 * SECOND);
        script.send_bytes(HEARTBEAT);
    }
    assert_eq!(script.written(), ["heartbeat"]);
}

#[test]
fn they_go_on_while_a_delivery_is_held_and_events_are_left_unread() {
    let mut script = Script::connected_with(Settings { heartbeat: Some(1), ..Settings::default() });
    let id = script.channel();
    script.subscribe(id, 1, basic::Consume::default());
    let held = script.deliver(id, 1, 1);
    for tag in 2..22 {
        script.advance(SECOND / 2);
        script.send_message(1, delivery(1, tag), &Message::default());
        assert_eq!(script.written(), ["heartbeat"]);
    }
    assert!(script.machine.settle(held, Disposition::Ack));
    assert_eq!(script.written(), ["1 basic.ack ..=1"]);
}

#[test]
fn an_interval_of_zero_sets_no_deadline() {
    let script = Script::connected_with(Settings { heartbeat: Some(0), ..Settings::default() });
    assert_eq!(script.machine.poll_timeout(), None);
}
