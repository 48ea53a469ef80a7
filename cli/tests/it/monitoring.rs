//! `--report` and `--metrics-listen`.

use std::fs::File;
use std::net::TcpListener;
use std::time::Duration;

use leveret_tests::Proxy;
use serde_json::{Value, json};

use crate::command::Running;
use crate::scene::{Metrics, Scene};

#[test]
fn a_report_replaces_the_last_and_has_every_count() {
    let scene = Scene::embedded();
    scene.write("r", "x".repeat(4096));
    scene.feed("publish -q q --declare --report r", "one\nthree\n").exited(0);
    scene.ok("--report s consume -q q --until-empty");
    for report in [scene.json("r"), scene.json("s")] {
        assert!(report["seconds"].is_f64());
        let expected = json!({
            "ok": true, "error": null,
            "records_in": 2, "bytes_in": 8, "records_out": 2, "bytes_out": 8, "committed": 2,
            "resumed": 0, "redelivered": 0, "duplicates": 0, "errors": 0, "unroutable": 0,
            "skipped": 0, "dead_lettered": 0, "resent": 0, "not_one_line": 0, "reconnects": 0,
        });
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(report.get(name), Some(value), "{name}");
        }
    }
}

#[test]
fn a_failure_is_reported_with_its_cause() {
    let scene = Scene::embedded();
    let failed = scene.run("publish -e amq.topic -b astray --report r").exited(1);
    let report = scene.json("r");
    assert_eq!(report["ok"], false);
    assert_eq!(["records_in", "records_out", "unroutable"].map(|it| &report[it]), [1, 0, 1]);
    failed.said(&format!("error: {}\n", report["error"].as_str().unwrap()));
}

#[test]
fn a_run_that_is_killed_leaves_no_earlier_report() {
    let scene = Scene::embedded();
    scene.ok("publish -q q --declare -b one --report r");
    scene.start("consume -q q --report r").line();
    assert_eq!(scene.read("r"), "");
}

#[test]
fn a_report_that_cannot_be_written_fails_before_the_work() {
    let scene = Scene::embedded();
    scene.load("one\n");
    scene.run("consume -q q -c 1 --report nowhere/r").exited(1).said("cannot write the report");
    scene.settles_at(1);
}

#[test]
fn a_report_never_overwrites_the_messages() {
    let scene = Scene::embedded();
    scene.load("queued\n");
    scene.write("data", "kept\n");
    for command in ["consume -q q -c 1 -o", "publish -q q", "roundtrip", "decode"] {
        scene.run(&format!("{command} data --report ./data")).exited(2).said("holds the messages");
    }
    scene.run("consume -q q -c 1 -o new --report new").exited(2);
    let mut command = scene.command("publish -q q --report data");
    Running::start(command.stdin(File::open(scene.path("data")).unwrap())).wait().exited(2);

    let appending = File::options().append(true).open(scene.path("data")).unwrap();
    let mut command = scene.command("consume -q q -c 1 --report data");
    Running::start(command.stdout(appending)).wait().exited(0);
    let data = scene.read("data");
    let report: Value = serde_json::from_str(data.strip_prefix("kept\nqueued\n").unwrap()).unwrap();
    assert_eq!(report["ok"], true);
}

#[test]
fn metrics_are_served_while_a_job_runs() {
    let scene = Scene::embedded();
    let mut consumer = scene.start("consume -q q --declare --metrics-listen 127.0.0.1:0");
    let mut publisher = scene.start("publish -q q --declare --metrics-listen 127.0.0.1:0");
    let mut roundtrip = scene.start("roundtrip --metrics-listen 127.0.0.1:0");
    publisher.write(b"one\nthree\n");
    roundtrip.write(b"one\nthree\n");
    let jobs =
        [(&mut consumer, "consume"), (&mut publisher, "publish"), (&mut roundtrip, "received")];
    for (job, name) in jobs {
        let metrics = Metrics::of(job);
        let get = |metric| metrics.get(&format!("leveret_{metric}{{pipeline=\"{name}\"}}"));
        job.runs_until("both are committed", || get("committed_total") == 2);
        assert_eq!(["records_out_total", "bytes_in_total", "in_flight"].map(get), [2, 8, 0]);
        assert!(get("commit_latency_seconds_count") > 0);
    }

    scene.broker().block("low on disk");
    publisher.write(b"held\n");
    let metrics = Metrics::of(&publisher);
    publisher.runs_until("it shows", || metrics.get("leveret_blocked{pipeline=\"publish\"}") == 1);
}

#[test]
fn health_is_503_with_the_cause_while_the_broker_is_down_or_blocks() {
    let scene = Scene::embedded();
    let proxy = Proxy::start(&scene.url);
    let flags = format!("-u {} --confirm-timeout 600 --metrics-listen 127.0.0.1:0", proxy.url());
    let mut publisher = scene.start(&format!("publish -q q --declare {flags}"));
    let metrics = Metrics::of(&publisher);
    publisher.write(b"one\n");
    publisher.runs_until("it flows", || scene.broker().messages("q").len() == 1);
    assert_eq!(metrics.health(), (200, "OK".to_owned()));

    proxy.refuse_for(Duration::from_secs(3600));
    proxy.cut_connections();
    publisher.wait_for("cannot connect");
    let (status, cause) = metrics.health();
    assert!(status == 503 && cause.contains("connect"), "{status} {cause}");
    proxy.stop_refusing();
    publisher.runs_until("it has recovered", || metrics.health().0 == 200);

    scene.broker().block("low on disk");
    publisher.write(b"two\n");
    publisher.runs_until("it shows", || metrics.health() == (503, "blocked: low on disk".into()));
}

#[test]
fn health_is_503_until_the_first_connection() {
    let (scene, other) = (Scene::embedded(), Scene::embedded());
    other.ok("queue declare q");
    scene.ok("queue declare q");
    let proxy = Proxy::start(&scene.url);
    let (down, up) = (proxy.url(), &other.url);
    for job in [
        format!("publish -q q -u {down}"),
        format!("consume -q q -u {down}"),
        format!("shovel --src-queue q --dest-queue q --src-uri {up} --dest-uri {down}"),
        format!("federate exchange amq.topic -u {up} --upstream {down}"),
        format!("federate queue q -u {down} --upstream {up}"),
    ] {
        proxy.refuse_for(Duration::from_secs(3600));
        let mut running = scene.start(&format!("{job} --wait --metrics-listen 127.0.0.1:0"));
        let metrics = Metrics::of(&running);
        running.wait_for("trying again");
        let (status, cause) = metrics.health();
        assert!(status == 503 && cause.contains("not yet connected"), "{job}: {status} {cause}");
        proxy.stop_refusing();
        running.runs_until("it has connected", || metrics.health().0 == 200);
    }
}

#[test]
fn a_taken_metrics_port_fails_before_the_work() {
    let (scene, taken) = (Scene::embedded(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    let failed = scene.run(&format!("publish -q q --declare -b one --metrics-listen {address}"));
    failed.exited(1).said(&format!("cannot serve metrics on {address}"));
    assert!(scene.broker().queue("q").is_none());
}
