use std::io::Write;
use std::process::{Command, Stdio};

use leveret_benches::driver::{Job, Scenario};
use leveret_benches::{BrokerProcess, Count};
use leveret_codec::basic;

use crate::client::{Client, consume};

const BINARY: &str = env!("CARGO_BIN_EXE_counting-broker");

#[test]
fn its_parent_sets_the_supply_and_reads_the_tally() {
    let flags = ["--size", "7", "--count", "2"];
    let mut broker = BrokerProcess::spawn(Command::new(BINARY).args(flags)).unwrap();
    let mut client = Client::open(broker.url());
    client.call::<basic::ConsumeOk>(consume("plain"));
    assert_eq!(client.deliveries(2), [(1, 7), (2, 7)]);
    assert_eq!(broker.tally().unwrap().delivered, Count { messages: 2, bytes: 14 });
}

#[test]
fn its_certificate_lasts_as_long_as_it_does() {
    let broker = BrokerProcess::spawn(Command::new(BINARY).arg("--tls")).unwrap();
    let job = Job::new(Scenario::Publish, broker.url(), 1, 1);
    assert!(job.url.starts_with("amqps://127.0.0.1:") && job.ca_file().unwrap().exists());
    drop(broker);
    assert!(!job.ca_file().unwrap().exists());
}

#[test]
fn it_answers_each_line_and_exits_when_stdin_closes() {
    let mut child =
        Command::new(BINARY).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"\ntally\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());

    let stdout = String::from_utf8(output.stdout).unwrap();
    let [url, first, second] = stdout.lines().collect::<Vec<_>>()[..] else { panic!("{stdout}") };
    assert!(url.starts_with("amqp://127.0.0.1:"));
    assert!(first.starts_with(r#"{"published":{"messages":0,"bytes":0},"#) && first == second);
}
