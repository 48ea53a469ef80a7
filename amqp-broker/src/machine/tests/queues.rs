use super::rig::*;

fn bounded(length: FieldValue) -> queue::Declare {
    queue::Declare { arguments: table([("x-max-length", length)]), ..declare("short") }
}

#[test]
fn counts_leave_out_unacked_messages() {
    let (mut rig, id) = Rig::with_queue();
    rig.publish(id, "q", "abc");
    rig.send(id, qos(1));
    rig.call(id, consume("q"));
    let counts = queue::DeclareOk { queue: name("q"), message_count: 2, consumer_count: 1 };
    assert_eq!(rig.call(id, passive("q")), [counts.into()]);
    let purge = queue::Purge { queue: name("q"), ..Default::default() };
    assert_eq!(rig.call(id, purge), [queue::PurgeOk { message_count: 2 }.into()]);
    let state = rig.machine.queue("q").unwrap();
    assert_eq!((state.ready(), state.unacked(), state.consumers()), (0, 1, 1));
}

#[test]
fn an_empty_name_makes_a_queue_and_then_means_it() {
    let (mut rig, id) = Rig::with_queue();
    let [Method::QueueDeclareOk(declared)] = &rig.call(id, declare(""))[..] else { panic!() };
    let queue = declared.queue.to_str().unwrap();
    assert!(queue.starts_with("amq.gen-"));
    rig.publish(id, queue, "a");
    rig.send(id, get(""));
    assert_eq!(rig.received(id), "a");
    rig.assert_refuses(get(""), "channel 404 NOT_FOUND - no previously declared queue");
}

#[test]
fn bad_declarations_are_refused() {
    let (mut rig, id) = Rig::with_queue();
    rig.send(id, bounded(2_u8.into()));
    rig.send(id, bounded(2_i64.into()));
    assert_eq!(rig.names(id), ["queue.declare-ok"; 2]);
    rig.assert_refuses(
        queue::Declare { durable: true, ..declare("q") },
        "channel 406 PRECONDITION_FAILED - inequivalent arg 'durable' for queue 'q' in vhost '/': \
         received 'true' but current is 'false'",
    );
    rig.assert_refuses(declare("short"), "channel 406 PRECONDITION_FAILED - inequivalent");
    rig.assert_refuses(
        queue::Declare { queue: name("new"), ..bounded((-1).into()) },
        "channel 406 PRECONDITION_FAILED - invalid arg",
    );
    rig.assert_refuses(passive("missing"), "channel 404");
    rig.assert_refuses(declare("amq.mine"), "channel 403");
    let not_text = ShortStr::new("queue", [0xff]).unwrap();
    rig.assert_refuses(queue::Declare { queue: not_text, ..declare("") }, "connection 501");
}

#[test]
fn an_exclusive_queue_is_its_connections_and_ends_with_it() {
    let (mut rig, owner) = Rig::with_queue();
    rig.send(owner, queue::Declare { exclusive: true, ..declare("mine") });
    rig.assert_refuses(declare("mine"), "channel 405");
    rig.assert_refuses(consume("mine"), "channel 405");
    rig.assert_refuses(delete("mine"), "channel 405");
    rig.send(owner, channel::Close::default());
    assert!(rig.machine.queue("mine").is_some());
    rig.machine.handle_disconnect(owner, rig.now);
    assert_eq!(rig.machine.queue("mine"), None);
}

#[test]
fn an_auto_delete_queue_ends_with_its_last_consumer() {
    let (mut rig, first) = Rig::with_queue();
    let second = rig.connect();
    rig.send(first, queue::Declare { auto_delete: true, ..declare("brief") });
    rig.send(first, consume("brief"));
    rig.send(second, consume("brief"));
    rig.send(first, cancel("brief"));
    assert!(rig.machine.queue("brief").is_some());
    rig.send(second, channel::Close::default());
    assert_eq!(rig.machine.queue("brief"), None);
}

#[test]
fn deletion_can_be_conditional_and_repeated() {
    let (mut rig, id) = Rig::with_queue();
    rig.publish(id, "q", "ab");
    rig.send(id, qos(1));
    rig.call(id, consume("q"));
    rig.assert_refuses(queue::Delete { if_empty: true, ..delete("q") }, "channel 406");
    rig.assert_refuses(queue::Delete { if_unused: true, ..delete("q") }, "channel 406");
    let other = rig.connect();
    for message_count in [1, 0] {
        assert_eq!(rig.call(other, delete("q")), [queue::DeleteOk { message_count }.into()]);
    }
}

#[test]
fn deletion_cancels_consumers_and_what_they_hold_stays_out_of_a_new_queue() {
    let (mut rig, id) = Rig::with_queue();
    let other = rig.connect();
    rig.publish(id, "q", "ab");
    rig.call(id, consume("q"));
    rig.send(other, delete("q"));
    rig.send(other, declare("q"));
    assert_eq!(rig.methods(id), [basic::Cancel { no_wait: true, ..cancel("q") }.into()]);
    assert_eq!(rig.call(id, ack(1, false)), []);
    assert_eq!(rig.call(id, nack(2, false, true)), []);
    assert_eq!((rig.ready("q"), rig.machine.memory_used()), (String::new(), 0));
}

#[test]
fn a_full_queue_drops_only_what_no_consumer_takes() {
    let (mut rig, id) = Rig::with_queue();
    rig.send(id, bounded(2.into()));
    rig.send(id, qos(3));
    rig.send(id, consume("short"));
    rig.publish(id, "short", "abcdefg");
    assert_eq!((rig.received(id), rig.ready("short")), ("abc".into(), "fg".into()));
}

#[test]
fn a_requeued_message_is_dropped_from_a_full_queue_before_any_consumer_sees_it() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [Method::from(bounded(1.into())), qos(1).into(), consume("short").into()]);
    rig.publish(id, "short", "ab");
    rig.send(id, nack(1, false, true));
    assert_eq!((rig.received(id), rig.ready("short")), ("ab".into(), String::new()));
}

#[test]
fn known_arguments_are_checked_and_others_are_ignored() {
    let (mut rig, id) = Rig::with_queue();
    let invalid: [(_, FieldValue); 11] = [
        ("x-expires", 0.into()),
        ("x-message-ttl", i64::MAX.into()),
        ("x-max-length-bytes", "1".into()),
        ("x-max-priority", 256.into()),
        ("x-dead-letter-exchange", "x".repeat(256).into()),
        ("x-dead-letter-routing-key", "alone".into()),
        ("x-overflow", "spill".into()),
        ("x-single-active-consumer", 1.into()),
        ("x-queue-mode", "eager".into()),
        ("x-queue-type", "novel".into()),
        ("x-delivery-limit", 1.into()),
    ];
    for argument in invalid {
        let start = format!("channel 406 PRECONDITION_FAILED - invalid arg '{}'", argument.0);
        rig.assert_refuses(declare_with("new", [argument]), &start);
    }
    for argument in [("x-priority", "high".into()), ("x-stream-offset", 0.into())] {
        rig.assert_refuses(
            basic::Consume { arguments: table([argument]), ..consume("q") },
            "channel 406",
        );
    }
    let ignored = [("x-mine", 1.into()), ("x-queue-type", "classic".into())];
    rig.set_up(id, ["q", "new"].map(|queue| declare_with(queue, ignored.clone())));
}
