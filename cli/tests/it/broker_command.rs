//! `leveret broker -- COMMAND`.

use rustix::process::Signal;

use crate::command::{Finished, Running, binary, leveret, run};

/// Runs `script` against a broker with these flags. In it, `$0` is the command under test.
fn start(flags: &str, script: &str) -> Running {
    let mut command = leveret(&["broker"]);
    command.args(flags.split_whitespace()).args(["--", "sh", "-c", script]).arg(binary());
    Running::start(&mut command)
}

fn finish(flags: &str, script: &str) -> Finished {
    start(flags, script).finish(b"")
}

#[test]
fn the_command_has_the_streams_and_gives_the_status() {
    let script = r#""$0" publish -q q --declare 2>&- && "$0" consume -q q -c 1 2>&-; exit 42"#;
    let ended = start("", script).finish(b"hello\n").exited(42);
    assert_eq!((&*ended.stdout, &*ended.stderr), ("hello\n", ""));
}

#[test]
fn the_url_logs_in_as_the_first_user_on_the_first_vhost() {
    let flags = "--user é@:p:/%#s3cret --user other:x --vhost a/b --vhost c";
    let ended = finish(flags, r#"echo "$AMQP_URL"; "$0" queue declare q"#).exited(0);
    let url = ended.never_said("s3cret").stdout;
    assert!(url.starts_with("amqp://%C3%A9%40:p%3A%2F%25%23s3cret@127.0.0.1:"), "{url}");
    assert!(url.ends_with("/a%2Fb\n"), "{url}");

    let as_guest = r#""$0" queue declare q -u "amqp://${AMQP_URL#*@}""#;
    finish("--user app:s3cret", as_guest).exited(1).said("ACCESS_REFUSED");
}

#[test]
fn a_login_without_a_name_is_refused_and_not_shown() {
    for login in ["s3cret", ":s3cret"] {
        finish(&format!("--user {login}"), "").exited(2).said("NAME:PASSWORD").never_said("s3cret");
    }
}

#[test]
fn the_limits_reach_the_broker() {
    let publish = r#""$0" publish -q q --declare -b 12345"#;
    finish("--max-message-bytes 4", publish).exited(1).said("PRECONDITION_FAILED");
    finish("--max-message-bytes 5 --consumer-timeout 1m", publish).exited(0);
}

#[test]
fn a_command_that_cannot_run_has_the_status_that_a_shell_gives() {
    run(&["broker", "--", "no-such-command"], b"").exited(127).said("cannot run no-such-command");
    run(&["broker", "--", "/"], b"").exited(126).said("cannot run /");
    finish("", "kill -KILL $$").exited(137).said("SIGKILL");
}

#[test]
fn a_signal_goes_to_the_command_which_still_has_its_broker() {
    let script =
        r#"trap '"$0" queue declare q && exit 7' TERM; echo up; while sleep 0.02; do :; done"#;
    let mut broker = start("", script);
    broker.line();
    broker.stop().exited(7);

    let mut broker = start("", "echo up; exec sleep 600");
    broker.line();
    broker.signal(Signal::USR1);
    broker.wait().exited(128 + Signal::USR1.as_raw());
}

#[cfg(target_os = "linux")]
#[test]
fn an_ignored_signal_stays_ignored_in_the_command() {
    let scene = crate::scene::Scene::embedded();
    scene.write("hang-up", "kill -HUP $$");
    for (handling, status) in [("ignore", 0), ("default", 129)] {
        Running::start(&mut scene.with_sighup(handling, "broker -- sh hang-up"))
            .wait()
            .exited(status);
    }
}

#[test]
fn permits_confine_a_user() {
    let flags = "--user app:s3cret --permit app / ^own .* .*";
    finish(flags, r#""$0" queue declare own"#).exited(0);
    finish(flags, r#""$0" queue declare other"#).exited(1).said("ACCESS_REFUSED");
    finish("--permit ap / .* .* .*", "").exited(2).said("no --user is called 'ap'");
    finish("--permit guest / .* ( .*", "").exited(2).said("the write pattern '(' is not valid");
}

#[test]
fn it_follows_the_version_that_it_is_like() {
    let transient = r#""$0" queue declare q --transient"#;
    finish("--like 4.2", transient).exited(0);
    finish("--like 4.3", transient).exited(1).said("transient_nonexcl_queues");
}

#[test]
fn definitions_are_loaded_and_what_is_ignored_is_named() {
    let flags = "--definitions ../tests/tests/management/fixtures/3.10.json --vhost prod";
    let ended = finish(flags, r#""$0" queue info orders"#).exited(0);
    ended.said("warning: definitions: policies[1] 'ha' in vhost '/': its key ha-mode is ignored");
    finish("--definitions missing", "").exited(1).said("error: cannot use missing: ");
}

#[test]
fn a_report_does_not_overwrite_the_definitions() {
    let scene = crate::scene::Scene::embedded();
    scene.write("file", "{}");
    scene.run("broker --definitions file --report file -- true").exited(2);
    assert_eq!(scene.read("file"), "{}");
}

#[test]
fn the_url_of_the_http_api_is_given_too() {
    let script = r#"echo "$AMQP_MANAGEMENT_URL""#;
    let url = finish("--http 127.0.0.1:0 --user app:pw", script).exited(0).stdout;
    assert!(url.starts_with("http://app:pw@127.0.0.1:"), "{url}");

    let flags = ["broker", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--user", "app:pw"];
    let mut broker = Running::start(&mut leveret(&flags));
    assert!(broker.line().starts_with("amqp://127.0.0.1:"));
    assert!(broker.line().starts_with("http://127.0.0.1:"));
}
