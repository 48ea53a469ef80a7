use super::rig::*;

fn exists(rig: &mut Rig, name: &str) -> bool {
    let id = rig.connect();
    let replies = rig.call(id, exchange::Declare { passive: true, ..exchange(name, "") });
    replies == [exchange::DeclareOk.into()]
}

fn remove(exchange: &str) -> exchange::Delete {
    exchange::Delete { exchange: name(exchange), ..Default::default() }
}

fn brief(name: &str) -> exchange::Declare {
    exchange::Declare { auto_delete: true, ..exchange(name, "fanout") }
}

#[test]
fn the_predeclared_exchanges_can_be_redeclared_but_not_deleted() {
    let (mut rig, id) = Rig::with_queue();
    let kinds = ["direct", "fanout", "topic", "headers"].map(|kind| (kind, kind));
    for (suffix, kind) in kinds.into_iter().chain([("match", "headers")]) {
        let name = format!("amq.{suffix}");
        rig.set_up(id, [exchange::Declare { durable: true, ..exchange(&name, kind) }]);
        rig.assert_refuses(remove(&name), "channel 403 ACCESS_REFUSED - deletion of system");
    }
}

#[test]
fn bad_requests_are_refused() {
    let (mut rig, id) = Rig::with_queue();
    let mine = queue::Declare { exclusive: true, ..declare("mine") };
    rig.set_up(id, [Method::from(exchange("x", "topic")), bind("x", "", "q").into(), mine.into()]);
    let alternate = |name, value| exchange::Declare {
        arguments: table([("alternate-exchange", value)]),
        ..exchange(name, "topic")
    };
    let unmatchable = table([("x-match", "most".into())]);
    let cases: [(Method, _); 13] = [
        (exchange("x", "direct").into(), "406 PRECONDITION_FAILED - inequivalent arg 'type'"),
        (exchange::Declare { internal: true, ..exchange("x", "topic") }.into(), "406"),
        (alternate("x", "y".into()).into(), "406 PRECONDITION_FAILED - inequivalent"),
        (alternate("y", 1.into()).into(), "406 PRECONDITION_FAILED - invalid"),
        (exchange("y", "x-random").into(), "406 PRECONDITION_FAILED - unknown exchange type"),
        (exchange("amq.mine", "topic").into(), "403"),
        (exchange::Declare { passive: true, ..exchange("", "") }.into(), "403"),
        (exchange::Delete { if_unused: true, ..remove("x") }.into(), "406"),
        (bind("y", "", "r").into(), "404 NOT_FOUND - no exchange 'y'"),
        (bind("x", "", "r").into(), "404 NOT_FOUND - no queue 'r'"),
        (bind("x", "", "mine").into(), "405"),
        (link("x", "", "").into(), "403"),
        (queue::Bind { arguments: unmatchable, ..bind("amq.match", "", "q") }.into(), "406"),
    ];
    for (method, expected) in cases {
        rig.assert_refuses(method, &format!("channel {expected}"));
    }
}

#[test]
fn removing_what_is_missing_succeeds() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [remove("x")]);
    let bindings = [bind("x", "", "q"), bind("amq.topic", "", "r"), bind("amq.topic", "", "q")];
    rig.set_up(id, bindings.map(unbind));
}

#[test]
fn an_internal_exchange_is_reached_only_through_another() {
    let (mut rig, id) = Rig::with_queue();
    let inner = exchange::Declare { internal: true, ..exchange("inner", "fanout") };
    rig.set_up(
        id,
        [
            Method::from(inner),
            link("amq.fanout", "", "inner").into(),
            bind("inner", "", "q").into(),
        ],
    );
    rig.post(id, via("amq.fanout", ""), Message::new("a"));
    rig.post(id, via("inner", ""), Message::new("b"));
    rig.assert_closed(id, "channel 403 ACCESS_REFUSED - cannot publish to internal exchange");
    assert_eq!(rig.ready("q"), "a");
}

#[test]
fn an_auto_delete_exchange_ends_with_its_last_binding() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [brief("x")]);
    rig.set_up(id, [unbind(bind("x", "never", "q"))]);
    rig.set_up(id, [bind("x", "a", "q"), bind("x", "b", "q")]);
    rig.set_up(id, [unbind(bind("x", "a", "q"))]);
    assert!(exists(&mut rig, "x"));
    rig.set_up(id, [unbind(bind("x", "b", "q"))]);
    assert!(!exists(&mut rig, "x"));
}

#[test]
fn deleting_a_queue_ends_a_long_chain_of_auto_delete_exchanges() {
    let (mut rig, id) = Rig::with_queue();
    let names: Vec<_> = (0..10_000).map(|index| index.to_string()).collect();
    rig.set_up(id, names.iter().map(|name| brief(name)));
    rig.set_up(id, names.windows(2).map(|pair| link(&pair[1], "", &pair[0])));
    rig.set_up(id, [bind("0", "", "q")]);
    rig.post(id, via("9999", ""), Message::new("a"));
    assert_eq!(rig.call(id, delete("q")), [queue::DeleteOk { message_count: 1 }.into()]);
    assert!(!exists(&mut rig, "9999"));
}

#[test]
fn bindings_do_not_outlive_either_end() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [exchange("x", "fanout")]);
    rig.set_up(id, [Method::from(link("amq.direct", "", "x")), bind("x", "", "q").into()]);
    rig.set_up(id, [Method::from(remove("x")), exchange("x", "fanout").into()]);
    rig.post(id, via("x", ""), Message::new("a"));
    assert_eq!(rig.received(id), "a");

    rig.set_up(id, [bind("x", "", "q")]);
    rig.post(id, via("amq.direct", ""), Message::new("b"));
    assert_eq!(rig.received(id), "b");

    rig.set_up(id, [Method::from(delete("q")), declare("q").into()]);
    rig.post(id, via("x", ""), Message::new("c"));
    assert_eq!((rig.received(id), rig.ready("q")), ("c".into(), String::new()));
}
