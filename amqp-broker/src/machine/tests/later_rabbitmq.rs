//! What RabbitMQ 4.3 does otherwise.

use super::quorum::{publish_with_priorities, with_quorum};
use super::rig::*;
use crate::Permissions;

fn rig<const N: usize>(arguments: [(&str, FieldValue); N]) -> (Rig, ConnectionId) {
    with_quorum(Like::RabbitMq4_3, arguments)
}

fn reject(delivery_tag: u64) -> basic::Reject {
    basic::Reject { delivery_tag, requeue: true }
}

#[test]
fn it_announces_rabbitmq_only_when_asked_to() {
    let announced = |like| {
        let mut rig = Rig::with_config(Config { like, ..Config::default() });
        let id = rig.machine.accept(rig.now);
        rig.send_bytes(id, &PROTOCOL_HEADER);
        let [Method::ConnectionStart(start)] = &rig.methods(id)[..] else { panic!() };
        let text = |key| start.server_properties.get(key).unwrap().as_str().unwrap().to_owned();
        format!("{} {}", text("product"), text("version"))
    };
    assert!(announced(None).starts_with("Leveret "));
    assert!(announced(Some(Like::RabbitMq4_2)).starts_with("RabbitMQ 4.2."));
    assert!(announced(Some(Like::RabbitMq4_3)).starts_with("RabbitMQ 4.3."));
}

#[test]
fn deprecated_features_are_refused() {
    let (mut rig, id) = rig([]);
    rig.assert_refuses(
        declare("new"),
        "connection 541 INTERNAL_ERROR - Feature `transient_nonexcl",
    );
    rig.set_up(id, [queue::Declare { exclusive: true, ..declare("private") }]);
    for argument in [
        ("x-queue-mode", "lazy".into()),
        ("x-queue-version", 1.into()),
        ("x-consumer-timeout", 1.into()),
    ] {
        rig.assert_refuses(typed("new", "classic", [argument]), "channel 406");
    }
    rig.assert_refuses(
        exchange("x", "x-delayed-message"),
        "channel 406 PRECONDITION_FAILED - unknown",
    );
}

#[test]
fn a_global_prefetch_acts_for_each_consumer() {
    let (mut rig, id) = rig([]);
    rig.publish(id, "q", "abc");
    rig.set_up(id, [basic::Qos { global: true, ..qos(1) }]);
    rig.send(id, consume("q"));
    rig.send(id, basic::Consume { consumer_tag: name("other"), ..consume("q") });
    assert_eq!(rig.received(id), "ab");
}

#[test]
fn a_passive_declare_needs_some_permission() {
    let mut config = Config { like: Some(Like::RabbitMq4_3), ..Config::default() };
    config.access.permit("guest", "/", Permissions::none().write("amq.topic"));
    let mut rig = Rig::with_config(config);
    let (id, lookup) =
        (rig.connect(), |name| exchange::Declare { passive: true, ..exchange(name, "") });
    rig.set_up(id, [lookup("amq.topic")]);
    rig.assert_refuses(lookup("amq.direct"), "channel 403");
    rig.assert_refuses(passive("missing"), "channel 403");
}

#[test]
fn a_nack_does_not_count_towards_the_delivery_limit_and_a_reject_does() {
    let (mut rig, id) = rig([("x-delivery-limit", 1.into())]);
    rig.publish(id, "q", "a");
    rig.call(id, consume("q"));
    (1..=3).for_each(|tag| rig.send(id, nack(tag, false, true)));
    assert_eq!(rig.header_numbers(id, "x-acquired-count"), [Some(1), Some(2), Some(3)]);
    rig.send(id, nack(4, false, true));
    rig.send(id, reject(5));
    assert_eq!(rig.header_numbers(id, "x-delivery-count"), [None, Some(1)]);
    rig.send(id, reject(6));
    assert_eq!((rig.received(id), rig.machine.memory_used()), (String::new(), 0));
}

#[test]
fn quorum_priorities_are_strict() {
    let (mut rig, id) = rig([]);
    rig.publish(id, "q", "-");
    publish_with_priorities(&mut rig, id, &[("a", 3), ("b", 5), ("c", 31), ("d", 200), ("e", 6)]);
    assert_eq!(rig.ready("q"), "cdeb-a");
}

#[test]
fn a_retry_waits_longer_after_each_failure_up_to_its_maximum() {
    let (mut rig, id) = rig([
        ("x-delayed-retry-type", "failed".into()),
        ("x-delayed-retry-min", 100.into()),
        ("x-delayed-retry-max", 250.into()),
    ]);
    rig.publish(id, "q", "a");
    rig.call(id, consume("q"));
    for (tag, delay) in (1..).zip([100, 200, 250]) {
        rig.send(id, reject(tag));
        rig.pass(delay - 1);
        assert_eq!(rig.received(id), "");
        rig.pass(1);
        assert_eq!(rig.received(id), "*a");
    }
    rig.send(id, nack(4, false, true));
    assert_eq!(rig.received(id), "*a", "a nack is no failure");
    rig.send(id, reject(5));
    let purged = rig.call(id, queue::Purge { queue: name("q"), ..Default::default() });
    assert_eq!(purged, [queue::PurgeOk { message_count: 1 }.into()]);
    assert_eq!(rig.machine.memory_used(), 0);
}

#[test]
fn an_ack_timeout_requeues_and_cancels_and_a_late_ack_revives_the_consumer() {
    let (mut rig, id) = rig([("x-consumer-timeout", 500.into())]);
    rig.publish(id, "q", "ab");
    rig.call(id, consume("q"));
    rig.pass(500);
    assert_eq!((rig.names(id), rig.ready("q")), (vec!["basic.cancel"], "ab".into()));
    rig.send(id, ack(1, false));
    assert_eq!(rig.names(id), [""; 0]);
    rig.send(id, ack(2, false));
    assert_eq!(rig.received(id), "*a*b");

    rig.pass(500);
    rig.send(id, basic::CancelOk { consumer_tag: name("q") });
    rig.send(id, ack(4, true));
    assert_eq!((rig.names(id), rig.ready("q")), (vec!["basic.cancel"], "ab".into()));
}

#[test]
fn a_consumer_may_set_its_own_timeout_and_a_get_that_times_out_closes_the_channel() {
    let (mut rig, id) = rig([("x-consumer-timeout", 500.into())]);
    rig.publish(id, "q", "ab");
    rig.set_up(id, [get("q")]);
    let arguments = table([("x-consumer-timeout", 100.into())]);
    rig.call(id, basic::Consume { arguments, ..consume("q") });
    rig.pass(100);
    assert_eq!((rig.names(id), rig.ready("q")), (vec!["basic.cancel"], "b".into()));
    rig.pass(400);
    rig.assert_closed(id, "channel 406");
    assert_eq!(rig.ready("q"), "ba");
}

#[test]
fn a_consumer_that_has_timed_out_is_not_listed_and_does_not_outlive_its_queue() {
    let (mut rig, id) = rig([("x-consumer-timeout", 100.into())]);
    rig.publish(id, "q", "a");
    rig.call(id, consume("q"));
    rig.pass(100);
    rig.call(id, delete("q"));
    for _ in 0..2 {
        let view = rig.machine.connections[&id].view().unwrap();
        assert!(view.channels().all(|channel| channel.consumers.is_empty()));
        rig.send(id, ack(0, true));
    }
}

#[test]
fn other_queues_have_no_ack_timeout() {
    let consumer_timeout = Some(std::time::Duration::from_secs(1));
    let mut rig = Rig::with_config(Config {
        like: Some(Like::RabbitMq4_3),
        consumer_timeout,
        ..Config::default()
    });
    let id = rig.connect();
    rig.set_up(id, [typed("q", "classic", [])]);
    rig.publish(id, "q", "a");
    rig.call(id, consume("q"));
    rig.pass(3_600_000);
    assert_eq!(rig.names(id), [""; 0]);
}
