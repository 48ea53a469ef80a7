use super::rig::*;

const DIRECT: &str = "amq.rabbitmq.reply-to";

fn listen() -> basic::Consume {
    basic::Consume { no_ack: true, ..consume(DIRECT) }
}

fn request() -> Message {
    with("?", Properties::builder().reply_to(DIRECT))
}

/// A requester, a responder, and the address that the responder was given.
fn asked() -> (Rig, ConnectionId, ConnectionId, String) {
    let (mut rig, responder) = Rig::with_queue();
    let requester = rig.connect();
    rig.set_up(requester, [listen()]);
    rig.post(requester, to("q"), request());
    let address = rig.machine.messages("q")[0].properties().reply_to().unwrap().to_string();
    (rig, requester, responder, address)
}

#[test]
fn a_reply_reaches_its_requester_and_nobody_else() {
    let (mut rig, requester, responder, address) = asked();
    assert!(address.starts_with("amq.rabbitmq.reply-to."));
    rig.assert_refuses(consume(&address), "channel 404");
    rig.assert_refuses(bind("amq.fanout", "", &address), "channel 404");
    rig.set_up(responder, [Method::from(delete(&address)), declare(&address).into()]);
    rig.publish(responder, &address, "!");
    assert_eq!([rig.received(requester), rig.received(responder)], ["!", ""]);
}

#[test]
fn a_reply_to_a_requester_that_has_gone_is_dropped() {
    let (mut rig, requester, responder, address) = asked();
    rig.set_up(requester, [Method::from(cancel(DIRECT)), listen().into()]);
    rig.publish(responder, &address, "!");
    assert_eq!([rig.names(requester), rig.names(responder)], [[""; 0]; 2]);
    rig.assert_refuses(passive(&address), "channel 404");
}

#[test]
fn a_requester_first_consumes_once_and_without_acks() {
    let (mut rig, requester, responder, _) = asked();
    rig.assert_refuses(consume(DIRECT), "channel 406");
    rig.send(requester, basic::Consume { consumer_tag: name("again"), ..listen() });
    rig.assert_closed(requester, "channel 406 PRECONDITION_FAILED - reply consumer already set");
    rig.post(responder, to("q"), request());
    rig.assert_closed(responder, "channel 406 PRECONDITION_FAILED - fast reply consumer");
}
