use super::rig::*;

fn publish_large(rig: &mut Rig, id: ConnectionId, queue: &str, count: usize, bytes: usize) {
    let message = Message::new(queue.repeat(bytes / queue.len()));
    rig.send_bytes(id, &publication(&to(queue), &message).repeat(count));
}

#[test]
fn the_memory_limit_blocks_publishers_until_consumers_make_room() {
    let mut rig = Rig::new(Limits { memory_bytes: 100_000, ..Limits::default() });
    let (publisher, consumer) = (rig.connect(), rig.connect());
    rig.call(publisher, declare("q"));
    publish_large(&mut rig, publisher, "q", 12, 10_000);
    let blocked = connection::Blocked { reason: name("low on memory") };
    assert_eq!(rig.methods(publisher), [blocked.into()]);
    assert_eq!(
        (rig.machine.socket_state(publisher), rig.machine.messages("q").len()),
        (SocketState::Paused, 10)
    );

    rig.call(consumer, consume("q"));
    rig.send(consumer, ack(1, false));
    assert_eq!(rig.methods(publisher), []);
    rig.send(consumer, ack(5, true));
    assert_eq!(rig.names(publisher), ["connection.unblocked"]);
    assert_eq!(rig.names(consumer), ["basic.deliver"; 2]);
}

#[test]
fn a_blocked_connection_gets_heartbeats_and_is_neither_read_nor_timed_out() {
    let (mut rig, id) = Rig::with_queue();
    rig.machine.block("disk");
    assert_eq!(rig.call(id, qos(1)), [basic::QosOk.into()]);
    rig.publish(id, "q", "a");
    assert_eq!(rig.call(id, qos(1)), [connection::Blocked { reason: name("disk") }.into()]);
    assert_eq!(rig.wait(id, 100), vec![Frame::Heartbeat; 20]);
    assert_eq!(rig.ready("q"), "");
    rig.machine.unblock(rig.now);
    assert_eq!(rig.names(id), ["connection.unblocked", "basic.qos-ok"]);
    rig.wait(id, 29);
    assert_eq!((rig.machine.connections(), rig.ready("q")), (1, "a".into()));
}

#[test]
fn a_slow_consumer_is_sent_only_what_it_has_room_for() {
    let (mut rig, publisher) = Rig::with_queue();
    let consumer = rig.connect();
    rig.send(consumer, basic::Consume { no_ack: true, ..consume("q") });
    publish_large(&mut rig, publisher, "q", 1000, 1000);
    assert!(rig.machine.queue("q").unwrap().ready() > 700);
    assert_eq!(rig.received(consumer).len(), 1000 * 1000);
}

#[test]
fn a_slow_connections_queues_take_turns_and_it_is_still_read() {
    let (mut rig, id) = Rig::with_queue();
    rig.send(id, declare("r"));
    for queue in ["q", "r"] {
        publish_large(&mut rig, id, queue, 4, 2 << 20);
        rig.send(id, consume(queue));
    }
    assert_eq!(rig.machine.socket_state(id), SocketState::Open);
    (0..4).for_each(|_| _ = rig.read_once(id));
    assert_eq!(["q", "r"].map(|queue| rig.machine.queue(queue).unwrap().unacked()), [3, 2]);
}

#[test]
fn a_client_that_never_reads_is_no_longer_read() {
    let (mut rig, id) = Rig::with_queue();
    publish_large(&mut rig, id, "missing", 500, 7000);
    assert_eq!(rig.machine.socket_state(id), SocketState::Paused);
    let first_batch = rig.read_once(id).unwrap().len() / 3;
    assert!(first_batch < 160, "{first_batch} returns were waiting");
    assert_eq!(rig.names(id).len(), 500 - first_batch);
    assert_eq!(rig.machine.socket_state(id), SocketState::Open);
}

#[test]
fn a_message_counts_once_however_many_queues_hold_it_and_until_the_last_lets_go() {
    let (mut rig, id) = Rig::with_queue();
    let dying = [("x-dead-letter-exchange", "amq.direct".into()), ("x-message-ttl", 0.into())];
    rig.set_up(id, [declare_with("r", dying), declare("dead")]);
    rig.set_up(
        id,
        [bind("amq.fanout", "", "q"), bind("amq.fanout", "", "r"), bind("amq.direct", "", "dead")],
    );
    rig.post(id, via("amq.fanout", ""), Message::new(vec![0; 100_000]));
    for queue in ["q", "dead"] {
        assert!((100_000..105_000).contains(&rig.machine.memory_used()));
        rig.set_up(id, [delete(queue)]);
    }
    assert_eq!(rig.machine.memory_used(), 0);
}

#[test]
fn expiry_unblocks_publishers() {
    let mut rig = Rig::new(Limits { memory_bytes: 100_000, ..Limits::default() });
    let id = rig.connect();
    rig.set_up(id, [declare_with("q", [("x-message-ttl", 10.into())])]);
    publish_large(&mut rig, id, "q", 12, 10_000);
    rig.pass(10);
    assert_eq!(rig.names(id), ["connection.blocked", "connection.unblocked"]);
    assert_eq!(rig.machine.messages("q").len(), 2);
}

#[test]
fn transactions_block_publishers_and_are_given_up_if_nothing_else_could_end_that() {
    let mut rig = Rig::new(Limits { memory_bytes: 100_000, ..Limits::default() });
    let [small, large] = [(); 2].map(|()| rig.connect());
    for (id, count) in [(small, 2), (large, 20), (small, 1)] {
        rig.set_up(id, [Method::from(declare("q")), tx::Select.into()]);
        publish_large(&mut rig, id, "q", count, 10_000);
    }
    rig.send(small, tx::Commit);
    rig.pass(9999);
    assert_eq!([rig.names(small), rig.names(large)], [["connection.blocked"]; 2]);
    assert!(rig.machine.memory_used() < 110_000);
    rig.pass(1);
    assert_eq!(rig.names(large), ["channel.close", "connection.unblocked"]);
    assert_eq!(rig.names(small), ["connection.unblocked", "tx.commit-ok"]);
    assert_eq!(rig.machine.messages("q").len(), 3);
}

#[test]
fn a_blocked_transaction_waits_while_consumers_could_make_room() {
    let mut rig = Rig::new(Limits { memory_bytes: 100_000, ..Limits::default() });
    let id = rig.connect();
    rig.set_up(id, [declare("q")]);
    publish_large(&mut rig, id, "q", 5, 10_000);
    rig.set_up(id, [tx::Select]);
    publish_large(&mut rig, id, "q", 6, 10_000);
    rig.pass(3_600_000);
    assert_eq!(rig.names(id), ["connection.blocked"]);
}
