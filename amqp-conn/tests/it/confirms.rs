use std::time::Duration;

use bytes::Buf;
use leveret_codec::{WriteQueue, basic};
use leveret_conn::PublishError::{InDoubt, Nacked, NotSent, Returned};
use leveret_conn::{
    Binding, Confirm, Error, FieldTable, Message, Properties, Publisher, ReplyCode, Route,
};
use tokio::task::JoinSet;

use crate::support::*;

fn with_header(value: &str) -> Message {
    let headers = FieldTable::builder().entry("to", value).build().unwrap();
    message("same").with_properties(Properties::builder().headers(headers).build().unwrap())
}

fn too_large_for_a_frame() -> Message {
    with_header(&"x".repeat(200_000))
}

async fn publish(publisher: &Publisher, route: &Route, message: Message) -> Confirm {
    publisher.publish(route, message).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_publish_that_is_refused_locally_takes_no_confirm_number() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher = peer.serve(publisher(&connection)).await;
    let first = publish(&publisher, &jobs(), message("first")).await;
    assert_is!(publisher.publish(&jobs(), too_large_for_a_frame()).await, Err(Error::Encode(_)));
    let third = publish(&publisher, &jobs(), message("third")).await;
    assert_eq!(peer.catch_up().await.len(), 2);

    peer.confirm(1, 2).await;
    third.await.unwrap();
    abandon(first);
}

#[tokio::test(start_paused = true)]
async fn each_publish_gets_its_own_verdict_in_any_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (connection, mut peer) = Peer::connected().await;
        let publisher = peer.serve(publisher(&connection)).await;
        let mut confirms = Vec::new();
        for message in numbered(8) {
            confirms.push(publish(&publisher, &jobs(), message).await);
        }
        let mut verdicts = [None; 8];
        while let Some(last) =
            rng.choice((0..8).filter(|&i| verdicts[i].is_none()).collect::<Vec<_>>())
        {
            let (delivery_tag, multiple, acked) = (last as u64 + 1, rng.bool(), rng.bool());
            for verdict in &mut verdicts[if multiple { 0 } else { last }..=last] {
                verdict.get_or_insert(acked);
            }
            match acked {
                true => peer.send(1, basic::Ack { delivery_tag, multiple }).await,
                false => peer.send(1, basic::Nack { delivery_tag, multiple, requeue: false }).await,
            }
        }
        for (confirm, verdict) in confirms.into_iter().zip(verdicts) {
            assert_is!(
                (confirm.await, verdict),
                (Ok(()), Some(true)) | (Err(Nacked { .. }), Some(false))
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_return_fails_only_its_own_message() {
    let rig = Rig::new();
    let publisher = publisher(&rig.connect().await).await;
    let routable = publish(&publisher, &jobs(), message("same")).await;
    let unroutable = publish(&publisher, &nowhere(), message("same")).await;
    routable.await.unwrap();
    assert_is!(unroutable.await, Err(Returned { reply, .. }) if reply.code() == ReplyCode::NO_ROUTE);
    publisher.flush().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn where_a_return_fits_several_messages_none_is_reported_delivered() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    connection.bind(Binding::new("amq.headers", JOBS).argument("to", "jobs")).await.unwrap();
    let (publisher, route) = (publisher(&connection).await, Route::new("amq.headers", "").unwrap());
    let routable = publish(&publisher, &route, with_header("jobs")).await;
    let unroutable = publish(&publisher, &route, with_header("nobody")).await;
    assert_is!(routable.await, Err(InDoubt(Error::AmbiguousReturn(_))));
    assert_is!(unroutable.await, Err(InDoubt(Error::AmbiguousReturn(_))));
}

#[tokio::test(start_paused = true)]
async fn without_mandatory_an_unroutable_message_is_confirmed() {
    let rig = Rig::new();
    let publisher = rig.connect().await.publisher().mandatory(false).open().await.unwrap();
    publish(&publisher, &nowhere(), message("gone")).await.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_batch_larger_than_the_window_reports_failures_by_index() {
    let rig = Rig::new();
    let publisher = rig.connect().await.publisher().max_unconfirmed(2).open().await.unwrap();
    let mut batch: Vec<_> = numbered(6).into_iter().map(|message| (jobs(), message)).collect();
    (batch[1].0, batch[4].1) = (nowhere(), too_large_for_a_frame());

    let outcome = publisher.publish_each(&batch).await.unwrap().await;
    assert_is!(
        outcome.failures().collect::<Vec<_>>()[..],
        [(1, Returned { .. }), (4, NotSent(Error::Encode(_)))]
    );
    assert_eq!(outcome.confirmed(), 4);
    assert_is!(undelivered(outcome.into_result()), (2, Returned { .. }));
    assert_eq!(rig.bodies(JOBS).await, ["0", "2", "3", "5"]);
    publisher.publish_batch(&jobs(), &[]).await.unwrap().await.into_result().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_publish_dropped_while_waiting_for_room_sends_nothing_more() {
    let rig = Rig::new();
    let publisher = rig.connect().await.publisher().max_unconfirmed(2).open().await.unwrap();
    abandon(publisher.publish_batch(&jobs(), &numbered(5)));
    abandon(publisher.publish(&jobs(), message("dropped")));
    send(&publisher, "last").await.unwrap();
    publisher.flush().await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["0", "1", "last"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_waits_for_room_is_not_starved_by_one_that_keeps_publishing() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher = peer.serve(connection.publisher().max_unconfirmed(1).open()).await.unwrap();
    let task = |_| {
        let publisher = publisher.clone();
        async move {
            for _ in 0..100 {
                send(&publisher, "steady").await.unwrap();
            }
        }
    };
    let tasks: JoinSet<_> = (0..3).map(task).collect();
    for tag in 1..=300 {
        peer.expect("basic.publish").await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        peer.confirm(1, tag).await;
    }
    tasks.join_all().await;
}

#[tokio::test(start_paused = true)]
async fn a_flush_reports_what_no_confirm_has_and_only_once() {
    let rig = Rig::new();
    let publisher = publisher(&rig.connect().await).await;
    rig.nack_publishes(true);
    send(&publisher, "awaited").await.unwrap_err();
    publish(&publisher, &jobs(), message("dropped")).await;
    publisher.publish_batch(&jobs(), &numbered(3)).await.unwrap();
    let held = publish(&publisher, &jobs(), message("held")).await;
    assert_is!(undelivered(publisher.flush().await), (5, Nacked { .. }));

    drop(held);
    rig.nack_publishes(false);
    publish(&publisher, &jobs(), message("fine")).await;
    publisher.flush().await.unwrap();
    assert_eq!(rig.messages(JOBS).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_flush_does_not_wait_for_later_messages() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher = peer.serve(publisher(&connection)).await;
    publish(&publisher, &jobs(), message("earlier")).await;
    let carry_on = async {
        publish(&publisher, &jobs(), message("later")).await;
        peer.confirm(1, 1).await;
    };
    tokio::join!(biased; publisher.flush(), carry_on).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn one_clones_flush_hides_no_failure_from_another() {
    let rig = Rig::new();
    let publisher = publisher(&rig.connect().await).await;
    let clone = publisher.clone();
    publish(&publisher, &nowhere(), message("lost")).await;
    assert_is!(undelivered(clone.flush().await), (1, Returned { .. }));
    assert_is!(undelivered(publisher.flush().await), (1, Returned { .. }));
}

#[tokio::test(start_paused = true)]
async fn a_new_publisher_on_a_channel_reports_what_nobody_has_heard() {
    let rig = Rig::new();
    let channel = rig.connect().await.channel().await.unwrap();
    publish(&channel.publisher().open().await.unwrap(), &nowhere(), message("lost")).await;
    quiesce().await;
    let successor = channel.publisher().open().await.unwrap();
    assert_is!(undelivered(successor.flush().await), (1, Returned { .. }));
    channel.publisher().open().await.unwrap().flush().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_missing_exchange_leaves_its_publish_in_doubt_and_the_publisher_usable() {
    let rig = Rig::new();
    let publisher = publisher(&rig.connect().await).await;
    let confirm = publish(&publisher, &Route::new("missing", "").unwrap(), message("lost")).await;
    assert_is!(confirm.await, Err(InDoubt(cause)) if cause.code() == Some(ReplyCode::NOT_FOUND));
    send(&publisher, "next").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_failed_flush_has_the_code_and_the_transience_of_its_cause() {
    let rig = Rig::new();
    let publisher = publisher(&rig.connect().await).await;
    let fate = async |route: Route| {
        publish(&publisher, &route, message("lost")).await;
        let error = publisher.flush().await.unwrap_err();
        (error.code(), error.is_transient())
    };
    assert_eq!(fate(Route::new("missing", "").unwrap()).await, (Some(ReplyCode::NOT_FOUND), false));
    assert_eq!(fate(nowhere()).await, (Some(ReplyCode::NO_ROUTE), false));
    rig.nack_publishes(true);
    assert_eq!(fate(jobs()).await, (None, true));
    rig.nack_publishes(false);
    rig.go_silent(true);
    assert_eq!(tokio::join!(biased; fate(jobs()), rig.go_down()).0, (None, true));
}

#[tokio::test(start_paused = true)]
async fn a_new_clone_reports_only_what_nobody_has_heard() {
    let rig = Rig::new();
    let idle = publisher(&rig.connect().await).await;
    let request = async |route| {
        let clone = idle.clone();
        publish(&clone, &route, message("one")).await;
        clone.flush().await
    };
    assert_is!(undelivered(request(nowhere()).await), (1, Returned { .. }));
    request(jobs()).await.unwrap();

    publish(&idle, &nowhere(), message("unheard")).await;
    quiesce().await;
    assert_is!(undelivered(request(jobs()).await), (1, Returned { .. }));
}

/// As another kind of broker may deliver it. No builder would make it.
async fn received_with_a_nan() -> Message {
    let headers = FieldTable::builder().entry("k", f64::MAX).build().unwrap();
    let finite = Message::from_parts(Properties::builder().headers(headers).build().unwrap(), "");
    let (connection, mut peer) = Peer::connected().await;
    let mut consumer = peer.serve(consumer(&connection)).await;
    let deliver =
        basic::Deliver { consumer_tag: consumer.tag(), delivery_tag: 1, ..Default::default() };
    let mut frames = WriteQueue::new();
    frames.push_message(1, &deliver, &finite, 4096).unwrap();
    let mut bytes = frames.copy_to_bytes(frames.len()).to_vec();
    let at = bytes.windows(8).position(|bytes| bytes == f64::MAX.to_be_bytes()).unwrap();
    bytes[at..at + 8].copy_from_slice(&f64::NAN.to_be_bytes());
    peer.write(&bytes[..]).await;
    receive(&mut consumer).await.message().clone()
}

#[tokio::test(start_paused = true)]
async fn a_forwarded_nan_header_fails_for_good_and_the_publisher_goes_on() {
    let (rig, odd) = (Rig::new(), received_with_a_nan().await);
    let publisher = publisher(&rig.connect().await).await;
    send(&publisher, "before").await.unwrap();
    let failure = publish(&publisher, &jobs(), odd).await.await.unwrap_err();
    assert_eq!((failure.code(), failure.is_transient()), (Some(ReplyCode::INTERNAL_ERROR), false));
    send(&publisher, "after").await.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["before", "after"]);
}
