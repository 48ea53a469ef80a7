use rustix::process::Signal;

#[cfg(target_os = "linux")]
use crate::command::Running;
use crate::scene::{Scene, closed_port, numbered};

#[test]
fn the_first_signal_ends_a_consumer_with_each_message_written_or_left() {
    for scene in Scene::everywhere() {
        for signal in [Signal::INT, Signal::TERM] {
            // More than the pipe holds, so that the signal comes in mid-flow.
            scene.load(&numbered(1..=6000));
            let mut consumer = scene.start("consume -q $q");
            let first = consumer.line();
            consumer.signal(signal);
            let written = consumer.finish(b"").exited(0).said("Consumed").stdout;
            assert_eq!(format!("{first}\n{written}{}", scene.drain("$q")), numbered(1..=6000));
        }
    }
}

#[test]
fn a_job_that_is_stopped_short_of_its_end_exits_1() {
    let scene = Scene::embedded();
    let mut consumer = scene.start("consume -q q --declare -c 2");
    let mut publisher = scene.start("publish -q q --declare");
    publisher.write(b"one\n");
    consumer.line();
    publisher.stop().exited(1).said("Published 1 message").said("before the end of the input");
    consumer.stop().exited(1).said("Consumed 1 message").said("stopped early");
    scene.settles_at(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_up_is_a_request_to_stop() {
    let scene = Scene::embedded();
    scene.load("one\n");
    let mut consumer = Running::start(&mut scene.with_sighup("default", "consume -q q --report r"));
    consumer.line();
    consumer.signal(Signal::HUP);
    consumer.wait().exited(0).said("Consumed 1 message");
    assert_eq!(scene.json("r")["records_out"], 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_up_stays_ignored_as_under_nohup() {
    let scene = Scene::embedded();
    let mut consumer =
        Running::start(&mut scene.with_sighup("ignore", "consume -q q --declare -c 3"));
    for _ in 0..2 {
        scene.load("more\n");
        consumer.line();
        consumer.signal(Signal::HUP);
    }
    scene.load("last\n");
    consumer.wait().exited(0).said("Consumed 3 messages");
}

#[test]
fn a_stopped_roundtrip_removes_its_queue() {
    let scene = Scene::embedded();
    let roundtrip = scene.start("roundtrip");
    let queue = roundtrip.wait_for("Going through queue ").trim().to_owned();
    roundtrip.stop().exited(1).said("before the end of the input");
    assert!(scene.broker().queue(&queue).is_none());
}

#[test]
fn a_stopped_load_resumes_without_a_repeat() {
    let scene = Scene::built(leveret_broker::Broker::builder().memory_limit(1 << 20));
    scene.write("in", numbered(1..=30_000));
    let publish = "publish in -q q --declare --checkpoint-dir state --confirm-timeout 600";
    let publisher = scene.start(publish);
    publisher.wait_for("blocking publishers");
    publisher.signal(Signal::INT);
    publisher.wait_for("Stopping");

    let consumer = scene.start("consume -q q -c 30000 -o out");
    publisher.wait().exited(1).said("before the end of the input");
    scene.ok(publish).said("done by an earlier run");
    consumer.wait().exited(0);
    assert!(scene.read("out") == scene.read("in"));
    scene.settles_at(0);
}

#[test]
fn a_signal_ends_the_wait_for_a_broker() {
    let (scene, (address, _held)) = (Scene::embedded(), closed_port());
    for (command, code) in [("consume -q q", 0), ("publish -q q -b one", 1), ("roundtrip", 1)] {
        let waiting = scene.start(&format!("{command} -u amqp://{address} --wait"));
        waiting.wait_for("trying again");
        waiting.stop().exited(code);
    }
}

#[test]
fn a_second_signal_quits_a_stuck_consumer_and_loses_nothing() {
    let scene = Scene::embedded();
    scene.load(&"x".repeat(2 << 20));
    let mut consumer = scene.start("consume -q q --report r");
    consumer.runs_until("it is held", || scene.broker().queue("q").unwrap().unacked() == 1);
    consumer.signal(Signal::INT);
    consumer.wait_for("A second signal quits at once");
    consumer.stop().exited(1).said("error: quit before the last checkpoint");
    assert_eq!(scene.json("r")["ok"], false);
    scene.settles_at(1);
}

#[test]
fn a_second_signal_quits_a_blocked_publisher_and_says_what_is_in_doubt() {
    let scene = Scene::embedded();
    scene.broker().block("low on disk");
    let publisher = scene.start("publish -q q --declare -b one --confirm-timeout 600 --report r");
    publisher.wait_for("low on disk");
    publisher.signal(Signal::TERM);
    publisher.wait_for("A second signal quits at once");
    publisher.stop().exited(1).said("perhaps not delivered: 1 message");
    assert_eq!([&scene.json("r")["records_in"], &scene.json("r")["records_out"]], [1, 0]);
}
