//! Replies whose code does not mean what it usually does.

use crate::relay::{EXCHANGE_DECLARE, QUEUE_DECLARE, QUEUE_DELETE, QUEUE_PURGE, refusing};
use crate::scene::Scene;

fn without_passive_declares(scene: &Scene) -> String {
    let text =
        "ACCESS_REFUSED - configure access to queue 'q' in vhost '/' refused for user 'guest'";
    refusing(scene, &[QUEUE_DECLARE, EXCHANGE_DECLARE], 403, text)
}

#[test]
fn a_queue_whose_node_is_down_is_not_called_missing() {
    let scene = Scene::embedded();
    scene.load("kept\n");
    let text = "NOT_FOUND - home node 'rabbit@a' of durable queue 'q' in vhost '/' is down or inaccessible";
    let url = refusing(&scene, &[QUEUE_DECLARE, QUEUE_DELETE, QUEUE_PURGE], 404, text);
    for command in ["queue delete q", "queue info q", "queue purge q", "bench -q q -c 1"] {
        let failed = scene.run(&format!("{command} -u {url}")).exited(1);
        failed.said("is down").said("its messages still exist").never_said("no queue");
    }
    assert_eq!(scene.drain("q"), "kept\n");
}

#[test]
fn a_delete_that_may_not_look_first_does_not_claim_that_there_was_something() {
    let scene = Scene::embedded();
    let url = without_passive_declares(&scene);
    scene.load("one\n");
    scene.ok("exchange declare q");
    for kind in ["queue", "exchange"] {
        scene.ok(&format!("{kind} delete q -u {url}")).said("if there was one");
        scene.ok(&format!("{kind} delete q")).said("There is no");
    }
}

#[test]
fn a_job_that_may_not_look_first_tries_its_work() {
    let scene = Scene::embedded();
    let url = without_passive_declares(&scene);
    scene.ok("queue declare q");
    scene.feed(&format!("roundtrip -u {url}"), "one\n").exited(0).said("The digests are equal");
    scene.ok(&format!("publish -q q -b one -u {url}"));
    assert_eq!(scene.ok(&format!("consume -q q -c 1 -u {url}")).stdout, "one\n");
}

#[test]
fn a_bench_that_may_not_look_first_uses_what_it_is_given_and_leaves_it() {
    let scene = Scene::embedded();
    let url = without_passive_declares(&scene);
    scene.ok("queue declare q");
    scene.ok("exchange declare x");
    scene.ok("queue bind q -e x -r key");
    for flags in ["-q q -e x", "publish -q q", "publish -e x -r key", "consume -q q"] {
        scene.ok(&format!("bench {flags} -c 5 -u {url}"));
    }
    scene.settles_at(5);
    scene.ok("exchange delete x").said("Deleted");
}

#[test]
fn a_crashed_queue_is_deleted_only_without_conditions_and_its_count_is_unknown() {
    let scene = Scene::embedded();
    scene.ok("queue declare q");
    let text = "NOT_FOUND - queue 'q' in vhost '/' has crashed and failed to restart";
    let delete = format!("queue delete q -u {}", refusing(&scene, &[QUEUE_DECLARE], 404, text));
    for condition in ["--if-empty", "--if-unused"] {
        scene.run(&format!("{delete} {condition}")).exited(1).said("not deleted").said("crashed");
        assert!(scene.broker().queue("q").is_some());
    }
    scene.ok(&format!("{delete} --report r")).said("is unknown").never_said("0 messages");
    assert!(scene.json("r").get("messages").is_none() && scene.broker().queue("q").is_none());
}
