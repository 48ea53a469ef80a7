use super::rig::*;

/// A consumer that has been sent `bodies`, with tags from 1.
fn holding(bodies: &str) -> (Rig, ConnectionId) {
    let (mut rig, id) = Rig::with_queue();
    rig.publish(id, "q", bodies);
    rig.send(id, consume("q"));
    assert_eq!(rig.received(id), bodies);
    (rig, id)
}

#[test]
fn prefetch_limits_each_later_consumer_that_acks() {
    let (mut rig, id) = Rig::with_queue();
    rig.publish(id, "q", "abcdefg");
    rig.send(id, qos(2));
    rig.send(id, consume("q"));
    rig.send(id, qos(1));
    assert_eq!(rig.received(id), "ab");
    rig.send(id, ack(2, true));
    assert_eq!(rig.received(id), "cd");
    rig.send(id, basic::Consume { consumer_tag: name(""), no_ack: true, ..consume("q") });
    assert_eq!(rig.received(id), "efg");
    assert_eq!(rig.machine.queue("q").unwrap().unacked(), 2);
}

#[test]
fn consumers_take_turns_unless_full() {
    let (mut rig, first) = Rig::with_queue();
    let second = rig.connect();
    rig.send(first, consume("q"));
    rig.send(second, qos(2));
    rig.send(second, consume("q"));
    rig.publish(first, "q", "abcdefg");
    assert_eq!([rig.received(first), rig.received(second)], ["acefg", "bd"]);
}

#[test]
fn only_an_unsettled_tag_may_be_named() {
    let cases = [
        (vec![ack(2, false), ack(3, true), ack(0, true), ack(0, true)], None),
        (vec![ack(1, false), ack(1, false)], Some(1)),
        (vec![ack(3, false), ack(3, true)], Some(3)),
        (vec![ack(2, true), nack(1, false, true)], Some(1)),
        (vec![ack(5, true)], Some(5)),
        (vec![ack(0, false)], Some(0)),
    ];
    for (methods, unknown) in cases {
        let (mut rig, id) = holding("abcd");
        methods.into_iter().for_each(|method| rig.send(id, method));
        match unknown {
            Some(tag) => assert_eq!(
                rig.closed(id),
                format!("channel 406 PRECONDITION_FAILED - unknown delivery tag {tag}")
            ),
            None => assert_eq!((rig.methods(id), rig.machine.memory_used()), (vec![], 0)),
        }
    }
}

#[test]
fn messages_return_to_their_places_in_whatever_order_they_are_given_back() {
    let (mut rig, id) = holding("abcd");
    rig.send(id, cancel("q"));
    rig.publish(id, "q", "e");
    rig.send(id, basic::Reject { delivery_tag: 3, requeue: true });
    rig.send(id, nack(1, false, true));
    rig.send(id, nack(2, false, false));
    rig.send(id, channel::Close::default());
    let other = rig.connect();
    rig.send(other, consume("q"));
    assert_eq!(rig.received(other), "*a*c*de");
}

#[test]
fn a_lost_connections_messages_go_to_the_next_consumer() {
    let (mut rig, id) = holding("ab");
    let other = rig.connect();
    rig.send(other, consume("q"));
    rig.machine.handle_disconnect(id, rig.now);
    assert_eq!(rig.received(other), "*a*b");
}

#[test]
fn recover_redelivers_under_new_tags() {
    let (mut rig, id) = holding("ab");
    rig.send(id, basic::Recover { requeue: true });
    assert_eq!(rig.received(id), "*a*b");
    assert_eq!(rig.call(id, ack(4, true)), []);
    assert_eq!(rig.machine.memory_used(), 0);
}

#[test]
fn get_counts_what_is_left() {
    let (mut rig, id) = Rig::with_queue();
    assert_eq!(rig.call(id, get("q")), [basic::GetEmpty::default().into()]);
    rig.publish(id, "q", "ab");
    let (routing_key, delivery_tag, message_count) = (name("q"), 1, 1);
    let got = basic::GetOk { routing_key, delivery_tag, message_count, ..Default::default() };
    assert_eq!(rig.call(id, basic::Get { no_ack: true, ..get("q") }), [got.into()]);
    rig.send(id, ack(1, false));
    rig.assert_closed(id, "channel 406");
}

#[test]
fn consumers_can_conflict() {
    let (mut rig, id) = holding("");
    let exclusive = basic::Consume { exclusive: true, ..consume("q") };
    rig.assert_refuses(exclusive.clone(), "channel 403");
    rig.send(id, consume("q"));
    rig.assert_closed(id, "connection 530");
    let owner = rig.connect();
    rig.send(owner, exclusive);
    rig.assert_refuses(consume("q"), "channel 403");
}

#[test]
fn a_cancelled_consumer_gets_no_more_but_can_ack() {
    let (mut rig, id) = holding("a");
    rig.machine.record_events();
    rig.machine.cancel_consumers("q", rig.now);
    rig.publish(id, "q", "b");
    rig.send(id, ack(1, false));
    assert_eq!(rig.names(id), ["basic.cancel"]);
    let events = [
        Event::Enqueued { queue: name("q"), message: Message::new("b") },
        Event::Removed { queue: name("q"), message: Message::new("a"), cause: Removal::Acked },
    ];
    assert_eq!(rig.events(), events);
}

#[test]
fn a_global_prefetch_is_shared_and_applies_at_once() {
    let (mut rig, id) = holding("a");
    let global = |count| basic::Qos { global: true, ..qos(count) };
    rig.set_up(id, [Method::from(declare("r")), consume("r").into(), global(2).into()]);
    rig.publish(id, "r", "bcd");
    rig.publish(id, "q", "ef");
    assert_eq!(rig.received(id), "b");
    let steps = [
        (ack(1, false), "c"),
        (global(3).into(), "e"),
        (global(1).into(), ""),
        (qos(9).into(), "df"),
    ];
    for (method, expected) in steps {
        rig.send(id, method);
        assert_eq!(rig.received(id), expected);
    }
}

#[test]
fn only_a_client_that_asked_is_told_of_a_cancel() {
    let (mut rig, other) = Rig::with_queue();
    let start = connection::StartOk { client_properties: table([]), ..login("ANONYMOUS", b"") };
    let id = rig.connect_with(start, tuning());
    rig.set_up(id, [consume("q")]);
    rig.set_up(other, [delete("q")]);
    assert_eq!(rig.methods(id), []);
}
