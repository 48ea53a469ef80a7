use super::rig::*;

fn confirming() -> (Rig, ConnectionId) {
    let (mut rig, id) = Rig::with_queue();
    assert_eq!(rig.call(id, confirm::Select::default()), [confirm::SelectOk.into()]);
    (rig, id)
}

#[test]
fn confirms_are_merged_and_a_second_select_keeps_the_count() {
    let (mut rig, id) = confirming();
    rig.publish(id, "q", "abc");
    rig.send(id, confirm::Select { no_wait: true });
    rig.publish(id, "q", "d");
    assert_eq!(rig.methods(id), [ack(3, true), ack(4, false)]);
    assert_eq!(rig.ready("q"), "abcd");
}

#[test]
fn an_unroutable_message_is_acked_after_any_return() {
    let (mut rig, id) = confirming();
    rig.publish(id, "missing", "a");
    assert_eq!(rig.names(id), ["basic.return", "basic.ack"]);
    let publish = basic::Publish { mandatory: false, ..to("missing") };
    rig.send_bytes(id, &publication(&publish, &Message::new("b")));
    assert_eq!(rig.methods(id), [ack(2, false)]);
}

#[test]
fn a_full_queue_can_nack() {
    let (mut rig, id) = confirming();
    let arguments = table([("x-max-length", 2.into()), ("x-overflow", "reject-publish".into())]);
    rig.call(id, queue::Declare { arguments, ..declare("short") });
    rig.publish(id, "short", "abcd");
    assert_eq!(rig.methods(id), [ack(2, true), nack(4, true, true)]);
    assert_eq!(rig.ready("short"), "ab");
}

#[test]
fn a_bad_publish_is_refused_and_not_enqueued() {
    let mut rig = Rig::new(Limits { message_bytes: 4, ..Limits::default() });
    let with = |properties: PropertiesBuilder| {
        Message::new("a").with_properties(properties.build().unwrap())
    };
    let copied = table([("CC", "other".into())]);
    let cases = [
        (basic::Publish { exchange: name("x"), ..to("q") }, Message::new("a"), "channel 404"),
        (basic::Publish { immediate: true, ..to("q") }, Message::new("a"), "connection 540"),
        (to("q"), Message::new("12345"), "channel 406 PRECONDITION_FAILED - message size 5"),
        (to("q"), with(Properties::builder().user_id("root")), "channel 406"),
        (to("q"), with(Properties::builder().expiration("soon")), "channel 406"),
        (to("q"), with(Properties::builder().headers(copied)), "channel 406"),
    ];
    for (publish, message, expected) in cases {
        let id = rig.connect();
        rig.send(id, declare("q"));
        rig.send_bytes(id, &publication(&publish, &message));
        rig.assert_closed(id, expected);
    }
    assert_eq!(rig.ready("q"), "");
}

#[test]
fn a_message_is_reframed_for_its_consumer_but_its_header_stays_whole() {
    let (mut rig, publisher) = Rig::with_queue();
    let headers = table([("long", "h".repeat(20_000).into())]);
    let properties = Properties::builder().headers(headers).build().unwrap();
    let message = Message::new(vec![7; 200_000]).with_properties(properties);
    publication(&to("q"), &message).chunks(999).for_each(|part| rig.send_bytes(publisher, part));

    let small_frames = connection::TuneOk { frame_max: 8192, ..tuning() };
    let consumer = rig.connect_with(login("PLAIN", b"\0guest\0guest"), small_frames);
    rig.send(consumer, get("q"));
    let frames = rig.frames(consumer);
    assert!(frames[2..].iter().all(|frame| encode(frame).len() <= 8192));
    let mut assembler = Assembler::default();
    let command = frames.into_iter().find_map(|frame| assembler.push(frame).unwrap());
    assert!(matches!(command, Some(Command::Message(_, received)) if received == message));
}

#[test]
fn held_confirms_are_released_in_any_order_and_form() {
    let (mut rig, id) = confirming();
    rig.machine.hold_confirms(true, rig.now);
    rig.publish(id, "q", "abc");
    rig.machine.nack_publishes(true);
    rig.publish(id, "q", "d");
    rig.machine.nack_publishes(false);
    rig.publish(id, "missing", "ef");
    assert_eq!((rig.names(id), rig.ready("q")), (vec!["basic.return"; 2], "abc".into()));

    let held = rig.machine.held_confirms();
    rig.machine.release_confirm(held[1], false);
    rig.machine.release_confirm(held[1], true);
    rig.machine.release_confirm(held[4], true);
    assert_eq!(rig.methods(id), [ack(2, false), ack(3, true), nack(4, true, true), ack(5, true)]);
    rig.machine.hold_confirms(false, rig.now);
    assert_eq!(rig.methods(id), [ack(6, false)]);
}

#[test]
fn headers_are_passed_on_sorted_and_without_repeats() {
    let (mut rig, id) = Rig::with_queue();
    let nested = || ("n", table([("z", 7_i64.into()), ("y", FieldValue::Void)]).into());
    let sent = with_headers("", [nested(), ("a", 1.into()), ("a", 2.into())]);
    rig.send_bytes(id, &patched(publication(&to("q"), &sent), b"zl", b"zL"));
    assert_eq!(rig.machine.messages("q"), [with_headers("", [("a", 1.into()), nested()])]);
}

#[test]
fn a_header_that_rabbitmq_cannot_parse_closes_the_connection() {
    let (mut rig, _) = Rig::with_queue();
    let number = || FieldValue::F32(f32::from_be_bytes(*b"@@@@"));
    let plain = with_headers("", [("a", number())]);
    let nested = with_headers("", [("a", FieldArray::new([number()]).unwrap().into())]);
    let repeated = with_headers("", [("a", 1.into()), ("a", number())]);
    for message in [plain, nested, repeated] {
        for value in [b"f\x7f\xc0\0\0", b"f\xff\x80\0\0", b"U@@@@"] {
            let id = rig.connect();
            rig.send_bytes(id, &patched(publication(&to("q"), &message), b"f@@@@", value));
            rig.assert_closed(id, "connection 541");
        }
    }
    assert_eq!(rig.ready("q"), "");
}
