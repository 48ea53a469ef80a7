//! What a person sees, on a pseudo-terminal.

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{self, OpenptFlags};

use crate::command::{Running, Transcript};
use crate::scene::Scene;

const CLEAR_LINE: &str = "\x1b[2K";
/// Long enough for a bar to be drawn, if one is going to be.
const REDRAWS: Duration = Duration::from_millis(700);

struct Terminal {
    job: Running,
    keyboard: File,
    screen: Transcript,
}

impl Terminal {
    fn start(mut command: Command) -> Self {
        let keyboard = attach(&mut command);
        let screen = Transcript::of(keyboard.try_clone().ok());
        Self { job: Running::start(&mut command), keyboard, screen }
    }
}

/// Gives the command a new terminal, which lasts as long as the file.
fn attach(command: &mut Command) -> File {
    let keyboard = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
    fcntl_setfd(&keyboard, FdFlags::CLOEXEC).unwrap();
    pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
    let path = pty::ptsname(&keyboard, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let open = || rustix::fs::open(&path, flags, Mode::empty()).unwrap();
    command.env("TERM", "xterm").stdin(open()).stdout(open()).stderr(open());
    keyboard
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_whose_terminal_has_gone_still_writes_its_report() {
    let scene = Scene::embedded();
    scene.load("one\n");
    let mut command = scene.with_sighup("default", "consume -q q -o out --report r");
    let terminal = attach(&mut command);
    let mut job = Running::start(&mut command);
    job.runs_until("it is written", || scene.read("out") == "one\n");
    thread::sleep(REDRAWS);
    drop(terminal);
    job.signal(rustix::process::Signal::HUP);
    job.wait().exited(0);
    assert_eq!(scene.json("r")["records_out"], 1);
}

#[test]
fn a_bar_shows_the_progress_and_makes_way_for_the_summary() {
    let scene = Scene::embedded();
    scene.load("one\n");
    let Terminal { job, screen, .. } = Terminal::start(scene.command("consume -q q -c 2 -o out"));
    screen.wait_for(" 50% 1 message, ");
    scene.load("two\n");
    job.wait().exited(0);
    let shown = screen.whole();
    assert!(shown.rsplit(CLEAR_LINE).next().unwrap().starts_with("Consumed 2 messages"), "{shown}");
}

#[test]
fn the_bar_says_what_is_in_the_way_with_control_characters_escaped() {
    let scene = Scene::embedded();
    scene.broker().block("low\x1b[2J");
    let terminal = Terminal::start(scene.command("publish -q q --declare -b one"));
    terminal.screen.wait_for(r"0 messages, blocked: low\u{1b}[2J");
}

#[test]
fn messages_are_escaped_on_a_terminal_only_and_no_bar_draws_over_them() {
    let scene = Scene::embedded();
    scene.load("a\x1b[2J\rb\u{9b}\n");
    assert_eq!(scene.ok("peek -q q").stdout, "a\x1b[2J\rb\u{9b}\n");

    let peek = Terminal::start(scene.command("peek -q q -f raw"));
    peek.job.wait().exited(0);
    let consume = Terminal::start(scene.command("consume -q q"));
    consume.screen.wait_for("\n");
    thread::sleep(REDRAWS);
    consume.job.stop().exited(0);
    for shown in [peek.screen.whole(), consume.screen.whole()] {
        assert!(shown.contains(r"a\u{1b}[2J\rb\u{9b}") && !shown.contains('\x1b'), "{shown:?}");
    }
}

#[test]
fn typed_messages_are_published_and_no_bar_draws_over_them() {
    let scene = Scene::embedded();
    let mut terminal = Terminal::start(scene.command("publish -q q --declare"));
    terminal.screen.wait_for("Ctrl-D ends them");
    thread::sleep(REDRAWS);
    terminal.keyboard.write_all(b"typed\n\x04").unwrap();
    terminal.job.wait().exited(0);
    assert!(!terminal.screen.whole().contains(CLEAR_LINE));
    assert_eq!(scene.drain("q"), "typed\n");
}

#[test]
fn without_a_terminal_there_is_only_the_summary() {
    let scene = Scene::embedded();
    let publisher = Running::start(scene.command("publish -q q --declare").env("TERM", "xterm"));
    thread::sleep(REDRAWS);
    let stderr = publisher.finish(b"one").exited(0).stderr;
    assert!(stderr.starts_with("Published 1 message") && stderr.lines().count() == 1, "{stderr}");
}
