use std::time::Duration;

use super::rig::*;

fn expiring(body: &str, millis: &str) -> Message {
    with(body, Properties::builder().expiration(millis))
}

#[test]
fn a_message_lives_for_the_shorter_of_its_own_time_and_its_queues() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [declare_with("brief", [("x-message-ttl", 100.into())])]);
    rig.post(id, to("brief"), expiring("a", "40"));
    rig.post(id, to("brief"), expiring("b", "500"));
    assert_eq!(rig.machine.poll_expiry(), Some(rig.now + Duration::from_millis(40)));
    for (millis, left) in [(39, "ab"), (1, "b"), (59, "b"), (1, "")] {
        rig.pass(millis);
        assert_eq!(rig.ready("brief"), left);
    }
    assert_eq!((rig.machine.poll_expiry(), rig.machine.memory_used()), (None, 0));
}

#[test]
fn an_expired_message_waits_behind_a_live_one_but_is_never_delivered() {
    let (mut rig, id) = Rig::with_queue();
    rig.publish(id, "q", "a");
    rig.post(id, to("q"), expiring("b", "10"));
    rig.publish(id, "q", "c");
    rig.pass(20);
    assert_eq!(rig.ready("q"), "abc");
    rig.send(id, consume("q"));
    assert_eq!(rig.received(id), "ac");
}

#[test]
fn a_time_of_zero_reaches_only_a_consumer_that_is_waiting_and_only_once() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [declare_with("now", [("x-message-ttl", 0.into())])]);
    rig.publish(id, "now", "a");
    rig.set_up(id, [Method::from(qos(2)), consume("now").into()]);
    rig.publish(id, "now", "bcd");
    rig.send(id, nack(2, true, true));
    assert_eq!((rig.received(id), rig.machine.memory_used()), ("bc".into(), 0));
}

#[test]
fn a_requeued_message_keeps_its_expiry_even_if_nobody_calls_the_timer() {
    let (mut rig, id) = Rig::with_queue();
    rig.post(id, to("q"), expiring("a", "100"));
    rig.send(id, get("q"));
    rig.pass(60);
    rig.send(id, nack(1, false, true));
    assert_eq!((rig.received(id), rig.ready("q")), ("a".into(), "a".into()));
    rig.now += Duration::from_millis(40);
    assert_eq!(rig.call(id, get("q")), [basic::GetEmpty::default().into()]);
}

#[test]
fn an_expiration_is_a_whole_number_of_milliseconds() {
    let (mut rig, id) = Rig::with_queue();
    rig.post(id, to("q"), expiring("a", "+050"));
    assert_eq!(rig.machine.messages("q"), [expiring("a", "50")]);
    for text in ["", "-1", "1.5", " 1", "315360000001", &"9".repeat(255)] {
        let id = rig.connect();
        rig.post(id, to("q"), expiring("b", text));
        rig.assert_closed(id, "channel 406 PRECONDITION_FAILED - invalid expiration");
    }
}

#[test]
fn a_queue_expires_once_nobody_declares_gets_or_consumes() {
    let (mut rig, id) = Rig::with_queue();
    let brief = declare_with("brief", [("x-expires", 100.into())]);
    let uses: [Method; 4] = [
        brief.clone().into(),
        passive("brief").into(),
        get("brief").into(),
        consume("brief").into(),
    ];
    rig.set_up(id, [brief]);
    for method in uses {
        rig.pass(99);
        rig.set_up(id, [method]);
    }
    rig.pass(1000);
    rig.set_up(id, [cancel("brief")]);
    rig.pass(99);
    rig.publish(id, "brief", "a");
    assert_eq!(rig.ready("brief"), "a");
    rig.pass(1);
    assert_eq!((rig.machine.queue("brief"), rig.machine.memory_used()), (None, 0));
}

#[test]
fn a_delivery_held_too_long_closes_its_channel() {
    let consumer_timeout = Some(Duration::from_secs(10));
    let mut rig = Rig::with_config(Config { consumer_timeout, ..Config::default() });
    let id = rig.connect();
    rig.set_up(id, [declare("q"), declare_with("strict", [("x-consumer-timeout", 50.into())])]);
    rig.set_up(id, [consume("q")]);
    rig.publish(id, "q", "a");
    rig.pass(9000);
    rig.publish(id, "q", "b");
    rig.send(id, ack(1, false));
    rig.pass(9999);
    assert_eq!(rig.names(id), ["basic.deliver"; 2]);
    rig.pass(1);
    rig.assert_closed(
        id,
        "channel 406 PRECONDITION_FAILED - delivery acknowledgement on channel 1",
    );
    assert_eq!(rig.ready("q"), "b");

    let id = rig.connect();
    rig.publish(id, "strict", "c");
    rig.send(id, get("strict"));
    rig.pass(50);
    rig.assert_closed(id, "channel 406");
}
