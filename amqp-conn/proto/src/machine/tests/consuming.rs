use super::script::*;

fn got(delivery_tag: u64) -> basic::GetOk {
    basic::GetOk { delivery_tag, ..Default::default() }
}

fn fetch(script: &mut Script, id: WireChannel, tag: u64) -> Receipt {
    script.call(id, basic::Get::default(), 1);
    script.send_message(1, got(tag), &Message::default());
    script.frames();
    match script.events().remove(0) {
        Event::Answered(_, Ok(Answer::Fetched(_, receipt))) => receipt,
        other => panic!("{other:?}"),
    }
}

fn three_bytes_at_most() -> (Script, WireChannel) {
    let mut script = Script::connected_with(Settings { message_max: 3, ..Settings::default() });
    let id = script.channel();
    (script, id)
}

#[test]
fn odd_properties_arrive_intact_and_so_does_the_next_message() {
    let (mut script, id) = Script::with_consumer();
    let odd = Properties::builder().correlation_id(b"\xff\xfe").timestamp(u64::MAX).build();
    let message = Message::new("a").with_properties(odd.unwrap());
    let deliver = basic::Deliver { redelivered: true, routing_key: text("q"), ..delivery(1, 1) };
    script.send_message(1, deliver, &message);

    let Event::Delivered(_, envelope, _) = script.events().remove(0) else { panic!() };
    assert!(envelope.redelivered());
    assert_eq!(envelope.into_parts(), (route(), message));
    script.deliver(id, 1, 2);
}

#[test]
fn other_frames_may_come_between_those_of_a_message() {
    let (mut script, _) = Script::with_consumer();
    let other = script.channel();
    script.subscribe(other, 2, basic::Consume::default());
    let outer = message_wire(1, delivery(1, 1), &Message::new("outer"), 4096);
    let (before_body, body) = outer.split_at(outer.len() - 13);

    script.send_bytes(before_body);
    script.send_bytes(HEARTBEAT);
    script.send_message(2, delivery(2, 1), &Message::new("inner"));
    script.send_bytes(body);
    assert_eq!(script.reported(), ["consumer 2: inner", "consumer 1: outer"]);
}

#[test]
fn deliveries_are_handed_over_until_cancel_ok_and_requeued_after() {
    let (mut script, id) = Script::with_consumer();
    script.machine.cancel(id, ConsumerId(1)).unwrap();
    let receipt = script.deliver(id, 1, 1);
    script.send(1, basic::CancelOk { consumer_tag: tag_of(1) });
    script.send_message(1, delivery(1, 2), &Message::default());

    assert_eq!(script.reported(), ["consumer 1: stopped"]);
    assert!(script.machine.settle(receipt, Disposition::Ack));
    assert_eq!(script.written(), ["1 basic.cancel ctag-1", "1 basic.nack 2", "1 basic.ack ..=1"]);
}

#[test]
fn a_consumer_cancelled_while_it_starts_is_undone() {
    let (mut script, id) = Script::with_channel();
    script.machine.consume(id, basic::Consume::default(), ConsumerId(1)).unwrap();
    script.machine.cancel(id, ConsumerId(1)).unwrap();
    script.machine.cancel(id, ConsumerId(1)).unwrap();
    script.call(id, basic::Qos::default(), 1);
    script.send(1, basic::ConsumeOk { consumer_tag: tag_of(1) });
    script.send(1, basic::CancelOk { consumer_tag: tag_of(1) });

    assert_eq!(script.written(), ["1 basic.consume", "1 basic.cancel ctag-1", "1 basic.qos"]);
    assert_eq!(script.reported(), ["consumer 1: started", "consumer 1: stopped"]);
}

#[test]
fn the_brokers_cancel_stops_the_consumer_and_leaves_the_channel() {
    for (no_wait, replies) in [(true, &[][..]), (false, &["1 basic.cancel-ok"])] {
        let (mut script, id) = Script::with_consumer();
        let receipt = script.deliver(id, 1, 1);
        script.send(1, basic::Cancel { consumer_tag: tag_of(1), no_wait });
        script.machine.cancel(id, ConsumerId(1)).unwrap();

        assert_eq!(script.reported(), ["consumer 1: stopped"]);
        assert_eq!(script.written(), replies);
        assert!(script.machine.settle(receipt, Disposition::Ack));
    }
}

#[test]
fn crossed_cancels_stop_the_consumer_once() {
    let (mut script, id) = Script::with_consumer();
    script.machine.cancel(id, ConsumerId(1)).unwrap();
    script.send(1, basic::Cancel { consumer_tag: tag_of(1), no_wait: true });
    script.send(1, basic::CancelOk { consumer_tag: tag_of(1) });
    assert_eq!(script.reported(), ["consumer 1: stopped"]);
}

#[test]
fn a_tag_given_twice_replaces_the_first_consumer() {
    let (mut script, id) = Script::with_consumer();
    script.machine.consume(id, basic::Consume::default(), ConsumerId(2)).unwrap();
    script.send(1, basic::ConsumeOk { consumer_tag: tag_of(1) });
    script.machine.cancel(id, ConsumerId(1)).unwrap();

    assert_eq!(script.reported(), ["consumer 1: stopped", "consumer 2: started"]);
    assert_eq!(script.written(), ["1 basic.consume"]);
}

#[test]
fn what_came_with_no_ack_is_never_settled_and_holds_no_ack_back() {
    let (mut script, id) = Script::with_consumer();
    script.subscribe(id, 2, basic::Consume { no_ack: true, ..Default::default() });
    script.send_message(1, delivery(2, 1), &Message::default());
    assert!(matches!(script.events()[..], [Event::Delivered(_, _, None)]));

    for receipt in [fetch(&mut script, id, 3), script.deliver(id, 1, 4)] {
        assert!(script.machine.settle(receipt, Disposition::Ack));
    }
    assert_eq!(script.written(), ["1 basic.ack ..=4"]);
}

#[test]
fn a_delivery_over_the_size_limit_fails_alone() {
    let (mut script, id) = three_bytes_at_most();
    script.subscribe(id, 1, basic::Consume::default());
    script.send_message(1, delivery(1, 1), &Message::new("long"));
    let Event::Undeliverable(_, error, Some(large)) = script.events().remove(0) else { panic!() };
    assert!(matches!(error, Error::MessageTooLarge { size: 4, limit: 3 }));

    let next = script.deliver(id, 1, 2);
    script.machine.settle(next, Disposition::Ack);
    assert_eq!(script.written(), ["1 basic.ack 2"]);
    assert!(script.machine.is_unsettled(large));
}

#[test]
fn a_fetched_message_over_the_size_limit_is_requeued() {
    let (mut script, id) = three_bytes_at_most();
    script.call(id, basic::Get::default(), 1);
    script.send_message(1, got(1), &Message::new("long"));

    assert_eq!(script.reported(), ["call 1: MessageTooLarge"]);
    assert_eq!(script.written(), ["1 basic.get", "1 basic.nack 1"]);
}

#[test]
fn a_stream_is_never_asked_to_requeue() {
    let (mut script, id) = Script::with_channel();
    let arguments = FieldTable::builder().entry("x-stream-offset", "first").build().unwrap();
    script.subscribe(id, 1, basic::Consume { arguments, ..Default::default() });
    for (tag, disposition) in
        (1..).zip([Disposition::Requeue, Disposition::HandBack, Disposition::Reject])
    {
        let receipt = script.deliver(id, 1, tag);
        script.machine.settle(receipt, disposition);
    }
    assert_eq!(script.written(), ["1 basic.ack ..=3"]);
}

#[test]
fn a_recover_voids_all_that_was_delivered_before_its_reply() {
    let (mut script, id) = Script::with_consumer();
    let (acked, held) = (script.deliver(id, 1, 1), script.deliver(id, 1, 2));
    script.machine.settle(acked, Disposition::Ack);
    script.call(id, basic::Recover { requeue: true }, 1);
    script.send_message(1, delivery(1, 3), &Message::default());
    script.send(1, basic::RecoverOk);
    assert_eq!(script.reported(), ["call 1: basic.recover-ok"]);

    let again = script.deliver(id, 1, 4);
    assert!(!script.machine.settle(held, Disposition::Ack));
    assert!(script.machine.settle(again, Disposition::Ack));
    assert_eq!(script.written(), ["1 basic.ack ..=1", "1 basic.recover", "1 basic.ack 4"]);
}
