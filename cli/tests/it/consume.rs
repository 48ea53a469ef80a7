use serde_json::json;

use crate::scene::{Scene, numbered, sorted};

#[test]
fn until_empty_prints_every_message_and_leaves_none() {
    for scene in Scene::everywhere() {
        scene.load(&numbered(1..=1000));
        let consumed = scene.ok("consume --queue $q --until-empty");
        assert_eq!(consumed.said("Consumed 1,000 messages").stdout, numbered(1..=1000));
        scene.settles_at(0);
        assert_eq!(scene.ok("consume -q $q --until-empty -c 5").said("Consumed 0").stdout, "");
    }
}

#[test]
fn a_count_takes_exactly_that_many_and_no_other_is_delivered() {
    for scene in Scene::everywhere() {
        scene.load(&numbered(1..=40));
        let mut taken = 0;
        for (count, flags) in [(0, ""), (1, ""), (4, ""), (8, ""), (9, "--parallelism 3")] {
            let consumed = scene.ok(&format!("consume -q $q --count {count} --prefetch 4 {flags}"));
            let expected = numbered(taken + 1..=taken + count);
            assert_eq!(sorted(&consumed.never_said("redelivered").stdout), sorted(&expected));
            taken += count;
        }
        scene.settles_at(40 - taken);
        scene.ok("consume -q $q --until-empty").never_said("redelivered");
    }
}

#[test]
fn a_count_waits_for_messages_on_a_queue_that_it_has_declared() {
    let scene = Scene::embedded();
    let mut consumer = scene.start("consume -q q --declare -c 2 --parallelism 2");
    let consumers = || scene.broker().queue("q").map(|queue| queue.consumers());
    consumer.runs_until("two readers wait", || consumers() == Some(2));
    scene.load("a\nb\nc\n");
    assert_eq!(sorted(&consumer.wait().exited(0).stdout), ["a", "b"]);
    scene.settles_at(1);
}

#[test]
fn prefetch_bounds_what_each_reader_holds() {
    let scene = Scene::embedded();
    // The first of these already fills the pipe that nobody reads.
    scene.load(&format!("{}\n", "x".repeat(2 << 20)).repeat(8));
    let mut consumer = scene.start("consume -q q --prefetch 3 --parallelism 2");
    let queue = || scene.broker().queue("q").unwrap();
    consumer.runs_until("both windows are full", || queue().unacked() >= 6);
    assert_eq!((queue().unacked(), queue().ready()), (6, 2));
}

#[test]
fn a_misspelt_queue_is_named_and_not_created() {
    for scene in Scene::everywhere() {
        for _ in 0..2 {
            let failed = scene.run("consume -q $ordrs").exited(1);
            failed.said(&scene.name("ordrs")).said("--declare").never_said("Consumed");
        }
    }
}

#[test]
fn an_output_file_is_appended_to() {
    let scene = Scene::embedded();
    scene.load("a\nb\nc\n");
    scene.write("out", "no line end");
    assert_eq!(scene.ok("consume -q q -c 1 --output out").stdout, "");
    scene.ok("consume -q q -c 1 -o out");
    assert_eq!(scene.read("out"), "no line end\na\nb\n");
    scene.run("consume -q q -o nowhere/out").exited(1).said("cannot open nowhere/out");
    assert_eq!(scene.ok("consume -q q -c 1 -o -").never_said("redelivered").stdout, "c\n");
}

#[test]
fn raw_joins_bodies_and_lines_warns_of_those_that_would_not_read_back() {
    let scene = Scene::embedded();
    for body in ["a\nb", "c\n", "a\nb", "c\n"] {
        scene.feed("publish -q q --declare -f raw", body).exited(0);
    }
    assert_eq!(scene.ok("consume -q q -c 2 --format raw").never_said("warning").stdout, "a\nbc\n");
    let lines = scene.ok("consume -q q -c 2").said("warning: 1 message would not read back");
    assert_eq!(lines.said("--format dump").stdout, "a\nb\nc\n");
}

#[test]
fn a_resumed_job_says_how_much_it_cuts_from_its_output() {
    let (scene, consume) = (Scene::embedded(), "consume -q q -o out --checkpoint-dir state");
    scene.load("one\n");
    let mut killed = scene.start(consume);
    let is_acked = || scene.broker().queue("q").is_some_and(|q| q.ready() + q.unacked() == 0);
    killed.runs_until("it has acked", is_acked);
    drop(killed);
    scene.write("out", "one\nlater\n");
    scene.ok(&format!("{consume} --until-empty")).said("cutting the 6 bytes after its checkpoint");
    assert_eq!(scene.read("out"), "one\n");
}

#[test]
fn a_binding_url_creates_its_exchange_with_a_warning_or_not_at_all() {
    let scene = Scene::embedded();
    let consume = "consume -q topic://evnets/key/q --declare --until-empty";
    scene.run(&format!("{consume} --no-declare-exchange")).exited(1).said("no exchange 'evnets'");
    scene.ok(consume).said("warning").said("evnets");
    scene.ok(&format!("{consume} --no-declare-exchange")).never_said("warning");
}

#[test]
fn a_count_that_would_destroy_the_rest_of_an_auto_delete_queue_is_refused() {
    for scene in Scene::everywhere() {
        scene.ok("queue declare $q --auto-delete");
        scene.load(&numbered(1..=10));
        scene.run("consume -q $q -c 1").exited(1).said("auto-delete").said("--until-empty");
        assert_eq!(scene.drain("$q"), numbered(1..=10));
    }
}

#[test]
fn several_queues_and_a_binding_url_are_read_together() {
    let scene = Scene::embedded();
    let url = "topic://amq.topic/weather?bindingkey='us.*'&durable='true'";
    scene.drain(url);
    scene.ok("publish -e amq.topic -r us.ny -b rain");
    scene.load("order\n");
    assert_eq!(sorted(&scene.drain(&format!("q -q {url}"))), ["order", "rain"]);
}

#[test]
fn a_message_over_the_limit_stays_in_the_queue() {
    let scene = Scene::embedded();
    scene.load("too long\n");
    let failed = scene.run("consume -q q --max-message-bytes 4").exited(1);
    failed.said("limit of 4").said("--max-message-bytes raises");
    scene.settles_at(1);
}

#[test]
fn a_checkpointed_load_is_written_once_however_often_it_is_delivered() {
    let scene = Scene::embedded();
    scene.write("in", "same\nsame\nother\n");
    scene.ok("publish in -q q --declare --checkpoint-dir load");
    scene.write("copy", scene.ok("peek -q q -f dump").stdout);
    let consume = "consume -q q -o out --checkpoint-dir state --until-empty";
    scene.ok(consume);
    scene.ok("publish copy -f dump -q q");
    scene.ok(consume).said("Consumed 0 messages").said("dropped as duplicates: 3");
    assert_eq!(scene.read("out"), scene.read("in"));
    scene.settles_at(0);
}

#[test]
fn a_damaged_checkpoint_or_a_second_process_is_refused_with_the_output_untouched() {
    let scene = Scene::embedded();
    scene.load("a\n");
    let consume = "consume -q q -o out --checkpoint-dir state";
    let mut first = scene.start(&format!("{consume} -c 2"));
    first.runs_until("it has written", || scene.read("out") == "a\n");
    scene.run(consume).exited(1).said("cannot use the checkpoints in state");
    scene.load("b\nc\n");
    first.wait().exited(0);

    scene.write("state/checkpoint", &scene.read("state/checkpoint")[..100]);
    scene.run(consume).exited(1).said("checkpoint is damaged");
    assert_eq!(scene.read("out"), "a\nb\n");
    scene.settles_at(1);
}

#[test]
fn other_producers_ids_are_deduplicated_only_on_request() {
    let scene = Scene::embedded();
    let line = |(body, id, correlation)| {
        let properties = json!({"message_id": id, "correlation_id": correlation});
        json!({"dump": 1, "properties": properties, "body": body}).to_string()
    };
    let messages = [("a", "1", "x"), ("b", "2", "x"), ("c", "3", "y"), ("d", "1", "z")];
    scene.write("in", messages.map(line).join("\n"));
    for (flags, expected) in [
        ("", "a\nb\nc\nd\n"),
        ("--dedupe-by message_id", "a\nb\nc\n"),
        ("--dedupe-by correlation_id", "a\nc\nd\n"),
        ("--dedupe-by message-id --dedupe-window 1", "a\nb\nc\nd\n"),
    ] {
        scene.ok("publish in -f dump -q q --declare");
        assert_eq!(scene.drain(&format!("q {flags}")), expected, "{flags}");
    }
    for _ in 0..2 {
        scene.ok("publish in -f dump -q q");
        scene.drain("q --dedupe-by message_id -o out --checkpoint-dir state");
    }
    assert_eq!(scene.read("out"), "a\nb\nc\n");
    scene.settles_at(0);
}

#[test]
fn a_clean_exit_from_a_quorum_queue_redelivers_nothing() {
    for scene in Scene::rabbitmq() {
        scene.ok("consume -q $q --declare --queue-type quorum --until-empty");
        scene.ok("queue declare $q --type quorum");
        scene.load(&numbered(1..=300));
        assert_eq!(
            scene.ok("consume -q $q -c 200 --ack-mode individual").stdout,
            numbered(1..=200)
        );
        let rest = scene.ok("consume -q $q -c 100").never_said("redelivered");
        assert_eq!(rest.stdout, numbered(201..=300));
    }
}

#[test]
fn a_stream_starts_at_its_offset_and_resumes_from_its_checkpoint() {
    for scene in Scene::rabbitmq() {
        scene.ok("queue declare $q --type stream");
        scene.load(&numbered(0..=149));
        for (offset, first) in [("first", 0), ("70", 70), ("@0", 0), ("2h", 0)] {
            let consumed = scene.ok(&format!("consume -q $q -c 2 --stream-offset {offset}"));
            assert_eq!(consumed.stdout, numbered(first..=first + 1), "{offset}");
        }
        assert_eq!(scene.drain("$q --stream-offset next"), "");

        scene.ok("consume -q $q -o out --checkpoint-dir state -c 100");
        scene.ok("consume -q $q -o out --checkpoint-dir state -c 50");
        assert_eq!(scene.read("out"), numbered(0..=149));
    }
}

#[test]
fn flags_that_make_no_sense_exit_2() {
    let scene = Scene::embedded();
    scene.load("one\n");
    for (flags, complaint) in [
        ("--queue=", "--queue: a name has from 1 to 255 bytes"),
        ("-c many", "--count"),
        ("-q other -c 1", "--count cannot be shared"),
        ("--prefetch 0", "--prefetch: it must be at least 1"),
        ("--prefetch 65536", "65535"),
        ("--parallelism 0", "--parallelism: it must be at least 1"),
        ("--queue-type quorum", "--declare"),
        ("--stream-offset soon", "first"),
        ("--checkpoint-dir state", "--output"),
        ("--checkpoint-dir state -o -", "stdout is not a regular file"),
        ("--dedupe-by body", "message_id, correlation_id"),
        ("--dedupe-window 5", "--dedupe-by"),
    ] {
        scene.run(&format!("consume -q q {flags}")).exited(2).said(complaint);
    }
    scene.settles_at(1);
}
