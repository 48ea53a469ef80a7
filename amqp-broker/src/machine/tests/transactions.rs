use super::rig::*;

fn transactional(ready: &str) -> (Rig, ConnectionId) {
    let (mut rig, id) = Rig::with_queue();
    rig.publish(id, "q", ready);
    rig.set_up(id, [tx::Select]);
    (rig, id)
}

#[test]
fn publishes_and_returns_wait_for_the_commit() {
    let (mut rig, id) = transactional("");
    rig.publish(id, "q", "ab");
    rig.publish(id, "missing", "c");
    assert_eq!((rig.ready("q"), rig.names(id)), (String::new(), vec![]));
    rig.send(id, tx::Commit);
    assert_eq!(
        (rig.ready("q"), rig.names(id)),
        ("ab".into(), vec!["basic.return", "tx.commit-ok"])
    );
    rig.publish(id, "q", "d");
    rig.set_up(id, [Method::from(tx::Rollback), tx::Commit.into()]);
    assert_eq!(rig.ready("q"), "ab");
}

#[test]
fn a_rollback_leaves_deliveries_unacked() {
    let (mut rig, id) = transactional("abc");
    rig.set_up(id, [Method::from(qos(2)), consume("q").into()]);
    rig.send(id, ack(2, true));
    assert_eq!(rig.call(id, tx::Rollback), [tx::RollbackOk.into()]);
    rig.send(id, ack(1, false));
    rig.send(id, nack(2, false, true));
    assert_eq!(rig.received(id), "");
    rig.send(id, tx::Commit);
    assert_eq!(rig.received(id), "*bc");
}

#[test]
fn closing_abandons_a_transaction() {
    let (mut rig, id) = transactional("a");
    let before = rig.machine.memory_used();
    rig.send(id, get("q"));
    rig.send(id, ack(1, false));
    rig.publish(id, "q", "b");
    rig.send(id, ack(1, false));
    rig.assert_closed(id, "channel 406 PRECONDITION_FAILED - unknown delivery tag 1");
    assert_eq!((rig.ready("q"), rig.machine.memory_used()), ("a".into(), before));
}

#[test]
fn a_message_is_routed_when_it_is_published() {
    let (mut rig, id) = transactional("");
    rig.set_up(id, [bind("amq.fanout", "", "q")]);
    rig.post(id, via("amq.fanout", ""), Message::new("a"));
    rig.set_up(id, [Method::from(unbind(bind("amq.fanout", "", "q"))), tx::Commit.into()]);
    assert_eq!(rig.ready("q"), "a");
}

#[test]
fn a_refusing_queue_fails_the_commit_and_the_rest_is_kept() {
    let (mut rig, id) = transactional("");
    let limit = [("x-max-length", 1.into()), ("x-overflow", "reject-publish".into())];
    rig.set_up(id, [declare_with("short", limit)]);
    let consumer = rig.connect();
    rig.set_up(consumer, [Method::from(qos(2)), consume("short").into()]);
    rig.publish(id, "short", "abcd");
    rig.publish(id, "q", "e");
    rig.send(id, tx::Commit);
    assert_eq!(rig.closed(id), "channel 406 PRECONDITION_FAILED - partial tx completion");
    assert_eq!([rig.received(consumer), rig.ready("short"), rig.ready("q")], ["ab", "c", "e"]);
}

#[test]
fn a_channel_has_transactions_or_confirms() {
    let (mut rig, id) = transactional("");
    rig.send(id, confirm::Select::default());
    rig.assert_closed(id, "channel 406 PRECONDITION_FAILED - cannot switch from tx to confirm");
    let id = rig.connect();
    rig.send(id, confirm::Select::default());
    rig.send(id, tx::Select);
    rig.assert_closed(id, "channel 406 PRECONDITION_FAILED - cannot switch from confirm to tx");
    rig.assert_refuses(tx::Commit, "channel 406");
    rig.assert_refuses(tx::Rollback, "channel 406");
}

#[test]
fn a_commit_fails_if_its_queue_was_replaced_or_deleted() {
    for (declared, expected) in [("q", "channel 406"), ("other", "connection 506")] {
        let (mut rig, id) = transactional("");
        rig.publish(id, "q", "ab");
        rig.set_up(id, [Method::from(delete("q")), declare(declared).into()]);
        rig.send(id, tx::Commit);
        rig.assert_closed(id, expected);
        assert_eq!(rig.machine.memory_used(), 0);
    }
}

#[test]
fn a_failed_commit_still_settles_and_delivers() {
    let (mut rig, id) = transactional("ab");
    rig.set_up(id, [Method::from(qos(1)), consume("q").into()]);
    rig.machine.nack_publishes(true);
    rig.publish(id, "q", "c");
    rig.send(id, ack(1, false));
    rig.send(id, tx::Commit);
    assert_eq!(
        (rig.names(id), rig.ready("q")),
        (vec!["basic.deliver", "channel.close"], "b".into())
    );
}
