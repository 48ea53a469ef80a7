use super::rig::*;

#[test]
fn a_restart_keeps_only_what_rabbitmq_writes_to_disk() {
    let (mut rig, id) = Rig::with_queue();
    let kinds = ["classic", "quorum", "stream"];
    rig.set_up(id, kinds.map(|kind| typed(kind, kind, [])));
    for queue in kinds {
        for message in [Message::persistent("A"), Message::new("b"), Message::persistent("C")] {
            rig.post(id, to(queue), message);
        }
    }
    rig.set_up(id, [get("classic")]);
    rig.machine.restart(rig.now);

    rig.assert_closed(id, "connection 320");
    assert_eq!(rig.machine.queue("q"), None);
    assert_eq!(kinds.map(|queue| rig.ready(queue)), ["AC", "AbC", "AbC"]);
    let id = rig.connect();
    rig.send(id, consume("classic"));
    assert_eq!(rig.received(id), "*AC");
}
