use fastrand::Rng;

use super::rig::*;

/// Whether a message reaches a queue that has this one binding.
fn reaches(binding: queue::Bind, key: &str, message: Message) -> bool {
    let (mut rig, id) = Rig::with_queue();
    let publish = basic::Publish { exchange: binding.exchange.clone(), ..to(key) };
    rig.set_up(id, [binding]);
    rig.post(id, publish, message);
    !rig.machine.messages("q").is_empty()
}

#[test]
fn a_queue_gets_one_copy_with_the_address_that_it_was_sent_to() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [bind("amq.topic", "a.*", "q"), bind("amq.topic", "#", "q")]);
    rig.set_up(
        id,
        [Method::from(link("amq.topic", "#", "amq.fanout")), bind("amq.fanout", "", "q").into()],
    );
    rig.post(id, via("amq.topic", "a.b"), Message::new("a"));
    let (exchange, routing_key) = (name("amq.topic"), name("a.b"));
    let got = basic::GetOk { delivery_tag: 1, exchange, routing_key, ..Default::default() };
    assert_eq!(rig.call(id, get("q")), [got.into()]);
}

#[test]
fn bindings_that_differ_only_in_arguments_are_removed_one_by_one() {
    for exchange in ["amq.direct", "amq.fanout", "amq.topic", "amq.headers"] {
        let (mut rig, id) = Rig::with_queue();
        let plain = bind(exchange, "k", "q");
        let marked = |[a, b]: [&str; 2]| queue::Bind {
            arguments: table([(a, 1.into()), (b, 1.into())]),
            ..plain.clone()
        };
        rig.set_up(id, [plain.clone(), plain.clone(), marked(["x-a", "x-b"])]);
        for binding in [plain.clone(), marked(["x-b", "x-a"])] {
            rig.set_up(id, [unbind(binding)]);
            rig.post(id, via(exchange, "k"), Message::new("a"));
        }
        assert_eq!((rig.ready("q"), rig.names(id)), ("a".into(), vec!["basic.return"]));
    }
}

#[test]
fn empty_names_bind_the_last_declared_queue_by_its_name() {
    assert!(reaches(bind("amq.direct", "", ""), "q", Message::default()));
    assert!(!reaches(bind("amq.direct", "", "q"), "q", Message::default()));
}

#[test]
fn topics_match_word_by_word() {
    let matching =
        [("#", ""), ("", ""), ("a.*", "a."), ("a.*.b", "a..b"), ("*.*", "."), ("a.#", "a")];
    let failing = [("*", ""), ("a*", "ab"), ("A", "a"), ("a.*", "a.b.c"), ("a", "#"), ("", ".")];
    for (cases, expected) in [(matching, true), (failing, false)] {
        for (pattern, key) in cases {
            let reached = reaches(bind("amq.topic", pattern, "q"), key, Message::default());
            assert_eq!(reached, expected, "{pattern} against {key}");
        }
    }
}

#[test]
fn topics_agree_with_their_definition() {
    fn matches(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            ([], _) => key.is_empty(),
            (["#", rest @ ..], _) => (0..=key.len()).any(|skipped| matches(rest, &key[skipped..])),
            ([word, rest @ ..], [first, key @ ..]) => {
                [*first, "*"].contains(word) && matches(rest, key)
            }
            _ => false,
        }
    }
    let mut rng = Rng::with_seed(1);
    let mut words = || (0..rng.usize(..6)).map(|_| ["a", "b", "*", "#"][rng.usize(..4)]).collect();
    let (mut rig, id) = Rig::with_queue();
    let patterns: Vec<Vec<_>> = (0..100).map(|_| words()).collect();
    let keys: Vec<Vec<_>> = (0..100).map(|_| words()).collect();
    for (index, pattern) in patterns.iter().enumerate() {
        let queue = index.to_string();
        let [kept, undone] =
            [pattern, &keys[index]].map(|words| bind("amq.topic", &words.join("."), &queue));
        rig.set_up(
            id,
            [
                Method::from(declare(&queue)),
                undone.clone().into(),
                unbind(undone).into(),
                kept.into(),
            ],
        );
    }
    let line = |key: &Vec<&str>| key.join(".") + "\n";
    keys.iter()
        .for_each(|key| rig.post(id, via("amq.topic", &key.join(".")), Message::new(line(key))));
    for (index, pattern) in patterns.iter().enumerate() {
        let expected: String = keys.iter().filter(|key| matches(pattern, key)).map(line).collect();
        assert_eq!(rig.ready(&index.to_string()), expected, "{pattern:?}");
    }
}

#[test]
fn patterns_that_would_backtrack_for_ever_are_matched() {
    for (pattern, word) in [("#.a.", "a."), ("#.#.", "a."), ("*.*.", "*."), ("#.*.", "#.")] {
        let binding = bind("amq.topic", &(pattern.repeat(63) + "z"), "q");
        assert!(!reaches(binding.clone(), &(word.repeat(126) + "y"), Message::default()));
        assert!(reaches(binding, &(word.repeat(126) + "z"), Message::default()));
    }
}

#[test]
fn exchanges_that_are_all_bound_to_each_other_route_once() {
    let (mut rig, id) = Rig::with_queue();
    let names: Vec<_> = (0..40).map(|index| index.to_string()).collect();
    rig.set_up(id, names.iter().map(|name| exchange(name, "fanout")));
    rig.set_up(id, names.iter().flat_map(|from| names.iter().map(|to| link(from, "", to))));
    rig.set_up(id, [bind("39", "", "q")]);
    rig.post(id, via("0", ""), Message::new("a"));
    assert_eq!(rig.ready("q"), "a");
}

#[test]
fn headers_match_by_value_whatever_its_width() {
    let headers = [("n", 1_u8.into()), ("s", FieldValue::Bytes("v".into())), ("x-k", 1.into())];
    let mode = |mode: &str| ("x-match", FieldValue::from(mode));
    let cases = [
        (table([]), true),
        (table([mode("any")]), false),
        (table([("n", 1_i64.into()), ("s", "v".into())]), true),
        (table([("n", "1".into())]), false),
        (table([("n", FieldValue::Void)]), true),
        (table([("n", 1.into()), ("absent", FieldValue::Void)]), false),
        (table([mode("any"), ("n", 2.into()), ("s", "v".into())]), true),
        (table([("x-k", 2.into())]), true),
        (table([mode("all-with-x"), ("x-k", 2.into())]), false),
        (table([mode("any"), ("x-k", 1.into())]), false),
        (table([mode("any-with-x"), ("x-k", 1.into())]), true),
    ];
    for (arguments, expected) in cases {
        let binding = queue::Bind { arguments: arguments.clone(), ..bind("amq.match", "", "q") };
        assert_eq!(
            reaches(binding, "", with_headers("a", headers.clone())),
            expected,
            "{arguments:?}"
        );
    }
}

#[test]
fn an_alternate_exchange_takes_only_what_matches_no_binding() {
    let (mut rig, id) = Rig::with_queue();
    let falls_to = |name, alternate: &str| exchange::Declare {
        arguments: table([("alternate-exchange", alternate.into())]),
        ..exchange(name, "direct")
    };
    rig.set_up(id, [falls_to("x", "y"), falls_to("y", "x")]);
    rig.set_up(id, [bind("y", "a", "q"), bind("y", "b", "q")]);
    rig.set_up(id, [link("x", "b", "amq.direct")]);
    ["a", "b", "c"].into_iter().for_each(|key| rig.post(id, via("x", key), Message::new(key)));
    assert_eq!((rig.ready("q"), rig.received(id)), ("a".into(), "bc".into()));
}

#[test]
fn cc_and_bcc_add_keys_and_bcc_is_hidden() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [declare("open"), declare("blind")]);
    let copies = ("CC", array(["open", "q"]));
    rig.post(id, to("q"), with_headers("a", [copies.clone(), ("BCC", array(["blind"]))]));
    for queue in ["q", "open", "blind"] {
        assert_eq!(rig.machine.messages(queue), [with_headers("a", [copies.clone()])]);
    }
    rig.post(id, to("q"), with_headers("a", [("CC", array([&".".repeat(1024)]))]));
    rig.assert_closed(id, "channel 406 PRECONDITION_FAILED - invalid message: the keys in CC");
}
