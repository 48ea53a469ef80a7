//! What is refused, with an error and with nothing sent.

use std::task::{Poll, Waker};

use leveret_proto::codec::{Method, ShortStr, basic, channel, connection, queue};
use leveret_proto::{
    ChannelId, Config, ConsumeOptions, ConsumerId, Error, Mode, PublishOptions, Session, Status,
    Wait,
};

use crate::rig::{Rig, declare, logged_in, message, route};

fn options() -> ConsumeOptions {
    ConsumeOptions::new(ShortStr::truncated("q"))
}

/// The errors of each way to publish or consume.
fn refusals_of_traffic(rig: &mut Rig, id: ChannelId) -> Vec<Error> {
    let publisher = rig.session.publisher(id, PublishOptions::default());
    let batch = rig.session.start_batch(&publisher, 1);
    let (route, message) = (&route(), &message(1));
    vec![
        rig.session.try_publish(&publisher, route, message).unwrap_err(),
        rig.refusal(|s, wait, waker| s.poll_publish(&publisher, route, message, wait, waker)),
        rig.refusal(|s, wait, waker| s.poll_publish_unconfirmed(id, route, message, wait, waker)),
        rig.refusal(|s, wait, waker| {
            s.poll_publish_batch(&publisher, &batch, [(route, message)].into_iter(), wait, waker)
        }),
        rig.refusal(|s, wait, waker| s.poll_consume(id, &options(), wait, waker)),
    ]
}

#[test]
fn a_released_channel_is_closed_to_everything() {
    let mut rig = Rig::new();
    let publisher = rig.publisher(1, 1);
    let id = publisher.channel();
    rig.session.release_channel(id, rig.now);
    rig.answer_all();
    // It takes the same number on the wire.
    rig.open(Mode::Confirms);

    rig.session.close_channel(id, rig.now);
    rig.session.release_channel(id, rig.now);
    let mut errors = refusals_of_traffic(&mut rig, id);
    errors.extend([
        rig.refusal(|s, wait, waker| s.poll_open(id, wait, waker)),
        rig.refusal(|s, wait, waker| s.poll_call(id, &declare("q"), wait, waker)),
        rig.refusal(|s, wait, waker| s.poll_close_channel(id, wait, waker)),
        rig.refusal(|s, wait, waker| s.poll_flush(&publisher, wait, waker)),
        rig.refusal(|s, wait, waker| s.poll_close_publisher(&publisher, wait, waker)),
    ]);
    assert!(errors.iter().all(|error| matches!(error, Error::Closed)), "{errors:?}");
    assert_eq!(rig.written(), []);
}

#[test]
fn a_released_or_unknown_consumer_has_ended() {
    let mut rig = Rig::new();
    let (channel, mut wait) = (rig.open(Mode::Plain), Wait::new(rig.now));
    let polled = rig.session.poll_consume(channel, &options(), &mut wait, Waker::noop());
    let Poll::Ready(Ok(released)) = polled else { panic!("{polled:?}") };
    rig.answer_all();
    rig.session.release_consumer(released, false, rig.now);
    rig.answer_all();

    for id in [released, ConsumerId(u64::MAX)] {
        rig.session.release_consumer(id, true, rig.now);
        let started = rig.refusal(|s, wait, waker| s.poll_started(id, wait, waker));
        let cancelled = rig.refusal(|s, wait, waker| s.poll_cancel(id, wait, waker));
        assert!(matches!((started, cancelled), (Error::Closed, Error::Closed)));
        let taken = rig.session.poll_deliveries(id, 1, Waker::noop(), |_, _| {});
        assert!(matches!(taken, Poll::Ready(Ok(0))));
        assert_eq!(rig.session.consumer_tag(id), None);
    }
    assert_eq!(rig.written(), []);
}

#[test]
fn a_method_that_cannot_be_a_call_is_refused_and_the_channel_goes_on() {
    let mut rig = Rig::new();
    let id = rig.open(Mode::Plain);
    let methods: [Method; 9] = [
        basic::Ack::default().into(),
        basic::Publish::default().into(),
        basic::Consume::default().into(),
        basic::Cancel::default().into(),
        basic::Get { no_ack: true, ..Default::default() }.into(),
        queue::Declare { no_wait: true, ..Default::default() }.into(),
        queue::DeclareOk::default().into(),
        channel::Close::default().into(),
        connection::Close::default().into(),
    ];
    for method in &methods {
        let error = rig.refusal(|s, wait, waker| s.poll_call(id, method, wait, waker));
        assert!(matches!(error, Error::Invalid(_)), "{method:?}: {error}");
    }
    let [mut task] = rig.tasks();
    assert!(rig.poll_call(id, &declare("q"), &mut task).is_pending());
    assert_eq!(rig.written(), [(1, declare("q"))]);
}

#[test]
fn the_admin_channel_takes_no_publisher_or_consumer() {
    let mut rig = Rig::new();
    let admin = rig.session.admin_channel();
    let errors = refusals_of_traffic(&mut rig, admin);
    assert!(errors.iter().all(|error| matches!(error, Error::Invalid(_))), "{errors:?}");
    assert_eq!(rig.written(), []);
    assert!(matches!(rig.session.status(), Status::Ready));
}

#[test]
fn a_batch_refuses_more_messages_than_it_was_started_for() {
    let mut rig = Rig::new();
    let publisher = rig.publisher(10, usize::MAX);
    let (batch, route, message) = (rig.session.start_batch(&publisher, 1), route(), message(1));
    let mut offer = || {
        let (next, mut wait) = ([(&route, &message)].into_iter(), Wait::new(rig.now));
        rig.session.poll_publish_batch(&publisher, &batch, next, &mut wait, Waker::noop())
    };
    assert!(matches!(offer(), Poll::Ready(Ok(1))));
    assert!(matches!(offer(), Poll::Ready(Err(Error::Invalid(_)))));
}

#[test]
#[should_panic(expected = "must open all of its machine's channels")]
fn a_machine_that_has_been_used_is_refused_at_once() {
    let now = Rig::new().now;
    let mut machine = logged_in(now);
    machine.open_channel().unwrap();
    let _ = Session::new(machine, Config::default(), now);
}
