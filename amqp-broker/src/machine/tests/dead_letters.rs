use std::time::Duration;

use super::rig::*;

/// A queue that dead-letters to the queue `next`, and has one more argument.
fn feeding(queue: &str, next: &str, argument: (&str, FieldValue)) -> queue::Declare {
    let key = ("x-dead-letter-routing-key", next.into());
    declare_with(queue, [("x-dead-letter-exchange", "".into()), key, argument])
}

fn ttl(millis: i32) -> (&'static str, FieldValue) {
    ("x-message-ttl", millis.into())
}

/// The `x-death` of a queue's first message, as `queue reason count`.
fn deaths(rig: &Rig, queue: &str) -> Vec<String> {
    let headers = rig.machine.messages(queue)[0].properties().headers().unwrap().unwrap();
    let Some(FieldValue::Array(deaths)) = headers.get("x-death") else { panic!("{headers:?}") };
    let show = |death| {
        let FieldValue::Table(death) = death else { panic!() };
        let text = |key| death.get(key).unwrap().as_str().unwrap().to_owned();
        let count = death.get("count").unwrap().as_i64().unwrap();
        format!("{} {} {count}", text("queue"), text("reason"))
    };
    deaths.iter().map(show).collect()
}

#[test]
fn a_dead_letter_tells_its_story_and_loses_only_its_expiration() {
    let mut rig =
        Rig::with_config(Config { epoch: Duration::from_secs(1000), ..Config::default() });
    let id = rig.connect();
    rig.set_up(
        id,
        [declare("dead"), declare_with("q", [("x-dead-letter-exchange", "amq.direct".into())])],
    );
    rig.set_up(id, [bind("amq.topic", "k", "q"), bind("amq.direct", "blind", "dead")]);
    let others = Properties::builder()
        .content_type("a")
        .content_encoding("b")
        .persistent(true)
        .priority(3)
        .correlation_id("c")
        .reply_to("d")
        .message_id("e")
        .timestamp(4)
        .kind("f")
        .user_id("guest")
        .app_id("g")
        .cluster_id("h");
    let headers =
        table([("CC", array(["open"])), ("BCC", array(["blind"])), ("x-death", 1.into())]);
    rig.post(
        id,
        via("amq.topic", "k"),
        with("a", others.clone().headers(headers).expiration("2000")),
    );
    rig.pass(60_000);

    let death = table([
        ("original-expiration", "2000".into()),
        ("count", 1_i64.into()),
        ("reason", "expired".into()),
        ("queue", "q".into()),
        ("time", FieldValue::Timestamp(1002)),
        ("exchange", "amq.topic".into()),
        ("routing-keys", array(["k", "open"])),
    ]);
    let headers = table([
        ("CC", array(["open"])),
        ("x-death", FieldArray::new([death]).unwrap().into()),
        ("x-first-death-exchange", "amq.topic".into()),
        ("x-first-death-queue", "q".into()),
        ("x-first-death-reason", "expired".into()),
        ("x-last-death-exchange", "amq.topic".into()),
        ("x-last-death-queue", "q".into()),
        ("x-last-death-reason", "expired".into()),
    ]);
    assert_eq!(rig.machine.messages("dead"), [with("a", others.headers(headers))]);
    let (exchange, routing_key) = (name("amq.direct"), name("k"));
    let got = basic::GetOk { delivery_tag: 1, exchange, routing_key, ..Default::default() };
    assert_eq!(rig.call(id, basic::Get { no_ack: true, ..get("dead") }), [got.into()]);
    assert_eq!(rig.machine.memory_used(), 0);
}

#[test]
fn rejected_messages_arrive_in_order_and_acked_or_purged_ones_do_not() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [feeding("work", "q", ttl(1000))]);
    rig.publish(id, "work", "abcdef");
    rig.set_up(id, [(); 5].map(|()| get("work")));
    rig.send(id, ack(2, false));
    rig.send(id, nack(4, true, false));
    rig.send(id, delete("work"));
    rig.send(id, nack(5, false, false));
    assert_eq!((rig.ready("q"), deaths(&rig, "q")), ("acd".into(), vec!["work rejected 1".into()]));
}

#[test]
fn each_overflow_mode_keeps_nacks_and_dead_letters_its_own_way() {
    let cases = [
        ("drop-head", "cd", "ab", "basic.ack"),
        ("reject-publish", "ab", "", "basic.nack"),
        ("reject-publish-dlx", "ab", "cd", "basic.nack"),
    ];
    for limit in ["x-max-length", "x-max-length-bytes"] {
        for (mode, kept, dead, last_confirm) in cases {
            let (mut rig, id) = Rig::with_queue();
            let mut short = feeding("short", "q", (limit, 2.into()));
            short.arguments =
                short.arguments.to_builder().entry("x-overflow", mode).build().unwrap();
            rig.set_up(id, [Method::from(short), confirm::Select::default().into()]);
            rig.publish(id, "short", "abcd");
            assert_eq!([rig.ready("short"), rig.ready("q")], [kept, dead], "{limit} {mode}");
            assert_eq!(rig.names(id).pop(), Some(last_confirm));
            assert!(dead.is_empty() || deaths(&rig, "q") == ["short maxlen 1"]);
        }
    }
}

#[test]
fn a_retry_loop_counts_its_rounds() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [feeding("work", "wait", ttl(1000)), feeding("wait", "work", ttl(10))]);
    rig.publish(id, "work", "a");
    for tag in 1..=3 {
        rig.send(id, get("work"));
        rig.send(id, nack(tag, false, false));
        rig.pass(10);
    }
    assert_eq!(deaths(&rig, "work"), ["wait expired 3", "work rejected 3"]);
    let headers = rig.machine.messages("work")[0].properties().headers().unwrap().unwrap();
    let queues = ["x-first-death-queue", "x-last-death-queue"].map(|key| headers.get(key).unwrap());
    assert_eq!(queues, ["work".into(), "wait".into()]);
}

#[test]
fn a_cycle_that_no_client_takes_part_in_drops_the_message() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [feeding("a", "b", ttl(10)), feeding("b", "a", ttl(10))]);
    rig.set_up(id, [feeding("own", "own", ("x-max-length", 1.into()))]);
    rig.publish(id, "a", "x");
    rig.pass(19);
    assert_eq!(rig.ready("b"), "x");
    rig.pass(1);
    assert_eq!(rig.machine.memory_used(), 0);
    rig.publish(id, "own", "xy");
    assert_eq!(rig.ready("own"), "y");
}

#[test]
fn a_missing_exchange_drops_dead_letters() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [declare_with("a", [("x-dead-letter-exchange", "gone".into()), ttl(0)])]);
    rig.publish(id, "a", "x");
    assert_eq!((rig.names(id), rig.machine.memory_used()), (vec![], 0));
}

#[test]
fn queues_that_all_dead_letter_to_each_other_come_to_rest() {
    let (mut rig, id) = Rig::with_queue();
    for queue in (0..30).map(|index| index.to_string()) {
        let declare =
            declare_with(&queue, [("x-dead-letter-exchange", "amq.fanout".into()), ttl(0)]);
        rig.set_up(id, [Method::from(declare), bind("amq.fanout", "", &queue).into()]);
    }
    rig.post(id, to("0"), with_headers("x", [("padding", "p".repeat(10_000).into())]));
    assert_eq!(rig.machine.memory_used(), 0);
}

#[test]
fn dead_letters_that_multiply_stop_at_a_ceiling() {
    let mut rig = Rig::new(Limits { memory_bytes: 1 << 20, ..Limits::default() });
    let id = rig.connect();
    rig.set_up(id, [declare("dead")]);
    for queue in (0..1000).map(|index| index.to_string()) {
        rig.set_up(
            id,
            [Method::from(feeding(&queue, "dead", ttl(1))), bind("amq.fanout", "", &queue).into()],
        );
    }
    rig.post(
        id,
        via("amq.fanout", ""),
        with_headers("x", [("padding", "p".repeat(100_000).into())]),
    );
    rig.pass(1);
    assert!((68 << 20..69 << 20).contains(&rig.machine.memory_used()));
}
