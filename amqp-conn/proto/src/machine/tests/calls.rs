use leveret_codec::Secret;

use super::script::*;

fn declare(name: &str) -> queue::Declare {
    queue::Declare { queue: text(name), ..Default::default() }
}

#[test]
fn a_hundred_callers_on_one_channel_each_get_their_own_reply() {
    let (mut script, id) = Script::with_channel();
    let long = Message::new(vec![7; 140_000]);
    for caller in 0..100 {
        script.call(id, declare(&caller.to_string()), caller);
    }

    let mut assembler = Assembler::default();
    for caller in 0..100 {
        script.machine.publish(id, &route(), &long, false, None).unwrap();
        // The assembler refuses a frame that lands inside a message.
        let commands =
            script.frames().into_iter().filter_map(|frame| assembler.push(frame).unwrap());
        let [Command::Method(Method::QueueDeclare(asked)), Command::Message(_, message)] =
            &commands.collect::<Vec<_>>()[..]
        else {
            panic!("not one call and one message")
        };
        assert_eq!(message, &long);
        script.send(1, queue::DeclareOk { queue: asked.queue.clone(), ..Default::default() });

        let Event::Answered(call, Ok(Answer::Method(Method::QueueDeclareOk(reply)))) =
            script.events().remove(0)
        else {
            panic!("not an answer")
        };
        assert_eq!((call, reply.queue), (CallId(caller), text(&caller.to_string())));
    }
}

#[test]
fn the_reply_to_a_call_that_nobody_awaits_goes_to_no_other() {
    let (mut script, id) = Script::with_channel();
    script.machine.call(id, declare("a").into(), None).unwrap();
    script.call(id, declare("b"), 2);
    script.send(1, queue::DeclareOk::default());
    assert!(script.events().is_empty());

    script.send(1, queue::DeclareOk::default());
    assert!(matches!(script.events()[..], [Event::Answered(CallId(2), Ok(_)), Event::Idle(_)]));
}

#[test]
fn a_call_waits_for_its_channel_to_open_but_not_for_another_channel() {
    let (mut script, first) = Script::with_channel();
    let second = script.open_channel().unwrap();
    script.call(second, declare("a"), 1);
    script.call(first, basic::Qos::default(), 2);
    assert_eq!(script.written(), ["2 channel.open", "1 basic.qos"]);

    script.send(2, channel::OpenOk::default());
    assert_eq!(script.written(), ["2 queue.declare"]);
}

#[test]
fn a_call_too_large_for_a_frame_fails_alone() {
    let (mut script, id) = Script::with_channel();
    let arguments = FieldTable::builder().entry("x", "x".repeat(140_000)).build().unwrap();
    let refused =
        script.machine.call(id, queue::Declare { arguments, ..declare("a") }.into(), None);
    assert!(matches!(refused, Err(Error::Encode(_))));

    script.call(id, basic::Qos::default(), 1);
    assert_eq!(script.written(), ["1 basic.qos"]);
}

#[test]
fn secrets_are_updated_one_at_a_time() {
    let mut script = Script::connected();
    let update = |secret| connection::UpdateSecret {
        new_secret: Secret::new(secret),
        reason: text("scheduled refresh"),
    };
    script.machine.update_secret(&crate::Credentials::new("", "a")).unwrap();
    script.machine.update_secret(&crate::Credentials::new("", "b")).unwrap();
    assert_eq!(script.methods(), [update("a").into()]);

    script.send(0, connection::UpdateSecretOk);
    assert_eq!(script.methods(), [update("b").into()]);
    script.send(0, close_connection(403));
    assert_eq!(script.reported(), ["secret updated", "connection: 403"]);
}

#[test]
fn channels_stop_at_the_agreed_number() {
    let mut script = Script::connected_with(Settings { channel_max: 2, ..Settings::default() });
    let (first, _) = (script.channel(), script.channel());
    script.machine.close_channel(first);
    assert!(matches!(script.open_channel(), Err(Error::TooManyChannels { limit: 2 })));

    script.send(1, channel::CloseOk);
    assert_eq!(script.open_channel().unwrap().index(), 0);
}
