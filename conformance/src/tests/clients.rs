//! The client suite against the adapters, and against commands that break the contract.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;

use super::{assert_failures, ids};
use crate::{Error, Options, Verdict, check_client};

#[test]
fn leveret_passes_every_case() {
    let report = check_client(&[leveret_adapter()], &Options::new()).unwrap();
    assert_failures(&report, &[]);
    assert_eq!(ids(&report, Verdict::Skipped), [""; 0]);
}

#[test]
fn pika_fails_only_what_the_docs_say() {
    let Some(python) = leveret_tests::pika_python() else { return };
    let adapter = OsStr::new(concat!(env!("CARGO_MANIFEST_DIR"), "/adapters/pika_adapter.py"));
    let report = check_client(&[python.get_program(), adapter], &Options::new()).unwrap();
    assert_failures(
        &report,
        &[
            "handshake.smallest-frame",
            "notice.flow",
            "close.connection-by-broker",
            "close.crossed-connection",
        ],
    );
    assert_eq!(ids(&report, Verdict::Skipped), [""; 0]);
}

#[cfg(unix)]
#[test]
fn a_client_that_misreports_is_caught() {
    for (case, lie) in [
        ("confirm.out-of-order", "s/nacked/confirmed/"),
        ("confirm.returned-in-frames", "s/returned/confirmed/"),
        ("confirm.connection-lost", "s/^error.*/confirmed 2/"),
        ("framing.small-pieces", "s/^message ../message /"),
        ("headers.signed-integers", "s/-8$/248/"),
        ("notice.cancel", "/cancelled/d"),
        ("close.channel-by-broker", "s/ 406//"),
    ] {
        // A sed for each line, because one sed would hold its output back.
        let script = format!(r#""$0" | while read -r line; do echo "$line" | sed '{lie}'; done"#);
        let text = caught(case, &script);
        assert!(!text.contains("deadline"), "{text}");
    }
}

#[cfg(unix)]
#[test]
fn a_client_that_beats_too_rarely_is_caught() {
    use std::{fs, process};

    use super::proxy::{Proxy, Sender, slow_heartbeats};

    let file = env::temp_dir().join(format!("leveret-conformance-url.{}", process::id()));
    let script = |proxy| {
        format!(r#"echo "$AMQP_URL" >'{}'; AMQP_URL=amqp://{proxy} exec "$0""#, file.display())
    };
    let written = file.clone();
    let suite = move || {
        let url = fs::read_to_string(&written).unwrap();
        url.split(['@', '/']).nth(3).unwrap().parse().unwrap()
    };
    let proxy = Proxy::towards(suite, slow_heartbeats(Sender::Client));
    let text = caught("heartbeat.sent", &script(proxy.address));
    fs::remove_file(&file).unwrap();
    assert!(text.contains("4 within 8s"), "{text}");
}

#[cfg(unix)]
#[test]
fn a_client_that_gives_up_at_once_is_caught() {
    let text = caught("heartbeat.silent-broker", r#"echo error; exec "$0""#);
    assert!(text.contains("over 1 s"), "{text}");
}

/// The report of a case that must fail with a script around Leveret's adapter, which is its `$0`.
#[cfg(unix)]
fn caught(case: &str, script: &str) -> String {
    let adapter = leveret_adapter();
    let command = ["sh".as_ref(), "-c".as_ref(), script.as_ref(), adapter.as_os_str()];
    let report = check_client(&command, &Options::new().filter(case)).unwrap();
    assert_failures(&report, &[case]);
    report.to_text()
}

#[cfg(unix)]
#[test]
fn a_command_that_does_not_connect_is_an_error_that_shows_why() {
    let failure = |command: &[&str], options| match check_client(command, &options) {
        Err(Error::Client(cause)) => cause,
        other => panic!("{other:?}"),
    };
    assert!(failure(&[], Options::new()).contains("a running program"));
    assert!(failure(&["/no/such/program"], Options::new()).contains("/no/such/program"));
    let complains = ["sh", "-c", r"printf 'no module\033[2J\n' >&2"];
    assert!(failure(&complains, Options::new()).contains(r"stderr: no module\u{1b}[2J"));

    let hurried = Options::new().deadline(std::time::Duration::from_millis(100));
    assert!(failure(&["sleep", "600"], hurried).contains("none before the deadline"));
}

/// `cargo test` builds examples next to the folder of its test binaries.
fn leveret_adapter() -> PathBuf {
    let name = format!("../examples/leveret-adapter{}", env::consts::EXE_SUFFIX);
    let adapter = env::current_exe().unwrap().with_file_name("").join(name);
    assert!(adapter.exists(), "first: cargo build -p leveret-conformance --examples");
    adapter
}
