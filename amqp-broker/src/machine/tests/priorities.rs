//! Which message is next, and which consumer gets it.

use super::rig::*;

fn publish_ranked(rig: &mut Rig, id: ConnectionId, queue: &str, messages: &[(&str, u8)]) {
    for &(body, priority) in messages {
        rig.post(id, to(queue), with(body, Properties::builder().priority(priority)));
    }
}

fn consumer(rig: &mut Rig, queue: &str, priority: i32, prefetch: u16) -> ConnectionId {
    let (id, arguments) = (rig.connect(), table([("x-priority", priority.into())]));
    rig.set_up(
        id,
        [Method::from(qos(prefetch)), basic::Consume { arguments, ..consume(queue) }.into()],
    );
    id
}

#[test]
fn priorities_count_up_to_the_queues_maximum_and_survive_requeueing() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [declare_with("ranked", [("x-max-priority", 3.into())])]);
    for queue in ["q", "ranked"] {
        rig.publish(id, queue, "a");
        publish_ranked(&mut rig, id, queue, &[("b", 1), ("c", 3), ("d", 200), ("e", 0)]);
    }
    assert_eq!([rig.ready("q"), rig.ready("ranked")], ["abcde", "cdbae"]);
    rig.set_up(id, [(); 3].map(|()| get("ranked")));
    publish_ranked(&mut rig, id, "ranked", &[("f", 2)]);
    rig.send(id, nack(3, true, true));
    rig.send(id, consume("ranked"));
    assert_eq!(rig.received(id), "*c*df*bae");
}

#[test]
fn a_full_priority_queue_drops_its_head_however_urgent() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(
        id,
        [declare_with("ranked", [("x-max-priority", 9.into()), ("x-max-length", 2.into())])],
    );
    publish_ranked(&mut rig, id, "ranked", &[("a", 1), ("b", 9), ("c", 2)]);
    assert_eq!(rig.ready("ranked"), "ca");
}

#[test]
fn a_consumer_of_lower_priority_gets_only_what_the_others_have_no_room_for() {
    let (mut rig, id) = Rig::with_queue();
    let consumers =
        [(-1, 0), (5, 2), (5, 1)].map(|(rank, room)| consumer(&mut rig, "q", rank, room));
    rig.publish(id, "q", "abcd");
    rig.send(consumers[2], ack(1, false));
    rig.publish(id, "q", "ef");
    assert_eq!(consumers.map(|id| rig.received(id)), ["df", "ac", "be"]);
}

#[test]
fn a_single_active_consumer_keeps_the_queue_until_it_leaves() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [declare_with("solo", [("x-single-active-consumer", true.into())])]);
    let [first, second, preferred] =
        [(0, 1), (0, 0), (1, 0)].map(|(rank, room)| consumer(&mut rig, "solo", rank, room));
    rig.publish(id, "solo", "ab");
    assert_eq!((rig.received(first), rig.ready("solo")), ("a".into(), "b".into()));
    rig.machine.handle_disconnect(first, rig.now);
    rig.send(preferred, cancel("solo"));
    rig.publish(id, "solo", "c");
    assert_eq!([rig.received(preferred), rig.received(second)], ["*ab", "c"]);
    rig.assert_refuses(basic::Consume { exclusive: true, ..consume("solo") }, "channel 403");
}
