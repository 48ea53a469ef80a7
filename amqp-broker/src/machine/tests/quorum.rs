use super::rig::*;

/// A broker, and a client that has declared the quorum queue `q` with these arguments.
pub(super) fn with_quorum<const N: usize>(
    like: Like,
    arguments: [(&str, FieldValue); N],
) -> (Rig, ConnectionId) {
    let mut rig = Rig::like(like);
    let id = rig.connect();
    rig.set_up(id, [typed("q", "quorum", arguments)]);
    (rig, id)
}

fn rig<const N: usize>(arguments: [(&str, FieldValue); N]) -> (Rig, ConnectionId) {
    with_quorum(Like::RabbitMq4_2, arguments)
}

pub(super) fn publish_with_priorities(rig: &mut Rig, id: ConnectionId, messages: &[(&str, u8)]) {
    for &(body, priority) in messages {
        rig.post(id, to("q"), with(body, Properties::builder().priority(priority)));
    }
}

fn at_least_once() -> [(&'static str, FieldValue); 5] {
    [
        ("x-dead-letter-exchange", "".into()),
        ("x-dead-letter-routing-key", "dead".into()),
        ("x-dead-letter-strategy", "at-least-once".into()),
        ("x-overflow", "reject-publish".into()),
        ("x-max-length", 1.into()),
    ]
}

#[test]
fn by_default_a_message_is_delivered_21_times_and_then_dropped() {
    let (mut rig, id) = rig([]);
    rig.publish(id, "q", "a");
    rig.send(id, consume("q"));
    for count in 0..=20 {
        assert_eq!(rig.header_numbers(id, "x-delivery-count"), [Some(count).filter(|&it| it > 0)]);
        rig.send(id, nack(count as u64 + 1, false, true));
    }
    assert_eq!((rig.received(id), rig.machine.memory_used()), (String::new(), 0));
}

#[test]
fn a_lost_connection_spends_a_delivery_and_the_limit_dead_letters() {
    let (mut rig, id) =
        rig([("x-delivery-limit", 1.into()), ("x-dead-letter-exchange", "amq.fanout".into())]);
    rig.set_up(id, [Method::from(declare("dead")), bind("amq.fanout", "", "dead").into()]);
    rig.publish(id, "q", "a");
    for left in ["a", ""] {
        let consumer = rig.connect();
        rig.send(consumer, consume("q"));
        rig.machine.handle_disconnect(consumer, rig.now);
        assert_eq!(rig.ready("q"), left);
    }
    let dead = &rig.machine.messages("dead")[0];
    assert_eq!(dead.properties().header_str("x-first-death-reason"), Some("delivery_limit"));
}

#[test]
fn requeued_messages_go_first_in_the_order_of_their_return_unless_there_is_no_limit() {
    for (limit, order) in [(5, "bac"), (-1, "cba")] {
        let (mut rig, id) = rig([("x-delivery-limit", limit.into())]);
        rig.publish(id, "q", "abc");
        rig.set_up(id, [get("q"), get("q")]);
        [2, 1].into_iter().for_each(|tag| rig.send(id, nack(tag, false, true)));
        assert_eq!(rig.ready("q"), order);
    }
}

#[test]
fn what_was_fetched_by_get_comes_back_out_of_order_when_the_channel_closes() {
    let (mut rig, id) = rig([]);
    rig.publish(id, "q", "123456789ab");
    rig.set_up(id, vec![get("q"); 11]);
    rig.send(id, channel::Close::default());
    assert_eq!(rig.ready("q"), "1ab23456789");
}

#[test]
fn high_priorities_get_two_turns_in_three() {
    let (mut rig, id) = rig([]);
    let messages = [("a", 0), ("b", 4), ("A", 5), ("B", 9), ("C", 5), ("D", 5), ("E", 5), ("c", 1)];
    rig.publish(id, "q", "-");
    rig.set_up(id, [queue::Purge { queue: name("q"), ..Default::default() }]);
    publish_with_priorities(&mut rig, id, &messages);
    assert_eq!(rig.ready("q"), "ABaCDbEc");
    rig.send(id, consume("q"));
    assert_eq!(rig.received(id), "ABaCDbEc");
}

#[test]
fn a_consumer_without_a_prefetch_holds_2000() {
    let (mut rig, id) = rig([]);
    rig.publish(id, "q", &"a".repeat(2001));
    rig.send(id, consume("q"));
    assert_eq!((rig.received(id).len(), rig.ready("q")), (2000, "a".into()));
}

#[test]
fn the_single_active_consumer_gives_way_to_a_higher_priority_once_it_has_settled() {
    let (mut rig, first) = rig([("x-single-active-consumer", true.into())]);
    let second = rig.connect();
    rig.send(first, consume("q"));
    rig.publish(first, "q", "a");
    rig.send(
        second,
        basic::Consume { arguments: table([("x-priority", 1.into())]), ..consume("q") },
    );
    rig.publish(first, "q", "b");
    assert_eq!([first, second].map(|id| rig.received(id)), ["a", ""]);
    rig.send(first, ack(1, false));
    assert_eq!([first, second].map(|id| rig.received(id)), ["", "b"]);
    rig.send(second, cancel("q"));
    rig.publish(first, "q", "c");
    assert_eq!([first, second].map(|id| rig.received(id)), ["c", ""]);
}

#[test]
fn at_least_once_keeps_a_dead_letter_until_a_queue_accepts_it() {
    let (mut rig, id) = rig(at_least_once());
    rig.publish(id, "q", "ab");
    rig.set_up(id, [get("q"), get("q")]);
    rig.send(id, nack(2, true, false));
    rig.publish(id, "q", "c");
    assert_eq!(rig.ready("q"), "", "what it keeps counts towards its limit");

    let full = [("x-max-length", 1.into()), ("x-overflow", "reject-publish".into())];
    rig.set_up(id, [declare_with("dead", full)]);
    rig.pass(1000);
    assert_eq!(rig.ready("dead"), "a");
    rig.send(id, basic::Consume { no_ack: true, ..consume("dead") });
    rig.pass(1000);
    assert_eq!((rig.received(id), rig.machine.memory_used()), ("ab".into(), 0));
    rig.pass(1000);
    assert_eq!(rig.machine.poll_expiry(), None);
}

#[test]
fn retries_neither_multiply_a_dead_letter_nor_wear_it_out() {
    let [_, _, strategy, overflow, _] = at_least_once();
    let onwards = |exchange: &str| ("x-dead-letter-exchange", exchange.into());
    let ttl = || ("x-message-ttl", FieldValue::from(1));
    let (mut rig, id) = rig([onwards("amq.fanout"), strategy, overflow.clone(), ttl()]);
    let first = declare_with("first", [onwards("amq.direct"), ttl()]);
    let full = declare_with("full", [("x-max-length", 1.into()), overflow]);
    rig.set_up(id, [first, full, declare("late")]);
    let arguments = table([("x-delayed-type", "fanout".into())]);
    rig.set_up(id, [exchange::Declare { arguments, ..exchange("later", "x-delayed-message") }]);
    rig.set_up(id, [link("amq.fanout", "", "later")]);
    let bindings = [("amq.direct", "q"), ("amq.fanout", "full"), ("later", "late")];
    rig.set_up(id, bindings.map(|(exchange, queue)| bind(exchange, "first", queue)));

    rig.publish(id, "full", "-");
    let large = ("large", "x".repeat(100_000).into());
    rig.post(id, to("first"), with_headers("a", [large, ("x-delay", 10.into())]));
    rig.pass(200_000);
    rig.set_up(id, [get("full")]);
    rig.pass(1000);
    assert_eq!([rig.ready("full"), rig.ready("late")], ["a", "a"]);
}

#[test]
fn at_least_once_needs_reject_publish() {
    let [exchange, key, strategy, ..] = at_least_once();
    let (mut rig, id) = rig([exchange, key, strategy]);
    rig.publish(id, "q", "a");
    rig.set_up(id, [get("q")]);
    rig.send(id, nack(1, false, false));
    assert_eq!(rig.machine.memory_used(), 0);
}

#[test]
fn deleting_a_queue_frees_the_dead_letters_that_it_keeps() {
    let [exchange, key, strategy, overflow, _] = at_least_once();
    let (mut rig, id) = rig([exchange, key, strategy, overflow, ("x-message-ttl", 1.into())]);
    rig.publish(id, "q", &"a".repeat(100));
    rig.pass(1);
    assert!(rig.ready("q").is_empty() && rig.machine.memory_used() > 0);
    rig.set_up(id, [delete("q")]);
    assert_eq!((rig.machine.memory_used(), rig.machine.poll_expiry()), (0, None));
}

#[test]
fn an_ack_timeout_closes_the_channel_and_spends_a_delivery() {
    let (mut rig, id) = rig([("x-consumer-timeout", 500.into()), ("x-delivery-limit", 0.into())]);
    rig.publish(id, "q", "a");
    rig.send(id, consume("q"));
    rig.pass(500);
    rig.assert_closed(
        id,
        "channel 406 PRECONDITION_FAILED - delivery acknowledgement on channel 1",
    );
    assert_eq!(rig.ready("q"), "");
}
