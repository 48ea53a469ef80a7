use std::collections::HashSet;
use std::net::TcpStream;
use std::process::{Command, Output};
use std::{env, thread};

use leveret_tests::{Node, Proxy, pika_python, rabbitmq_urls, unique_name};

#[test]
fn pika_reaches_each_shared_broker_through_a_proxy() {
    for url in rabbitmq_urls() {
        let Some(mut python) = pika_python() else { return };
        let proxy = Proxy::start(&url);
        let script =
            "import pika, sys; pika.BlockingConnection(pika.URLParameters(sys.argv[1])).close()";
        let output = python.args(["-c", script, proxy.url()]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(proxy.accepted(), 1);
    }
}

#[test]
fn a_private_node_has_its_settings_and_keeps_its_data_through_a_crash() {
    let builder = Node::builder("4.2").config("heartbeat = 7").plugin("rabbitmq_shovel");
    let Some(node) = builder.start() else { return };
    let address = node.url().rsplit_once('@').unwrap().1.to_owned();
    node.ctl(&["add_vhost", "kept"]);

    node.kill();
    assert!(TcpStream::connect(&address).is_err());
    node.restart();
    assert!(TcpStream::connect(&address).is_ok());

    let query = "{application:get_env(rabbit, heartbeat), rabbit_vhost:exists(<<\"kept\">>), \
                 lists:member(rabbitmq_shovel, rabbit_plugins:active())}.";
    assert_eq!(node.ctl(&["eval", query]).trim(), "{{ok,7},true,true}");
}

#[test]
fn a_test_without_its_broker_says_so_or_fails_in_ci() {
    let needs = [
        ("harness::pika_reaches_each", "LEVERET_TEST_URL names no broker"),
        ("harness::a_private_node", "LEVERET_TEST_RABBITMQ does not list 4.2"),
    ];
    for (test, reason) in needs {
        let skipped = run_without_brokers(test, "false");
        let notice = String::from_utf8(skipped.stderr).unwrap();
        assert!(skipped.status.success());
        assert!(notice.starts_with("skipped ") && notice.contains(reason), "{notice}");

        let failed = run_without_brokers(test, "true");
        assert!(!failed.status.success());
        assert!(String::from_utf8(failed.stdout).unwrap().contains(reason));
    }
}

#[test]
fn names_differ_across_calls_and_threads() {
    let threads = [(); 4].map(|()| thread::spawn(|| [unique_name("q"), unique_name("q")]));
    let names: HashSet<_> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
    assert_eq!(names.len(), 8);
}

fn run_without_brokers(test: &str, ci: &str) -> Output {
    let mut tests = Command::new(env::current_exe().unwrap());
    tests.arg(test).env("CI", ci).env_remove("RUST_TEST_NOCAPTURE");
    tests.env_remove("LEVERET_TEST_URL").env("LEVERET_TEST_RABBITMQ", "3.10").output().unwrap()
}
