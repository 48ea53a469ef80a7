use std::time::Duration;

use super::rig::*;

/// The broker starts this many seconds after 1970.
const START: u64 = 1_000_000;

fn rig<const N: usize>(arguments: [(&str, FieldValue); N]) -> (Rig, ConnectionId) {
    let mut rig =
        Rig::with_config(Config { epoch: Duration::from_secs(START), ..Config::default() });
    let id = rig.connect();
    rig.set_up(id, [typed("s", "stream", arguments)]);
    (rig, id)
}

/// A new connection that reads the stream.
fn reader<const N: usize>(
    rig: &mut Rig,
    prefetch: u16,
    arguments: [(&str, FieldValue); N],
) -> ConnectionId {
    let id = rig.connect();
    rig.set_up(id, [qos(prefetch)]);
    rig.send(id, basic::Consume { arguments: table(arguments), ..consume("s") });
    id
}

fn from(offset: impl Into<FieldValue>) -> [(&'static str, FieldValue); 1] {
    [("x-stream-offset", offset.into())]
}

#[test]
fn a_reader_starts_at_an_offset_of_any_kind() {
    let (mut rig, id) = rig([]);
    rig.publish(id, "s", "ab");
    rig.pass(10_000);
    rig.publish(id, "s", "cd");
    rig.pass(2000);
    let starts: [(FieldValue, _); 10] = [
        ("first".into(), "abcdefg"),
        ("last".into(), "defg"),
        ("next".into(), "efg"),
        (1.into(), "bcdefg"),
        ((-5).into(), "abcdefg"),
        (6.into(), "g"),
        (i64::MAX.into(), ""),
        ("5s".into(), "cdefg"),
        (FieldValue::Timestamp(START + 10), "cdefg"),
        (FieldValue::Timestamp(u64::MAX), "efg"),
    ];
    let readers = starts.clone().map(|(offset, _)| reader(&mut rig, 10, from(offset)));
    rig.publish(id, "s", "efg");
    assert_eq!(readers.map(|id| rig.received(id)), starts.map(|(_, expected)| expected));
    assert_eq!(rig.ready("s"), "abcdefg");
}

#[test]
fn any_settlement_only_gives_credit() {
    let (mut rig, id) = rig([]);
    rig.publish(id, "s", "abcde");
    let reader = reader(&mut rig, 2, from("first"));
    assert_eq!(rig.header_numbers(reader, "x-stream-offset"), [Some(0), Some(1)]);
    rig.send(reader, nack(1, false, true));
    assert_eq!(rig.received(reader), "c");
    rig.send(reader, nack(3, true, false));
    assert_eq!((rig.received(reader), rig.ready("s")), ("de".into(), "abcde".into()));
}

#[test]
fn a_filter_chooses_by_value_and_may_take_those_that_have_none() {
    let (mut rig, id) = rig([]);
    for value in ["a", "b", "c"] {
        rig.post(id, to("s"), with_headers(value, [("x-stream-filter-value", value.into())]));
    }
    rig.publish(id, "s", "-");
    for (unfiltered, expected) in [(false, "ac"), (true, "ac-")] {
        let [first] = from("first");
        let filter = ("x-stream-filter", array(["a", "c"]));
        let reader =
            reader(&mut rig, 9, [first, filter, ("x-stream-match-unfiltered", unfiltered.into())]);
        assert_eq!(rig.received(reader), expected);
    }
}

#[test]
fn a_size_limit_removes_whole_segments_and_a_slow_reader_skips_them() {
    // Two of these messages fill a segment.
    let (mut rig, id) =
        rig([("x-stream-max-segment-size-bytes", 200.into()), ("x-max-length-bytes", 400.into())]);
    let slow = reader(&mut rig, 1, from("first"));
    rig.publish(id, "s", "abcd");
    assert_eq!(rig.ready("s"), "abcd");
    rig.publish(id, "s", "e");
    assert_eq!((rig.ready("s"), rig.received(slow)), ("cde".into(), "a".into()));
    rig.send(slow, ack(1, false));
    assert_eq!(rig.header_numbers(slow, "x-stream-offset"), [Some(2)]);
}

#[test]
fn an_age_limit_is_applied_hourly_and_spares_the_last_segment() {
    let (mut rig, id) =
        rig([("x-stream-max-segment-size-bytes", 200.into()), ("x-max-age", "1s".into())]);
    rig.publish(id, "s", "abc");
    rig.pass(3_599_000);
    assert_eq!(rig.ready("s"), "abc");
    rig.pass(1000);
    assert_eq!((rig.ready("s"), rig.machine.poll_expiry()), ("c".into(), None));
}

#[test]
fn a_limited_stream_never_reaches_the_memory_limit_for_the_size_of_its_segments() {
    let mut rig = Rig::new(Limits { memory_bytes: 100_000, ..Limits::default() });
    let id = rig.connect();
    rig.set_up(id, [typed("s", "stream", [("x-max-length-bytes", 1000.into())])]);
    rig.publish(id, "s", &"a".repeat(2000));
    assert_eq!(rig.names(id), [""; 0]);
}

#[test]
fn deleting_a_stream_cancels_its_readers_and_frees_it() {
    let (mut rig, id) = rig([]);
    rig.publish(id, "s", "ab");
    let reader = reader(&mut rig, 1, from("first"));
    rig.set_up(id, [delete("s")]);
    assert_eq!(rig.names(reader), ["basic.consume-ok", "basic.deliver", "basic.cancel"]);
    rig.send(reader, ack(1, false));
    assert_eq!((rig.names(reader), rig.machine.memory_used()), (vec![], 0));
}
