//! A summary and a report say what is known of each message, and no more.

use crate::scene::{Scene, numbered};

/// The delivered, refused, in doubt and unsent of the report `r`.
fn fates(scene: &Scene) -> [u64; 4] {
    let report = scene.json("r");
    ["records_out", "refused", "in_doubt", "unsent"].map(|name| report[name].as_u64().unwrap())
}

#[test]
fn refused_messages_are_told_from_those_that_were_never_sent() {
    for scene in Scene::everywhere() {
        scene.ok("queue declare $q --max-length 3 --overflow reject-publish");
        let publish = "publish -q $q --max-unconfirmed 1 --confirm-timeout 1 --report r";
        let failed = scene.feed(publish, numbered(1..=10)).exited(1);
        let failed = failed.said("Refused: 1 message").said("not sent: 6 messages");
        failed.never_said("in doubt").never_said("partial");
        assert_eq!(fates(&scene), [3, 1, 0, 6]);
    }
}

#[test]
fn a_message_without_a_confirm_is_in_doubt_and_those_behind_it_are_not() {
    let scene = Scene::embedded();
    scene.broker().block("low on disk");
    let publish = "publish -q q --declare --max-unconfirmed 1 --confirm-timeout 1 --report r";
    let failed = scene.feed(publish, numbered(1..=10)).exited(1);
    failed.said("in doubt, so perhaps not delivered: 1 message").never_said("Refused");
    assert_eq!(fates(&scene), [0, 0, 1, 9]);
}

#[test]
fn copies_in_the_healthy_queue_of_a_fanout_are_named() {
    for scene in Scene::everywhere() {
        scene.ok("exchange declare $x -t fanout");
        for queue in ["$healthy", "$full --max-length 0 --overflow reject-publish"] {
            scene.ok(&format!("queue declare {queue}"));
            scene.ok(&format!("queue bind {} -e $x", queue.split(' ').next().unwrap()));
        }
        let failed = scene.run("publish -e $x -b one --confirm-timeout 1 --report r").exited(1);
        let copies = scene.drain("$healthy").lines().count();
        failed.said("partial delivery").said(&format!("such attempts: {copies}\n"));
        assert_eq!(scene.json("r")["partial"], copies);
    }
}

#[test]
fn messages_are_not_said_to_be_in_a_queue_that_is_gone() {
    let (from, to) = (Scene::embedded(), Scene::embedded());
    from.load(&numbered(1..=10));
    let line = "shovel --src-queue q --dest-queue q --declare --max-rate 2 --dest-uri";
    let mut shovel = from.start(&format!("{line} {}", to.url));
    shovel.runs_until("it has begun", || !to.broker().messages("q").is_empty());
    from.ok("queue delete q");
    shovel.wait().exited(1).said("may have been deleted").never_said("still at the source");
}

#[cfg(unix)]
#[test]
fn what_goes_to_the_null_device_is_said_to_be_discarded() {
    use std::process::Stdio;

    use crate::command::Running;

    let scene = Scene::embedded();
    scene.load(&numbered(1..=6));
    scene.ok("consume -q q -c 1 -o out --report r").never_said("discarded");
    assert_eq!(scene.json("r")["discarded"], 0);
    scene.ok("consume -q q -c 2 -o /dev/null").said("all discarded");
    let mut command = scene.command("consume -q q -c 3 --report r");
    Running::start(command.stdout(Stdio::null())).wait().exited(0).said("all discarded");
    assert_eq!(scene.json("r")["discarded"], 3);
}
