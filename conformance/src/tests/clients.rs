//! The client suite against Leveret's adapter, and against commands that break the contract.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use super::{assert_failures, ids};
use crate::client::cases::TOPICS;
use crate::client::tester::ClientTester;
use crate::wire::Transcript;
use crate::{Error, Options, Verdict, check_client};

#[test]
fn leveret_passes_every_case() {
    let report = check_client(&[leveret_adapter()], &Options::new()).unwrap();
    assert_failures(&report, &[]);
    assert_eq!(ids(&report, Verdict::Skipped), [""; 0]);
}

#[cfg(unix)]
#[test]
fn what_an_adapter_lacks_is_skipped_only_where_a_case_needs_it() {
    for (word, filter, skipped) in [
        ("blocked", "notice.", &["notice.blocked", "notice.blocked-inside-message"][..]),
        ("cancelled", "notice.", &["notice.cancel"]),
        ("check", "headers.n", &["headers.not-text", "headers.nested"]),
        ("nacked", "confirm.o", &["confirm.out-of-order"]),
        ("returned", "confirm.", &["confirm.returned", "confirm.returned-in-frames"]),
        ("code message error closed a-later-word", "close.", &[]),
    ] {
        let script = format!(r#"echo lacks {word}; {}"#, edited(&format!("/^{word}/d")));
        let report = run(&script, Options::new().filter(filter));
        assert_failures(&report, &[]);
        assert_eq!(ids(&report, Verdict::Skipped), skipped, "{word}");
    }
}

#[cfg(unix)]
#[test]
fn lacking_codes_excuses_a_missing_one_but_not_a_wrong_one() {
    let case = "close.channel-by-broker";
    let script = |edit| format!("echo lacks code; {}", edited(edit));
    let report = run(&script("s/ 406//"), Options::new().filter(case));
    assert_eq!(ids(&report, Verdict::Skipped), [case]);
    caught(case, &script("s/406/404/"));
}

#[cfg(unix)]
#[test]
fn the_deadline_starts_when_the_command_connects() {
    let options = Options::new().filter("close.orderly").deadline(Duration::from_secs(3));
    assert_eq!(run(r#"sleep 3; exec "$0""#, options).count(Verdict::Passed), 1);
}

#[cfg(unix)]
#[test]
fn starting_has_a_limit_of_its_own() {
    let command = ["sleep", "600"].map(Into::into);
    let mut tester = ClientTester::new(&command, Duration::MAX, &Transcript::new());
    tester.start_limit = Duration::from_millis(100);
    let finding = (TOPICS[0].cases[0].script)(&tester).unwrap_err();
    assert_eq!(finding.cause(), "expected a connection, got none within 0.1 s");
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
        let text = caught(case, &edited(lie));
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
    assert!(text.contains("4 within 8 s"), "{text}");
}

#[cfg(unix)]
#[test]
fn a_client_that_gives_up_at_once_is_caught() {
    let text = caught("heartbeat.silent-broker", r#"echo error; exec "$0""#);
    assert!(text.contains("over 1 s"), "{text}");
}

/// The report of a case that must fail with this script.
#[cfg(unix)]
fn caught(case: &str, script: &str) -> String {
    let report = run(script, Options::new().filter(case));
    assert_failures(&report, &[case]);
    super::notation::assert_no_debug_syntax(&report);
    report.to_text()
}

/// Runs the suite on a script around Leveret's adapter, which is its `$0`.
#[cfg(unix)]
fn run(script: &str, options: Options) -> crate::Report {
    let adapter = leveret_adapter();
    let command = ["sh".as_ref(), "-c".as_ref(), script.as_ref(), adapter.as_os_str()];
    check_client(&command, &options).unwrap()
}

/// A script that edits what the adapter prints, with a sed for each line so that none is held back.
#[cfg(unix)]
fn edited(edit: &str) -> String {
    format!(r#""$0" | while read -r line; do echo "$line" | sed '{edit}'; done"#)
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
    assert!(failure(&complains, Options::new()).contains(r"stderr: no module\x1b[2J"));
}

/// `cargo test` builds examples next to the folder of its test binaries.
fn leveret_adapter() -> PathBuf {
    let name = format!("../examples/leveret-adapter{}", env::consts::EXE_SUFFIX);
    let adapter = env::current_exe().unwrap().with_file_name("").join(name);
    assert!(adapter.exists(), "first: cargo build -p leveret-conformance --examples");
    adapter
}
