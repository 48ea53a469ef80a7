use crate::scene::{Scene, numbered};

#[test]
fn it_shows_the_first_messages_and_leaves_them_in_order() {
    for scene in Scene::everywhere() {
        scene.load(&numbered(1..=12));
        for (flags, shown) in [("", 10), ("-c 0", 0), ("-c 3", 3), ("--count 99", 12)] {
            let peeked = scene.ok(&format!("peek -q $q {flags}"));
            assert_eq!(peeked.said(&format!("Showed {shown} ")).stdout, numbered(1..=shown));
            scene.settles_at(12);
        }
        assert_eq!(scene.drain("$q"), numbered(1..=12));
    }
}

#[test]
fn a_dump_shows_the_headers_too() {
    let scene = Scene::embedded();
    scene.ok("publish -q q --declare -b one -H colour=red");
    let peeked = scene.ok("peek -q q -f dump").stdout;
    assert!(peeked.contains(r#"["colour",{"string":"red"}]"#), "{peeked}");
}

#[test]
fn a_misspelt_queue_is_named() {
    for scene in Scene::everywhere() {
        scene.run("peek -q $ordrs").exited(1).said(&scene.name("ordrs")).never_said("Showed");
    }
}

#[test]
fn a_quorum_queue_needs_force() {
    for scene in Scene::rabbitmq() {
        scene.ok("publish -q $q --declare --queue-type quorum -b one");
        let refused = scene.run("peek -q $q").exited(1).said("quorum queue").said("--force");
        assert_eq!(refused.stdout, "");
        assert_eq!(scene.ok("peek -q $q --force").stdout, "one\n");
        scene.settles_at(1);
    }
}

#[test]
fn a_stream_is_shown_from_its_start() {
    for scene in Scene::rabbitmq() {
        scene.ok("queue declare $q --type stream");
        scene.load(&numbered(1..=5));
        assert_eq!(scene.ok("peek -q $q -c 2").stdout, numbered(1..=2));
    }
}
