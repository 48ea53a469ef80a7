//! The flags of `shovel` and `federate`. What they do is tested through the library.

use crate::scene::{Metrics, Scene, distinct, numbered};

fn shovel(from: &Scene, to: &Scene, flags: &str) -> String {
    format!("shovel --src-uri {} --dest-uri {} {flags}", from.url, to.url)
}

#[test]
fn a_shovel_moves_a_count_and_then_the_rest() {
    let (from, to) = (Scene::embedded(), Scene::embedded());
    from.load(&numbered(1..=30));
    let line = shovel(&from, &to, "--src-queue q --dest-queue q");
    from.run(&line).exited(1).said("no queue 'q'");
    from.ok(&format!("{line} --declare --src-delete-after 10 --src-prefetch-count 4"))
        .said("Moved 10 ");
    from.settles_at(20);
    from.ok(&format!("{line} --src-delete-after queue-length --max-rate 1000 --report moved.json"));
    assert_eq!(from.json("moved.json")["records_out"], 20);
    assert_eq!(to.drain("q"), numbered(1..=30));
}

#[test]
fn a_shovel_routes_and_marks_messages_as_its_flags_say() {
    let (from, to) = (Scene::embedded(), Scene::embedded());
    from.load("one\n");
    to.ok("queue declare q");
    let flags = "--src-queue q --dest-exchange amq.topic --dest-exchange-key a.b --src-delete-after 1 \
                 --dest-add-forward-headers --dest-add-timestamp-header --name mine";
    from.run(&shovel(&from, &to, flags)).exited(1).said("NO_ROUTE").said("still at the source");
    from.settles_at(1);

    to.ok("queue bind q -e amq.topic -r a.*");
    from.ok(&shovel(&from, &to, flags));
    let moved = to.dump("q")[0].to_string();
    for part in
        [r#""routing_key":"a.b""#, "x-shovelled-timestamp", r#"["shovel-name",{"string":"mine"}]"#]
    {
        assert!(moved.contains(part), "no {part} in {moved}");
    }
}

#[test]
fn a_shovel_warns_that_a_quorum_queue_gets_a_twin_of_the_default_type() {
    for scene in Scene::rabbitmq() {
        scene.ok("queue declare $q --type quorum");
        let shovel = "shovel --src-queue $q --src-delete-after queue-length --declare --dest-queue";
        scene.ok(&format!("{shovel} $plain")).said("warning: the source is a quorum queue");
        scene.ok(&format!("{shovel} $twin --queue-type quorum")).never_said("warning");
        scene.ok("queue declare $twin --type quorum");
    }
}

#[test]
fn a_queue_is_shovelled_onto_itself_only_if_the_destination_broker_is_named() {
    let scene = Scene::embedded();
    scene.load(&numbered(1..=3));
    let flags = "--src-queue q --dest-queue q --src-delete-after queue-length";
    let respelt = format!("--src-uri amqp://other:login@{}/%2f", scene.broker().address());
    for source in ["", &respelt] {
        scene.run(&format!("shovel {source} {flags}")).exited(2).said("source queue itself");
    }
    scene.ok(&shovel(&scene, &scene, flags)).said("Moved 3 ");
}

#[test]
fn flags_that_make_no_sense_are_bad_usage() {
    let scene = Scene::embedded();
    for flags in [
        "--dest-queue q",
        "--src-queue q --src-exchange e",
        "--src-queue q --dest-queue q --dest-exchange-key k",
        "--src-queue q --max-rate 0",
        "--src-queue q --src-delete-after soon",
        "--src-queue q --dest-queue q",
        "--src-exchange amq.direct --dest-queue q",
        "--src-exchange amq.topic --dest-queue q --src-delete-after queue-length",
    ] {
        scene.run(&shovel(&scene, &scene, flags)).exited(2);
    }
    scene.run("federate exchange amq.topic").exited(2).said("--upstream");
    scene
        .run(&format!("federate queue q --upstream {}", scene.url))
        .exited(2)
        .said("it is the downstream");
}

#[cfg(unix)]
#[test]
fn a_shovel_that_is_killed_loses_nothing() {
    let (from, to) = (Scene::embedded(), Scene::embedded());
    from.load(&numbered(1..=5000));
    let line = shovel(&from, &to, "--src-queue q --dest-queue q --declare");
    for _ in 0..3 {
        let before = to.broker().messages("q").len();
        let mut running = from.start(&format!("{line} --max-rate 200"));
        running.runs_until("it has moved some", || to.broker().messages("q").len() > before);
    }
    crate::command::wait_until("the last to be gone", || from.broker().connections() == 0);
    from.ok(&format!("{line} --src-delete-after queue-length"));
    assert_eq!(distinct(&to.drain("q")), distinct(&numbered(1..=5000)));
}

#[cfg(unix)]
#[test]
fn an_exchange_is_federated_until_a_signal() {
    let (up, down) = (Scene::embedded(), Scene::embedded());
    down.ok("queue declare q");
    down.ok("queue bind q -e amq.topic -r a.wanted");
    let flags = "--binding-key a.* --max-hops 2 --metrics-listen 127.0.0.1:0";
    let mut running =
        down.start(&format!("federate exchange amq.topic --upstream {} {flags}", up.url));
    let metrics = Metrics::of(&running);
    running.runs_until("it is bound", || {
        up.run("publish -e amq.topic -r a.other -b x").code == Some(0)
    });
    up.feed("publish -e amq.topic -r a.wanted", numbered(1..=5)).exited(0);
    running.runs_until("all have come", || {
        metrics.get(r#"leveret_committed_total{pipeline="federate"}"#) == 6
    });
    running.stop().exited(0).said("Federated 5 ").said("matched no queue: 1");
    assert_eq!(down.drain("q"), numbered(1..=5));
}

#[cfg(unix)]
#[test]
fn a_queue_is_federated_to_its_consumer() {
    let (up, down) = (Scene::embedded(), Scene::embedded());
    up.load(&numbered(1..=40));
    down.ok("queue declare local");
    let running = down.start(&format!(
        "federate queue local --upstream-name q --prefetch 8 --upstream {}",
        up.url
    ));
    assert_eq!(down.ok("consume -q local -c 40").stdout, numbered(1..=40));
    running.stop().exited(0).said("Federated 40 ");
    up.settles_at(0);
}
