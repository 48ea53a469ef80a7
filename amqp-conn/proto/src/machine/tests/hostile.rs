use super::script::*;

#[test]
fn a_violation_is_named_to_both_sides_and_ends_everything() {
    let empty = Message::default();
    let deliver = |tag| message_wire(1, delivery(1, tag), &empty, 4096);
    let body = |number| vec![3, 0, number, 0, 0, 0, 1, b'x', 0xce];
    for (bytes, code, named) in [
        (wire(9, basic::QosOk), 504, "channel 9 is not open"),
        (wire(1, basic::QosOk), 503, "basic.qos-ok was not expected"),
        (wire(1, channel::CloseOk), 503, "channel.close-ok was not expected"),
        (wire(0, connection::CloseOk), 503, "connection.close-ok was not expected"),
        (wire(0, OFFER), 503, "connection.tune was not expected"),
        (wire(1, ack(2)), 503, "message 2, which was never published"),
        (wire(1, ack_up_to(u64::MAX)), 503, "never published"),
        (message_wire(1, basic::Publish::default(), &empty, 4096), 503, "basic.publish"),
        (deliver(0), 503, "delivery tag 0"),
        ([deliver(u64::MAX), deliver(u64::MAX)].concat(), 503, "reused delivery tag"),
        ([wire(1, delivery(1, 1)), wire(1, ack(1))].concat(), 505, "in the middle of a message"),
        (body(1), 505, "a body frame came where none was due"),
        (body(0), 503, "content on channel 0"),
        (b"\x03\0\x01\xff\xff\xff\xff".to_vec(), 501, "over the limit"),
        (b"AMQP\0\0\x09\x01".to_vec(), 501, "not a frame type"),
    ] {
        let (mut script, id) = Script::with_confirms();
        script.subscribe(id, 1, basic::Consume::default());
        script.publish(id, "a", 1);
        script.forget();
        script.send_bytes(&bytes);

        assert!(script.death().to_string().contains(named), "{}", script.death());
        assert_eq!(script.written(), [format!("0 connection.close {code}")], "{named}");
        let ends = ["connection: Protocol", "publish 1: in doubt, Protocol", "channel 1: Protocol"];
        assert!(script.reported().ends_with(&ends.map(String::from)), "{named}");
    }
}

#[test]
fn the_highest_delivery_tag_can_be_settled() {
    let (mut script, id) = Script::with_consumer();
    script.deliver(id, 1, u64::MAX - 1);
    let last = script.deliver(id, 1, u64::MAX);
    script.machine.ack_through(last, ConsumerId(1));
    assert_eq!(script.written(), [format!("1 basic.ack ..={}", u64::MAX)]);
}

#[test]
fn replies_pile_up_only_so_far_for_a_broker_that_does_not_read() {
    let cancel = basic::Cancel { consumer_tag: text(&"t".repeat(255)), no_wait: false };
    let mebibyte = wire(1, cancel).repeat(3900);
    let (mut script, _) = Script::with_channel();
    (0..20).for_each(|_| script.send_bytes(&mebibyte));
    script.machine.poll_output(&mut WriteQueue::new(), script.now);
    (0..20).for_each(|_| script.send_bytes(&mebibyte));
    assert!(script.is_alive());

    (0..20).for_each(|_| script.send_bytes(&mebibyte));
    assert!(script.death().to_string().contains("replies go unread"));
    assert!(script.machine.output_len() < 33 << 20);
}

#[test]
fn messages_that_wait_to_be_written_are_not_held_against_the_broker() {
    let (mut script, id) = Script::with_confirms();
    let large = Message::new(vec![0; 1 << 20]);
    (0..64).for_each(|_| script.machine.publish(id, &route(), &large, false, None).unwrap());
    script.send(1, channel::Flow { active: true });
    assert!(script.is_alive());
}

#[test]
fn acks_do_not_pile_up_unseen_for_a_broker_that_does_not_read() {
    let (mut script, id) = Script::with_consumer();
    // With a gap after each tag, none joins the one before.
    for tag in (1..).step_by(2).take(1 << 16) {
        let receipt = script.deliver(id, 1, tag);
        script.machine.settle(receipt, Disposition::Ack);
    }
    assert!(script.footprint() < 1000);
    assert_eq!(script.written(), ["1 basic.ack ..=131071"]);
}
