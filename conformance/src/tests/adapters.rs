//! Other clients get the results that `docs/conformance-results.md` gives them.

use std::ffi::{OsStr, OsString};
use std::process::Command;

use leveret_tests::{amqplib_node, pika_python};

use super::docs::{RESULTS, documented};
use super::{assert_failures, ids};
use crate::{Options, Verdict, check_client};

#[test]
fn pika() {
    assert_documented("pika", pika_python(), "pika_adapter.py");
}

#[test]
fn aio_pika() {
    assert_documented("aio-pika", pika_python(), "aio_pika_adapter.py");
}

#[test]
fn amqplib() {
    assert_documented("amqplib", amqplib_node(), "amqplib_adapter.cjs");
}

fn assert_documented(client: &str, interpreter: Option<Command>, adapter: &str) {
    let Some(interpreter) = interpreter else { return };
    let adapter = format!("{}/adapters/{adapter}", env!("CARGO_MANIFEST_DIR"));
    let report = check_client(&command_line(&interpreter, &adapter), &Options::new()).unwrap();

    assert_failures(&report, &documented(&format!("{client} | Fails")));
    assert_eq!(ids(&report, Verdict::Skipped), documented(&format!("{client} | Skips")));
    let [passed, skipped, failed] =
        [Verdict::Passed, Verdict::Skipped, Verdict::Failed].map(|verdict| report.count(verdict));
    let counts = format!("| {passed} | {skipped} | {failed} |");
    let row = RESULTS.lines().find(|row| row.starts_with(&format!("| {client} ")));
    assert!(row.unwrap().contains(&counts), "it should say {counts}");
}

/// The suite takes only words, so `env` sets the interpreter's variables.
fn command_line(interpreter: &Command, adapter: &str) -> Vec<OsString> {
    let settings = interpreter
        .get_envs()
        .filter_map(|(name, value)| Some([name, value?].join(OsStr::new("="))));
    let program = [interpreter.get_program().into(), adapter.into()];
    ["env".into()].into_iter().chain(settings).chain(program).collect()
}
