use super::script::*;

const FRAME_MAX: usize = 8192;
const EDGE_SIZES: [usize; 4] = [0, FRAME_MAX - 9, FRAME_MAX - 8, FRAME_MAX - 7];

fn small_frames() -> (Script, WireChannel) {
    let settings = Settings { frame_max: FRAME_MAX as u32, ..Settings::default() };
    let mut script = Script::connected_with(settings);
    let id = script.channel();
    script.round_trip(id, confirm::Select::default(), confirm::SelectOk);
    (script, id)
}

fn with_header(length: usize) -> Message {
    let headers = FieldTable::builder().entry("h", "x".repeat(length)).build().unwrap();
    Message::new("a").with_properties(Properties::builder().headers(headers).build().unwrap())
}

#[test]
fn bodies_at_the_edge_of_a_frame_are_whole_in_publish_return_deliver_and_get() {
    for (size, body_frames) in EDGE_SIZES.into_iter().zip([0, 1, 1, 2]) {
        let (mut script, id) = small_frames();
        script.subscribe(id, 1, basic::Consume::default());
        let body = "x".repeat(size);
        let message = Message::new(body.clone());

        script.machine.publish(id, &route(), &message, true, token(1)).unwrap();
        let (frames, mut assembler) = (script.frames(), Assembler::default());
        assert_eq!(frames.len(), 2 + body_frames);
        let sent = frames.into_iter().find_map(|frame| assembler.push(frame).unwrap());
        assert!(matches!(sent, Some(Command::Message(_, sent)) if sent == message));

        script.call(id, basic::Get::default(), 1);
        let got = basic::GetOk { delivery_tag: 2, ..Default::default() };
        for method in [no_route().into(), delivery(1, 1).into(), Method::from(got)] {
            script.send_bytes(&message_wire(1, method, &message, FRAME_MAX as u32));
        }
        script.send(1, ack(1));
        assert_eq!(
            script.reported(),
            [&format!("consumer 1: {body}"), &format!("call 1: {body}"), "publish 1: returned"]
        );
    }
}

#[test]
fn a_refused_publish_writes_nothing_and_takes_no_number() {
    let (mut script, id) = small_frames();
    script.publish(id, "a", 1);
    let refused = script.machine.publish(id, &route(), &with_header(FRAME_MAX), true, token(2));
    assert!(refused.unwrap_err().to_string().contains("headers"));
    script.publish(id, "c", 3);
    assert_eq!(script.frames().len(), 6);

    script.send(1, ack(2));
    assert_eq!(script.reported(), ["publish 3: confirmed"]);
}

#[test]
fn a_routing_key_may_take_255_bytes() {
    for key in ["k".repeat(256), "é".repeat(128)] {
        assert!(Route::new("", key).unwrap_err().to_string().starts_with("the routing key"));
    }
    let (mut script, id) = Script::with_channel();
    let (key, message) = ("k".repeat(255), Message::default());
    script.machine.publish(id, &Route::new("x", &key).unwrap(), &message, true, None).unwrap();
    let (exchange, routing_key) = (text("x"), text(&key));
    let expected = basic::Publish { exchange, routing_key, mandatory: true, ..Default::default() };
    assert_eq!(script.methods(), [expected.into()]);
}

#[test]
fn a_header_frame_over_frame_max_is_accepted_up_to_its_own_cap() {
    let (mut script, id) = small_frames();
    script.subscribe(id, 1, basic::Consume::default());
    script.send_message(1, delivery(1, 1), &with_header(20_000));
    assert_eq!(script.reported(), ["consumer 1: a"]);

    script.send_bytes(&message_wire(1, delivery(1, 2), &with_header(1 << 20), u32::MAX));
    assert!(script.death().to_string().contains("over the limit of 1048576"));
}

#[test]
fn without_confirms_a_return_is_an_event_and_a_token_is_refused() {
    let (mut script, id) = Script::with_channel();
    let refused = script.machine.publish(id, &route(), &Message::default(), true, token(1));
    assert!(matches!(refused, Err(Error::Invalid(_))));
    assert_eq!(script.written(), NOTHING);

    script.send_message(1, no_route(), &Message::default());
    assert_eq!(script.reported(), ["channel 1: returned 312"]);
}

#[test]
fn a_return_from_before_confirm_mode_is_not_lost_or_blamed_on_another() {
    let (mut script, id) = Script::with_channel();
    script.machine.publish(id, &route(), &Message::new("a"), true, None).unwrap();
    script.machine.call(id, confirm::Select::default().into(), None).unwrap();
    script.publish(id, "a", 1);

    script.send_message(1, no_route(), &Message::new("a"));
    script.send(1, confirm::SelectOk);
    script.send(1, ack(1));
    assert_eq!(script.reported(), ["channel 1: returned 312", "publish 1: confirmed"]);
}

#[test]
fn the_broker_can_pause_a_channel_and_block_the_connection() {
    let (mut script, id) = Script::with_channel();
    for active in [false, true] {
        script.send(1, channel::Flow { active });
        assert_eq!(script.machine.is_paused(id), !active);
        assert_eq!(script.methods(), [channel::FlowOk { active }.into()]);
    }
    assert!(matches!(script.events().last(), Some(Event::Writable(_))));

    script.send(0, connection::Blocked { reason: text("low on disk") });
    script.send(0, connection::Unblocked);
    assert_eq!(script.reported(), ["blocked: low on disk", "unblocked"]);
    assert_eq!(script.machine.blocked(), None);
}

#[test]
fn output_is_handed_over_only_once_the_last_has_been_written() {
    let (mut script, id) = Script::with_channel();
    let mut output = WriteQueue::new();
    output.push_heartbeat();
    script.machine.publish(id, &route(), &Message::default(), false, None).unwrap();
    script.machine.poll_output(&mut output, script.now);

    assert_eq!(output.len(), HEARTBEAT.len());
    assert_eq!(script.written(), ["1 basic.publish"]);
}
