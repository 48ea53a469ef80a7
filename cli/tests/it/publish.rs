use leveret_broker::Broker;
use serde_json::json;

use crate::command::Running;
use crate::scene::{Scene, numbered};

#[test]
fn a_file_or_stdin_becomes_a_message_a_line() {
    for scene in Scene::everywhere() {
        scene.write("in", "\u{feff}one\r\n\r\n two \n");
        let published = scene.ok("publish in --queue $q --declare");
        assert_eq!(published.said("Published 2 messages (8 B)").stdout, "");
        scene.feed("publish -q $q", "three").exited(0).said("Published 1 message ");
        scene.feed("publish - -q $q --format lines", "four\n").exited(0);
        scene.ok("publish -q $q").said("Published 0 messages");
        assert_eq!(scene.drain("$q"), "one\n two \nthree\nfour\n");
    }
}

#[test]
fn raw_input_and_a_body_are_one_message_each() {
    let scene = Scene::embedded();
    scene.feed("publish -q q --declare -f raw", b"\xff\n\0\r\n").exited(0);
    for body in ["-two\nlines", ""] {
        let mut command = scene.command("publish -q q --body");
        Running::start(command.arg(body)).finish(b"unread").exited(0);
    }
    let bodies: Vec<_> = scene.broker().messages("q").iter().map(|it| it.body().to_vec()).collect();
    assert_eq!(bodies, [&b"\xff\n\0\r\n"[..], b"-two\nlines", b""]);
}

#[test]
fn messages_are_persistent_json_unless_flags_say_otherwise() {
    for scene in Scene::everywhere() {
        scene.ok("publish -q $q --declare -b 1");
        scene.ok("publish -q $q -b 2 --transient -C text/plain -H a=1 --header b=x=y");
        scene.ok("publish -q $q -b 3 --content-type=");
        let properties: Vec<_> =
            scene.dump("$q").iter().map(|it| it["properties"].clone()).collect();
        let headers = json!([["a", {"string": "1"}], ["b", {"string": "x=y"}]]);
        let expected = [
            json!({"content_type": "application/json", "delivery_mode": 2}),
            json!({"content_type": "text/plain", "delivery_mode": 1, "headers": headers}),
            json!({"delivery_mode": 2}),
        ];
        assert_eq!(properties, expected);
    }
}

#[test]
fn a_dump_without_a_delivery_mode_is_transient_with_a_warning_unless_it_is_made_persistent() {
    let scene = Scene::embedded();
    let dump = [json!({}), json!({"delivery_mode": 1})]
        .map(|properties| {
            format!("{}\n", json!({"dump": 1, "body": "x", "properties": properties}))
        })
        .concat();
    let publish = "publish -q q --declare -f dump";
    scene.feed(publish, &dump).exited(0).said("warning").said("delivery_mode");
    scene.feed(&format!("{publish} --persistent"), &dump).exited(0).never_said("warning");
    let modes: Vec<_> =
        scene.dump("q").iter().map(|it| it["properties"]["delivery_mode"].as_u64()).collect();
    assert_eq!(modes, [None, Some(1), Some(2), Some(1)]);
}

#[test]
fn an_exchange_routes_by_key_and_an_unroutable_message_fails() {
    for scene in Scene::everywhere() {
        scene.ok("exchange declare $x -t topic");
        scene.ok("queue declare $q");
        scene.ok("queue bind $q -e $x -r eu.*");
        scene.ok("publish --exchange $x --routing-key eu.sale -b routed");
        let failed = scene.run("publish -e $x -r us.sale -b astray").exited(1);
        failed.said("Published 0").said("us.sale").said("NO_ROUTE").said("--on-unroutable");
        scene.ok("publish --exchange= -r $q -b straight");
        assert_eq!(scene.drain("$q"), "routed\nstraight\n");
    }
}

#[test]
fn a_misspelt_queue_or_exchange_is_named_and_nothing_is_called_published() {
    for scene in Scene::everywhere() {
        for (flag, kind) in [("-q", "queue"), ("-e", "exchange")] {
            let failed = scene.feed(&format!("publish {flag} $ordrs"), "one").exited(1);
            let failed = failed.said(&format!("no {kind} '{}'", scene.name("ordrs")));
            failed.said(&format!("`leveret {kind} declare`")).never_said("Published");
        }
    }
}

#[test]
fn a_full_queue_fails_at_the_confirm_timeout_with_what_was_and_was_not_delivered() {
    for scene in Scene::everywhere() {
        scene.ok("queue declare $q --max-length 3 --overflow reject-publish");
        let failed = scene.feed("publish -q $q --confirm-timeout 3", numbered(1..=5)).exited(1);
        failed.said("Published 3 messages").said("Refused: 2 messages").said("queue is full");
        assert_eq!(scene.drain("$q"), numbered(1..=3));
    }
}

#[test]
fn a_full_queue_is_waited_for_and_one_at_a_time_keeps_the_order() {
    let scene = Scene::embedded();
    scene.ok("queue declare q --max-length 3 --overflow reject-publish");
    scene.write("in", numbered(1..=9));
    let mut publisher = scene.start("publish in -q q --max-unconfirmed 1 --confirm-timeout 600");
    publisher.runs_until("the queue is full", || scene.broker().messages("q").len() == 3);
    assert_eq!(scene.ok("consume -q q -c 9").stdout, numbered(1..=9));
    publisher.wait().exited(0);
}

#[test]
fn a_blocked_broker_is_named_as_the_cause() {
    let scene = Scene::embedded();
    scene.broker().block("low on disk");
    let failed = scene.run("publish -q q --declare -b 1 --confirm-timeout 3").exited(1);
    failed.said("Published 0").said("low on disk").said("once its alarm has cleared");
}

#[test]
fn an_unusable_input_fails_before_anything_is_declared() {
    let scene = Scene::embedded();
    scene.run("publish missing -q q --declare").exited(1).said("cannot open missing");
    scene.run("publish . -q q --declare").exited(1).said("it is a folder");
    assert!(scene.broker().queue("q").is_none());
}

#[test]
fn a_line_over_the_limit_stops_the_load_there() {
    let scene = Scene::embedded();
    let failed = scene.feed("publish -q q --declare --max-message-bytes 3", "one\nthree\nsix\n");
    failed.exited(1).said("line 2 is longer").said("--max-message-bytes raises");
    assert_eq!(scene.drain("q"), "one\n");
}

#[test]
fn a_message_that_the_broker_refuses_fails_or_is_skipped() {
    let scene = Scene::built(Broker::builder().max_message_bytes(3));
    let publish = "publish -q q --declare --max-unconfirmed 1";
    scene.feed(publish, "one\nthree\nsix\n").exited(1).said("line 2 is bad").said("406");
    assert_eq!(scene.drain("q"), "one\n");
    let skipping = format!("{publish} --on-error skip");
    scene.feed(&skipping, "one\nthree\nsix\n").exited(0).said("skipped: 1");
    assert_eq!(scene.drain("q"), "one\nsix\n");
}

#[test]
fn bad_and_unroutable_messages_can_be_dead_lettered_with_the_reason() {
    let scene = Scene::embedded();
    scene.ok("queue declare dead");
    scene.ok("queue bind dead -e amq.fanout");
    let bad = "publish -q q --declare -f dump --on-error dead-letter --dead-letter-queue dead";
    scene.feed(bad, "{\"dump\":1,\"body\":\"good\"}\nbad\n").exited(0).said("dead-lettered: 1");
    scene.ok("publish -e amq.topic -b astray --on-unroutable dead-letter --dead-letter-exchange amq.fanout");
    scene.ok("publish -e amq.topic -b dropped --on-unroutable skip").said("skipped: 1");

    assert_eq!(scene.drain("q"), "good\n");
    let dead = scene.dump("dead");
    assert_eq!(dead.iter().map(|it| &it["body"]).collect::<Vec<_>>(), ["bad", "astray"]);
    assert!(dead.iter().all(|it| it["properties"]["headers"][0][0] == "x-leveret-error"));
}

#[test]
fn a_dump_is_restored_as_it_was() {
    for scene in Scene::everywhere() {
        let message = json!({
            "dump": 1, "exchange": "", "routing_key": scene.name("q"), "body": "two\nlines",
            "properties": {
                "message_id": "m1", "priority": 3, "timestamp": 1_700_000_000,
                "headers": [["flag", {"bool": true}], ["small", {"i16": -2}]],
            },
        });
        scene.feed("publish -f dump -q $q --declare", message.to_string()).exited(0);
        scene.ok("consume -q $q -f dump -o backup --until-empty");
        scene.ok("publish backup -f dump --keep-routes");
        assert_eq!(scene.dump("$q"), [message]);
    }
}

#[test]
fn a_bad_line_of_a_dump_is_named_by_its_number() {
    let scene = Scene::embedded();
    let failed = scene.feed("publish -f dump -q q --declare", "{\"dump\":1,\"body\":\"a\"}\n\n{\n");
    failed.exited(1).said("Published 1 message").said("line 3 is bad").said("--on-error");
}

#[test]
fn another_users_id_is_cleared_unless_it_is_kept() {
    let scene = Scene::embedded();
    scene.write("in", r#"{"dump":1,"properties":{"user_id":"alice"},"body":""}"#);
    scene.ok("publish in -f dump -q q --declare");
    scene.run("publish in -f dump -q q --keep-user-id").exited(1).said("alice");
    assert_eq!(scene.dump("q")[0]["properties"], json!({}));
}

#[test]
fn a_checkpointed_load_is_not_repeated_and_refuses_another_input() {
    let scene = Scene::embedded();
    let publish = "publish in -q q --declare --checkpoint-dir state";
    scene.write("in", "same\nsame\n");
    scene.ok(publish).said("Published 2 messages");
    scene.ok(publish).said("Published 0 messages").said("done by an earlier run: 2");
    scene.write("in", "some\nsame\n");
    scene.run(publish).exited(1).said("cannot resume").said("a new --checkpoint-dir");

    let [first, second] = &scene.dump("q")[..] else { panic!("not two messages") };
    assert_ne!(first["properties"]["message_id"], second["properties"]["message_id"]);
}

#[test]
fn declare_takes_a_type_and_leaves_an_existing_queue_alone() {
    for scene in Scene::rabbitmq() {
        scene.ok("publish -q $q --declare --queue-type quorum -b one");
        scene.ok("publish -q $q --declare -b two");
        scene.ok("queue declare $q --type quorum");
        assert_eq!(scene.drain("$q"), "one\ntwo\n");
    }
}

#[test]
fn flags_that_make_no_sense_exit_2() {
    let scene = Scene::embedded();
    scene.ok("queue declare q");
    for (flags, complaint) in [
        ("", "--queue"),
        ("-q q -e x", "cannot be used with"),
        ("-q q -r key", "cannot be used with"),
        ("-e x --declare", "cannot be used with"),
        ("-q q -b text file", "cannot be used with"),
        ("--queue=", "from 1 to 255 bytes"),
        ("--exchange=", "--routing-key"),
        (&format!("-e x -r {}", "é".repeat(128)), "--routing-key: it has at most 255 bytes"),
        ("-q q -f xml", "lines, raw, dump"),
        ("-q q -H name", "KEY=VALUE"),
        ("-q q --confirm-timeout 0", "above zero"),
        ("-q q --max-unconfirmed 0", "--max-unconfirmed: it must be at least 1"),
        ("-q q --checkpoint-dir state", "stdin is not a regular file"),
        ("--keep-routes", "needs --format dump"),
        ("-q q -f dump --transient", "keep their delivery mode"),
        ("-q q --on-error dead-letter", "needs --dead-letter-queue"),
        ("-q q --dead-letter-queue dead", "needs --on-error"),
    ] {
        scene.feed(&format!("publish {flags}"), "one").exited(2).said(complaint);
    }
    scene.settles_at(0);
}
