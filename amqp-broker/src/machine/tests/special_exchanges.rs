//! Exchanges that delay, and exchanges that hash.

use std::collections::BTreeMap;

use super::rig::*;

fn delayed(name: &str) -> exchange::Declare {
    let arguments = table([("x-delayed-type", "topic".into())]);
    exchange::Declare { arguments, ..exchange(name, "x-delayed-message") }
}

fn after(body: &str, delay: impl Into<FieldValue>) -> Message {
    with_headers(body, [("x-delay", delay.into())])
}

#[test]
fn a_delayed_message_is_returned_at_once_and_routed_when_it_is_due() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [delayed("later")]);
    rig.post(id, via("later", "a.b"), after("b", 200));
    rig.post(id, via("later", "a.b"), after("a", "100"));
    assert_eq!(rig.names(id), ["basic.return"; 2]);
    rig.set_up(id, [bind("later", "a.*", "q")]);
    rig.post(id, via("later", "a.b"), after("-", 0));
    rig.pass(99);
    assert_eq!(rig.ready("q"), "-");
    rig.pass(101);
    assert_eq!(rig.ready("q"), "-ab");
    assert_eq!(rig.machine.messages("q")[2].properties().header_i64("x-delay"), Some(-200));
    rig.set_up(id, [delete("q")]);
    assert_eq!(rig.machine.memory_used(), 0);
}

#[test]
fn a_message_is_delayed_once_however_many_such_exchanges_it_passes() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [delayed("one"), delayed("two")]);
    rig.set_up(id, [link("one", "#", "two"), link("two", "#", "one")]);
    rig.set_up(id, [bind("two", "#", "q")]);
    rig.post(id, via("one", ""), after("a", 100));
    rig.pass(100);
    assert_eq!((rig.ready("q"), rig.machine.poll_expiry()), ("a".into(), None));
}

#[test]
fn a_delayed_exchange_needs_a_type_to_route_by() {
    let (mut rig, _) = Rig::with_queue();
    rig.assert_refuses(exchange("x", "x-delayed-message"), "channel 406");
    for kind in ["x-delayed-message", "novel"] {
        let arguments = table([("x-delayed-type", kind.into())]);
        rig.assert_refuses(exchange::Declare { arguments, ..delayed("x") }, "channel 406");
    }
}

/// The queue that each of 1,000 routing keys leads to.
fn placement(
    rig: &mut Rig,
    id: ConnectionId,
    queues: &[&'static str],
) -> BTreeMap<String, &'static str> {
    for key in (0..1000).map(|number| number.to_string()) {
        rig.post(id, via("x", &key), Message::new(key.clone()));
    }
    let mut placement = BTreeMap::new();
    for &queue in queues {
        for message in rig.machine.messages(queue) {
            let key = String::from_utf8_lossy(message.body()).into();
            assert_eq!(placement.insert(key, queue), None, "one queue gets each");
        }
        rig.set_up(id, [queue::Purge { queue: name(queue), ..Default::default() }]);
    }
    assert_eq!(placement.len(), 1000);
    placement
}

#[test]
fn a_consistent_hash_shares_by_weight_and_a_new_queue_moves_no_key_between_the_others() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, ["heavy", "new"].map(declare));
    rig.set_up(id, [exchange("x", "x-consistent-hash")]);
    rig.set_up(id, [bind("x", "1", "q"), bind("x", "3", "heavy")]);
    let before = placement(&mut rig, id, &["q", "heavy"]);
    assert!((650..850).contains(&before.values().filter(|queue| **queue == "heavy").count()));

    rig.set_up(id, [bind("x", "2", "new")]);
    let after = placement(&mut rig, id, &["q", "heavy", "new"]);
    assert!(after.iter().all(|(key, queue)| *queue == "new" || before[key] == *queue));
    assert_ne!(after, before);
    rig.set_up(id, [unbind(bind("x", "2", "new"))]);
    assert_eq!(placement(&mut rig, id, &["q", "heavy"]), before);
}

#[test]
fn a_hash_of_a_header_ignores_the_routing_key() {
    let (mut rig, id) = Rig::with_queue();
    let arguments = table([("hash-header", "tenant".into())]);
    rig.set_up(id, [exchange::Declare { arguments, ..exchange("x", "x-consistent-hash") }]);
    rig.set_up(
        id,
        [
            Method::from(declare("other")),
            bind("x", "1", "q").into(),
            bind("x", "1", "other").into(),
        ],
    );
    for tenant in 'a'..='z' {
        for key in ["1", "2", "3"] {
            rig.post(
                id,
                via("x", key),
                with_headers(&tenant.to_string(), [("tenant", tenant.to_string().into())]),
            );
        }
    }
    let (some, others) = (rig.ready("q"), rig.ready("other"));
    assert!(!some.is_empty() && !others.is_empty() && !some.chars().any(|it| others.contains(it)));
}

#[test]
fn a_modulus_hash_came_with_4_3() {
    Rig::with_queue().0.assert_refuses(exchange("x", "x-modulus-hash"), "channel 406");
    let mut rig = Rig::like(Like::RabbitMq4_3);
    let id = rig.connect();
    rig.set_up(id, ["a", "b"].map(|queue| typed(queue, "classic", [])));
    rig.set_up(id, [exchange("x", "x-modulus-hash")]);
    rig.set_up(id, [bind("x", "", "a"), bind("x", "", "b")]);
    let placed = placement(&mut rig, id, &["a", "b"]);
    assert!((400..600).contains(&placed.values().filter(|queue| **queue == "a").count()));
}
