//! Values as people type them.

use crate::command::Running;
use crate::scene::{Scene, closed_port, numbered};

/// The broker refuses a second declaration whose settings differ.
#[test]
fn a_setting_is_the_same_however_it_is_typed() {
    let spellings: [(&str, &[&str]); 6] = [
        ("queue", &["--message-ttl 300", "--message-ttl 5m", "--arg x-message-ttl=5min"]),
        ("queue", &["--message-ttl 500ms", "--message-ttl 0.5", "--arg x-message-ttl=500"]),
        ("queue", &["--max-length 10k", "--max-length 10_000", "--arg x-max-length=10,000"]),
        ("queue", &["--max-length-bytes 2_048", "--arg x-max-length-bytes=2kib"]),
        ("queue", &["--overflow Reject-Publish", "--arg x-overflow=REJECT-PUBLISH"]),
        ("exchange", &["--type Topic", "--type topic"]),
    ];
    for scene in Scene::everywhere() {
        for (kind, spellings) in spellings {
            for flag in spellings {
                scene.ok(&format!("{kind} declare $it {flag}"));
            }
            scene.run(&format!("{kind} declare $it")).exited(1).said("other settings");
            scene.ok(&format!("{kind} delete $it"));
        }
    }
}

#[test]
fn counts_rates_and_choices_reach_every_kind_of_job() {
    let scene = Scene::embedded();
    scene
        .feed("publish -q q --declare --max-unconfirmed 1k -f Lines", numbered(1..=1300))
        .exited(0);
    assert_eq!(scene.ok("peek -q q -c 0.1k").stdout, numbered(1..=100));
    let consume = "consume -q q -c 1.2k --prefetch 1_000 --parallelism 0_1 --ack-mode INDIVIDUAL";
    assert_eq!(scene.ok(consume).stdout, numbered(1..=1200));
    let shovel = "shovel --src-queue q --dest-queue to --declare --max-rate 600k/min";
    scene.ok(&format!("{shovel} --src-delete-after 0.06k --reconnect-delay 0s")).said("Moved 60 ");
    scene.ok(&format!("{shovel} --src-delete-after Queue-Length")).said("Moved 40 ");

    scene.ok(
        "bench -c 0.2k -s 1_000 --rate 10k/s --duration 10m --sweep Queue-Type=Classic --report r",
    );
    let settings = &scene.json("r")["runs"][0]["settings"];
    let shown = settings.to_string();
    for setting in [r#""count":200"#, r#""size":1000"#, r#""rate":10000.0"#, "600.0"] {
        assert!(shown.contains(setting), "no {setting} in {shown}");
    }
    scene.ok("conformance broker --filter removal.delete-missing --deadline 5m --jobs 0_1");
}

#[test]
fn a_number_out_of_range_is_refused_by_its_flag() {
    let scene = Scene::embedded();
    for (line, advice) in [
        ("consume -q q --count -5", "from 0 to"),
        ("consume -q q --prefetch 70k", "from 0 to 65535"),
        ("publish -q q --max-message-bytes 99999999999999999999GB", "expected a size"),
        ("publish -q q --confirm-timeout -1", "such as 500ms"),
        ("queue declare q --message-ttl 5M", "minutes or months"),
        ("queue declare q --arg x-max-length=many", "whole number"),
        ("consume -q q --count 5m", "m means minutes"),
        ("shovel --src-queue q --src-delete-after 5m", "m means minutes"),
        ("bench --rate 5m", "m means minutes"),
        ("bench --rate -1", "above zero"),
        ("conformance broker --deadline 2h", "an hour at most"),
    ] {
        let flag = line.split(' ').rev().nth(1).unwrap();
        scene.run(line).exited(2).said(&format!("for '{flag} ")).said(advice);
    }
}

#[test]
fn wait_takes_the_next_word_only_if_nothing_else_wants_it() {
    let (scene, (address, _held)) = (Scene::embedded(), closed_port());
    for line in ["consume -q q --wait 0.3", "publish --wait 300ms -q q", "queue --wait 0.3 info q"]
    {
        let failed = scene.run(&format!("{line} -u amqp://{address}")).exited(1);
        failed.said("trying again").said("error: cannot connect");
    }
    scene.ok("queue --wait declare q");
    scene.ok("queue declare --wait 5").said("Declared queue \"5\"");
    for file in ["in", "5"] {
        scene.write(file, file);
        scene.ok(&format!("publish --wait {file} -q q"));
    }
    assert_eq!(scene.drain("q"), "in\n5\n");
}

#[test]
fn a_header_may_be_written_as_for_amqp_tools() {
    let scene = Scene::embedded();
    let mut command = scene.command("publish -q q --declare -b one");
    command.args(["-H", "from: a", "-H", "Re: sub=ject", "-H", "url=http://x?a=b"]);
    let published = Running::start(&mut command).wait().exited(0);
    published.said("write 'Re=...'").never_said("from").never_said("url");
    let dump = scene.dump("q")[0].to_string();
    for (key, value) in [("from", "a"), ("Re: sub", "ject"), ("url", "http://x?a=b")] {
        assert!(dump.contains(&format!(r#"["{key}",{{"string":"{value}"}}]"#)), "{dump}");
    }
}

#[test]
fn a_header_matches_a_binding_of_its_own_type_and_a_mismatch_gets_a_hint() {
    for scene in Scene::everywhere() {
        scene.ok("exchange declare $x -t headers");
        scene.ok("queue declare $number");
        scene.ok("queue bind $number -e $x --arg version=2").said("-H version::int=");
        scene.run("publish -e $x -H version=2 -b astray").exited(1).said("-H version::int=");

        scene.ok("queue declare $text");
        scene.ok("queue bind $text -e $x --arg version::string=2").never_said("hint");
        scene.ok("publish -e $x -H version=2 -b text").never_said("hint");
        scene.ok("publish -e $x -H version::int=2 -b number");
        assert_eq!([scene.drain("$text"), scene.drain("$number")], ["text\n", "number\n"]);
    }
}

#[test]
fn a_routing_key_of_digits_stays_text() {
    for scene in Scene::everywhere() {
        scene.ok(
            "queue declare $q --arg x-dead-letter-exchange= --arg x-dead-letter-routing-key=404",
        );
        scene.ok("queue declare $q --dead-letter-exchange= --dead-letter-routing-key 404");
    }
}

#[test]
fn either_end_of_a_shovel_defaults_to_amqp_url() {
    let (here, there) = (Scene::embedded(), Scene::embedded());
    here.load("one\n");
    let shovel = "shovel --src-queue q --declare --src-delete-after 1";
    here.ok(&format!("{shovel} --dest-queue q --dest-uri {}", there.url));
    here.ok(&format!("{shovel} --dest-queue q --src-uri {}", there.url));
    here.ok(&format!("{shovel} --dest-queue last"));
    assert_eq!(here.drain("last"), "one\n");

    let mut command = here.command(&format!("{shovel} --dest-queue q --src-uri {}", there.url));
    Running::start(command.env_remove("AMQP_URL")).wait().exited(2).said("--dest-uri");
}
