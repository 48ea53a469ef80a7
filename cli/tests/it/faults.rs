//! Outputs and brokers that fail under a running job.

use std::fs::File;
use std::thread;
use std::time::Duration;

use leveret_tests::Node;
use rustix::process::{Resource, Rlimit, prlimit};

use crate::command::{Running, closed_pipe};
use crate::scene::{Scene, distinct, numbered};

#[test]
fn a_full_disk_leaves_the_messages_in_the_queue() {
    for scene in Scene::everywhere() {
        scene.load(&numbered(1..=1000));
        let named = scene.run("consume -q $q -o /dev/full");
        let mut command = scene.command("consume -q $q");
        let redirected = Running::start(command.stdout(File::create("/dev/full").unwrap())).wait();
        for failed in [named, redirected] {
            failed.exited(1).said("No space left").said("still in the queue").said("free some");
        }
        scene.settles_at(1000);
    }
}

#[test]
fn a_file_size_limit_is_an_error_and_each_message_is_written_whole_or_left() {
    const LIMIT: Option<u64> = Some(50_001);
    for scene in Scene::everywhere() {
        for (file, flags) in [("plain", ""), ("resumed", "--checkpoint-dir state")] {
            let consume = format!("consume -q $q --declare -o {file} {flags}");
            let consumer = scene.start(&consume);
            let limit = Rlimit { current: LIMIT, maximum: LIMIT };
            prlimit(Some(consumer.pid()), Resource::Fsize, limit).unwrap();
            scene.load(&numbered(1..=3000));
            consumer.wait().exited(1).said("File too large").said("ulimit -f");

            assert!(scene.read(file).ends_with('\n'));
            scene.ok(&format!("{consume} --until-empty"));
            assert_eq!(distinct(&scene.read(file)), distinct(&numbered(1..=3000)));
        }
    }
}

#[test]
fn a_closed_pipe_leaves_the_messages_in_the_queue() {
    for scene in Scene::everywhere() {
        scene.load(&numbered(1..=1000));
        for command in ["consume -q $q", "peek -q $q"] {
            let failed = Running::start(scene.command(command).stdout(closed_pipe())).wait();
            failed.exited(1).said("cannot write to stdout: Broken pipe");
            scene.settles_at(1000);
        }
    }
}

#[test]
fn a_stalled_stdout_outlasts_a_heartbeat_of_a_second() {
    let stall = |scene: Scene| {
        scene.load(&numbered(1..=6000));
        let mut consumer =
            scene.start(&format!("consume -q $q -c 6000 -u {}?heartbeat=1", scene.url));
        consumer.line();
        thread::sleep(Duration::from_secs(10));
        let finished = consumer.finish(b"").exited(0).never_said("warning");
        assert!(finished.never_said("redelivered").stdout == numbered(2..=6000));
        scene.settles_at(0);
    };
    thread::scope(|scope| {
        Scene::everywhere().for_each(|scene| _ = scope.spawn(move || stall(scene)))
    });
}

#[test]
fn a_queue_that_is_deleted_fails_its_consumer_and_its_publisher() {
    for scene in Scene::everywhere() {
        scene.ok("queue declare $q");
        let (mut consumer, mut publisher) =
            (scene.start("consume -q $q"), scene.start("publish -q $q"));
        publisher.write(b"before\n");
        consumer.line();
        scene.ok("queue delete $q");
        consumer.wait().exited(1).said(&scene.name("q"));
        publisher.finish(b"after\n").exited(1).said("Published 1 message").said("NO_ROUTE");
    }
}

#[test]
fn publish_and_consume_ride_out_a_restart_and_a_crash_of_the_broker() {
    let Some(node) = Node::builder("4.2").start() else { return };
    let scene = Scene::at(node.url());
    let mut consumer = scene.start("consume -q q --declare -o out");
    let mut publisher = scene.start("publish -q q --declare --confirm-timeout 600");
    for (first, end) in [(1, Node::stop as fn(&Node)), (2001, Node::kill)] {
        publisher.write(numbered(first..=first + 999).as_bytes());
        consumer.runs_until("it flows", || scene.read("out").contains(&numbered(first..=first)));
        end(&node);
        publisher.write(numbered(first + 1000..=first + 1999).as_bytes());
        node.restart();
    }
    publisher.finish(b"").exited(0).said("Published 4,000 messages").said("reconnects: 2");
    let sent = numbered(1..=4000);
    consumer.runs_until("all have come", || distinct(&scene.read("out")) == distinct(&sent));
    consumer.stop().exited(0).said("reconnects: 2");
}
