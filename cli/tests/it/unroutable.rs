//! `--on-unroutable` and `--no-mandatory`.

use crate::command::Running;
use crate::scene::{Metrics, Scene};

/// A federation of `amq.topic`, which has been given one message that nothing downstream wants.
#[cfg(unix)]
fn federate(up: &Scene, down: &Scene, flags: &str) -> Running {
    let running = down.start(&format!("federate exchange amq.topic --upstream {} {flags}", up.url));
    crate::command::wait_until("it is bound", || {
        up.run("publish -e amq.topic -r key -b one").code == Some(0)
    });
    running
}

/// Binds `q` once the job is seen to hold a message back.
fn bind_when_held(scene: &Scene, job: &mut Running) {
    let metrics = Metrics::of(job);
    job.runs_until("it is held", || metrics.health().1.contains("NO_ROUTE"));
    scene.ok("queue declare q");
    scene.ok("queue bind q -e amq.topic -r key");
}

const UNCHECKED: &str = "not checked for reaching a queue";
const HOLD: &str = "--on-unroutable hold --metrics-listen 127.0.0.1:0";

#[test]
fn a_held_message_is_delivered_once_a_queue_wants_it() {
    for job in [
        "publish -b one -e amq.topic -r key --confirm-timeout 600",
        "shovel --src-queue from --src-delete-after 1 --dest-exchange amq.topic --dest-exchange-key key",
    ] {
        let scene = Scene::embedded();
        scene.ok("publish -q from --declare -b one");
        let mut running = scene.start(&format!("{job} {HOLD}"));
        bind_when_held(&scene, &mut running);
        running.wait().exited(0);
        assert_eq!(scene.drain("q"), "one\n");
    }
}

#[test]
fn only_an_unroutable_message_can_be_held() {
    Scene::embedded().run("publish -q q -b one --on-error hold").exited(2).said("--on-error");
}

#[cfg(unix)]
#[test]
fn a_federation_holds_what_it_cannot_route_if_asked_to() {
    let (up, down) = (Scene::embedded(), Scene::embedded());
    let mut running = federate(&up, &down, HOLD);
    bind_when_held(&down, &mut running);
    assert_eq!(down.ok("consume -q q -c 1").stdout, "one\n");
    running.stop().exited(0).said("Federated 1 ");
}

#[cfg(unix)]
#[test]
fn a_federation_fails_or_dead_letters_what_it_cannot_route_if_asked_to() {
    let (up, down) = (Scene::embedded(), Scene::embedded());
    let failed = federate(&up, &down, "--on-unroutable fail").wait().exited(1);
    failed.said("NO_ROUTE").said("still upstream");

    down.ok("queue declare dead");
    let flags = "--on-unroutable dead-letter --dead-letter-queue dead";
    let running = down.start(&format!("federate exchange amq.topic --upstream {} {flags}", up.url));
    assert_eq!(down.ok("consume -q dead -c 1").stdout, "one\n");
    running.stop().exited(0).said("dead-lettered: 1");
}

#[test]
fn without_mandatory_a_confirm_is_enough() {
    let scene = Scene::embedded();
    let publish = "publish -e amq.topic -b one";
    scene.run(publish).exited(1).never_said("--no-mandatory");
    scene.run(&format!("{publish} -H x-delay::int=5000")).exited(1).said("--no-mandatory");
    scene.ok(&format!("{publish} --no-mandatory")).said("Published 1 ").said(UNCHECKED);
    scene.run(&format!("{publish} --no-mandatory --on-unroutable hold")).exited(2);

    scene.ok("publish -q q --declare -b one").never_said(UNCHECKED);
    let shovel = "shovel --src-queue q --src-delete-after 1 --dest-exchange amq.topic";
    scene.ok(&format!("{shovel} --no-mandatory")).said(UNCHECKED);
    scene.settles_at(0);
}

#[cfg(unix)]
#[test]
fn a_federation_without_mandatory_hears_of_no_return() {
    let (up, down) = (Scene::embedded(), Scene::embedded());
    let mut running = federate(&up, &down, "--no-mandatory --metrics-listen 127.0.0.1:0");
    let (metrics, committed) =
        (Metrics::of(&running), r#"leveret_committed_total{pipeline="federate"}"#);
    running.runs_until("it has passed", || metrics.get(committed) == 1);
    running.stop().exited(0).said("Federated 1 ").said(UNCHECKED).never_said("matched no queue");
}
