//! `--url`, `--wait`, logins and passwords.

use std::io::Write;
use std::net::TcpListener;
use std::time::Duration;

use leveret_broker::Broker;
use leveret_tests::Proxy;

use crate::command::Running;
use crate::scene::{Scene, closed_port};

const COMMANDS: [&str; 6] = [
    "roundtrip",
    "publish -q $q -b one --declare",
    "peek -q $q",
    "consume -q $q --until-empty",
    "queue info $q",
    "exchange declare $x",
];
const SECRET: &str = "s3cret";

fn with_login(url: &str, login: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap();
    format!("{scheme}://{login}@{}", rest.rsplit('@').next().unwrap())
}

#[test]
fn a_closed_port_fails_at_once_though_the_environment_names_a_broker() {
    let (scene, (address, _held)) = (Scene::embedded(), closed_port());
    for command in COMMANDS {
        let failed = scene.run(&format!("{command} --url amqp://me:{SECRET}@{address}")).exited(1);
        let failed = failed.said(&format!("error: cannot connect to {address}")).said("--wait");
        assert_eq!(failed.never_said(SECRET).stderr.lines().count(), 2);
    }
}

#[test]
fn a_wrong_password_is_not_retried_and_not_shown() {
    for scene in Scene::everywhere() {
        let url = with_login(&scene.url, &format!("guest:{SECRET}"));
        for command in COMMANDS {
            let failed = scene.run(&format!("{command} -u {url} --wait --report r")).exited(1);
            failed.said("refused the login: 403").said("user name and password").never_said(SECRET);
            assert!(!scene.read("r").contains(SECRET));
        }
    }
}

#[test]
fn the_right_password_is_not_shown_either() {
    let scene = Scene::built(Broker::builder().user("me", &format!("{SECRET}@/")));
    let url = with_login(&scene.url, &format!("me:{SECRET}%40%2F"));
    for command in
        COMMANDS.into_iter().chain(["publish --help", "queue info q --auth-mechanism amqplain"])
    {
        let mut command = scene.command(&format!("--report r {command}"));
        command.env("AMQP_URL", &url).env("AMQP_TLS_KEY_PASSWORD", SECRET);
        let finished = Running::start(&mut command).finish(b"").exited(0).never_said(SECRET);
        assert!(!(finished.stdout + &scene.read("r")).contains(SECRET));
    }
}

#[test]
fn a_malformed_or_misplaced_url_does_not_show_its_password() {
    let (scene, (address, _held)) = (Scene::embedded(), closed_port());
    let (login, key) = (format!("me:{SECRET}@{address}"), format!("{address}?password={SECRET}"));
    for (line, code) in [
        (format!("queue info q -u {login}"), 2),
        (format!("queue info q -u http://{login}"), 2),
        (format!("queue info q -u amqp://me:{SECRET}/@{address}"), 2),
        (format!("queue info q -u amqp://me:{SECRET}%zz@{address}"), 2),
        (format!("queue info q amqp://{login}"), 2),
        (format!("queue info q {login}"), 2),
        (format!("queue info q amqps://{key}"), 2),
        (format!("queue info q --wait=amqp://{login}"), 2),
        (format!("queue info amqp://{login}"), 1),
        (format!("publish -q q amqp://{login}"), 1),
        (format!("publish -q q amqp://me:@{SECRET}@{address}"), 1),
        (format!("publish -q q amqps://{key}&heartbeat=5"), 1),
    ] {
        scene.run(&format!("{line} --report r")).exited(code).never_said(SECRET);
        assert!(!scene.read("r").contains(SECRET), "{line}");
    }
}

#[test]
fn a_password_with_a_space_is_hidden_whole() {
    let scene = Scene::embedded();
    for url in [format!("amqp://me:12 {SECRET}@mq"), format!("amqps://mq?password=a {SECRET}")] {
        for (line, code) in [("publish -q q", 1), ("queue info q", 2)] {
            Running::start(scene.command(line).arg(&url)).wait().exited(code).never_said(SECRET);
        }
    }
}

#[test]
fn an_at_sign_after_a_url_is_not_taken_for_the_end_of_a_password() {
    const REASON: &str = "see http://wiki:8080/alarms for rabbit@mq1";
    let scene = Scene::embedded();
    scene.broker().block(REASON);
    scene.run("publish -q q --declare -b one --confirm-timeout 1").exited(1).said(REASON);
}

#[test]
fn a_missing_vhost_and_a_port_of_another_protocol_are_told_apart() {
    let scene = Scene::embedded();
    scene.run(&format!("queue info q -u {}/", scene.url)).exited(1).said("530").said("/%2F");

    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = scene.start(&format!("queue info q -u amqp://{}", server.local_addr().unwrap()));
    let mut socket = server.accept().unwrap().0;
    socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
    client.wait().exited(1).said("does not speak AMQP");
}

#[test]
fn wait_keeps_trying_until_the_broker_is_there() {
    let scene = Scene::embedded();
    let proxy = Proxy::start(&scene.url);
    for command in COMMANDS {
        proxy.refuse_for(Duration::from_secs(3600));
        let waiting = scene.start(&format!("{command} -u {} --wait", proxy.url()));
        waiting.wait_for("trying again");
        proxy.stop_refusing();
        waiting.finish(b"").exited(0);
    }
}

#[test]
fn wait_with_a_limit_gives_up() {
    let (scene, (address, _held)) = (Scene::embedded(), closed_port());
    let failed = scene.run(&format!("publish -q q -b one -u amqp://{address} --wait=2")).exited(1);
    failed.said("trying again").said("error: cannot connect");
}

#[test]
fn a_later_url_is_used_when_the_first_is_down_and_each_failure_is_named() {
    let (scene, (first, _held), (second, _too)) = (Scene::embedded(), closed_port(), closed_port());
    for command in COMMANDS {
        scene.ok(&format!("{command} -u amqp://{first} -u {}", scene.url));
    }
    let failed = scene.run(&format!("queue info q -u amqp://{first} -u amqp://{second}"));
    failed.exited(1).said(&first).said(&second);
}

#[test]
fn running_jobs_fail_over_to_the_next_url() {
    let scene = Scene::embedded();
    let first = Proxy::start(&scene.url);
    let urls = format!("-u {} -u {}", first.url(), scene.url);
    let mut consumer = scene.start(&format!("consume -q q --declare {urls}"));
    let mut publisher = scene.start(&format!("publish -q q --declare {urls}"));
    publisher.write(b"before\n");
    assert_eq!(consumer.line(), "before");
    assert_eq!(first.open(), 2);

    first.refuse_for(Duration::from_secs(3600));
    first.cut_connections();
    publisher.finish(b"after\n").exited(0).said("reconnects: 1");
    while consumer.line() != "after" {}
}
