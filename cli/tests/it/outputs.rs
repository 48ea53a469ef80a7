//! Standard streams that are files, and inputs that have no end.

use std::fs::{self, File};
use std::io::{self, Seek};

use rustix::process::{Resource, Rlimit, prlimit};

use crate::command::Running;
use crate::scene::{Scene, numbered};

#[test]
fn a_redirected_stdout_that_is_removed_or_replaced_leaves_the_rest_in_the_queue() {
    for is_replaced in [false, true] {
        let scene = Scene::embedded();
        scene.load(&numbered(1..=5));
        let out = File::options().append(true).create(true).open(scene.path("out")).unwrap();
        let mut consumer = Running::start(scene.command("consume -q $q").stdout(out));
        consumer.runs_until("it has acked", || {
            let queue = scene.broker().queue("q").unwrap();
            queue.ready() + queue.unacked() == 0
        });
        if is_replaced {
            scene.write("new", "");
            fs::rename(scene.path("new"), scene.path("out")).unwrap();
        } else {
            fs::remove_file(scene.path("out")).unwrap();
        }
        scene.load(&numbered(6..=50));
        consumer.wait().exited(1).said("cannot write to stdout: it has been deleted");
        scene.settles_at(45);
    }
}

#[test]
fn stdout_may_be_a_temporary_file_that_never_had_a_name() {
    let (scene, mut out) = (Scene::embedded(), tempfile::tempfile().unwrap());
    scene.load(&numbered(1..=5));
    let mut command = scene.command("consume -q $q --until-empty");
    Running::start(command.stdout(out.try_clone().unwrap())).wait().exited(0);
    out.rewind().unwrap();
    assert_eq!(io::read_to_string(out).unwrap(), numbered(1..=5));
}

#[test]
fn a_redirected_stdin_that_is_cut_short_fails_the_load_and_sends_no_torn_line() {
    let (scene, line) = (Scene::embedded(), "x".repeat(9999));
    scene.write("in", format!("{line}\n").repeat(3000));
    scene.load("");
    scene.broker().block("low on disk");
    let input = File::open(scene.path("in")).unwrap();
    let mut command = scene.command("publish -q $q --max-unconfirmed 1");
    let mut publisher = Running::start(command.stdin(input.try_clone().unwrap()));
    publisher.runs_until("it reads", || (&input).stream_position().unwrap() > 200_000);
    File::options().write(true).open(scene.path("in")).unwrap().set_len(15_000).unwrap();
    scene.broker().unblock();
    publisher.wait().exited(1).said("cannot read stdin: it was cut short during the load");
    assert!(scene.drain("$q").lines().all(|sent| sent == line));
}

#[test]
fn an_endless_line_is_refused_though_memory_runs_out_first() {
    const MEMORY: Option<u64> = Some(700 << 20);
    let scene = Scene::embedded();
    for format in ["dump", "lines", "raw"] {
        let mut command = scene.command(&format!("publish -q $q --declare -f {format}"));
        let (input, mut feed) = io::pipe().unwrap();
        // Otherwise glibc reserves address space for each thread, of which there is one a core.
        let publisher = Running::start(command.stdin(input).env("MALLOC_ARENA_MAX", "1"));
        drop(command);
        let limit = Rlimit { current: MEMORY, maximum: MEMORY };
        prlimit(Some(publisher.pid()), Resource::As, limit).unwrap();
        io::copy(&mut File::open("/dev/zero").unwrap(), &mut feed).unwrap_err();
        publisher.wait().exited(1).said("is longer than the limit of");
    }
}
