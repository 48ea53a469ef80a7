use super::rig::*;

#[test]
fn a_closed_channel_discards_everything_until_close_ok() {
    let (mut rig, id) = Rig::with_queue();
    let close = channel::Close {
        reply_code: ReplyCode::NOT_FOUND,
        reply_text: name("NOT_FOUND - no queue 'missing' in vhost '/'"),
        class_id: 60,
        method_id: 70,
    };
    assert_eq!(rig.call(id, get("missing")), [close.into()]);
    rig.publish(id, "q", "a");
    assert_eq!(rig.call(id, channel::Close::default()), [channel::CloseOk.into()]);
    rig.send(id, channel::CloseOk);
    assert_eq!(rig.call(id, channel::Open::default()), [channel::OpenOk::default().into()]);
    assert_eq!(rig.ready("q"), "");
}

#[test]
fn a_channel_cannot_be_reopened_before_close_ok() {
    let (mut rig, id) = Rig::with_queue();
    rig.send(id, get("missing"));
    rig.send(id, channel::Open::default());
    rig.assert_closed(id, "connection 504");
}

#[test]
fn a_method_in_the_wrong_place_closes_the_connection() {
    let mut rig = Rig::new(Limits::default());
    let cases: [(u16, Method, _); 8] = [
        (1, channel::Open::default().into(), "connection 504"),
        (2, qos(1).into(), "connection 504"),
        (0, qos(1).into(), "connection 504"),
        (1, basic::QosOk.into(), "connection 503"),
        (1, channel::CloseOk.into(), "connection 503"),
        (1, connection::Close::default().into(), "connection 503"),
        (0, tuning().into(), "connection 504"),
        (2, connection::Close::default().into(), "connection 504"),
    ];
    for (channel, method, expected) in cases {
        let id = rig.connect();
        rig.send_on(id, channel, method);
        rig.assert_closed(id, expected);
    }
}

#[test]
fn not_even_close_may_interrupt_a_message() {
    let (mut rig, id) = Rig::with_queue();
    rig.send(id, to("q"));
    rig.send(id, channel::Close::default());
    rig.assert_closed(id, "connection 505");
}

#[test]
fn channel_max_limits_the_count_and_not_the_numbers() {
    let (mut rig, id) = Rig::with_queue();
    (1000..1007).for_each(|number| rig.send_on(id, number, channel::Open::default()));
    assert_eq!(rig.names(id), ["channel.open-ok"; 7]);
    rig.send_on(id, 2, channel::Open::default());
    rig.assert_closed(id, "connection 530");
}

#[test]
fn what_is_not_implemented_is_refused() {
    let (mut rig, _) = Rig::with_queue();
    let methods: [(Method, _); 4] = [
        (channel::Flow { active: false }.into(), "active=false"),
        (basic::Recover { requeue: false }.into(), "requeue=false"),
        (basic::Qos { prefetch_size: 1, ..qos(1) }.into(), "prefetch_size!=0 (1)"),
        (exchange("x", "x-local-random").into(), "the embedded broker does not implement"),
    ];
    for (method, text) in methods {
        rig.assert_refuses(method, &format!("connection 540 NOT_IMPLEMENTED - {text}"));
    }
}

#[test]
fn the_default_exchange_cannot_be_changed() {
    let (mut rig, _) = Rig::with_queue();
    rig.assert_refuses(bind("", "", "q"), "channel 403");
    rig.assert_refuses(exchange::Delete::default(), "channel 403");
}

#[test]
fn closing_channels_requeues_without_delivering_to_the_next_to_close() {
    let (mut rig, first) = Rig::with_queue();
    let second = rig.connect();
    rig.send(first, consume("q"));
    rig.send(second, consume("q"));
    rig.publish(first, "q", "a");
    rig.machine.record_events();
    rig.machine.close_channels(ReplyCode::PRECONDITION_FAILED, "timed out", rig.now);
    assert_eq!(rig.closed(first), "channel 406 timed out");
    assert_eq!(rig.names(second), ["basic.consume-ok", "channel.close"]);
    assert_eq!(rig.ready("q"), "a");
    assert!(matches!(rig.events()[..], [Event::ChannelError { .. }, Event::ChannelError { .. }]));
}
