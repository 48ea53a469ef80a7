use std::time::Duration;

use leveret_codec::{Method, channel};
use leveret_conn::{Error, Event, Message, PublishError, Status};
use tokio::time::Instant;

use crate::support::*;

/// What a timeout says was waited for, and what stood in the way.
#[track_caller]
fn timeout_of(error: Error) -> (&'static str, Option<Error>) {
    match error {
        Error::Timeout { waiting_for, obstacle, .. } => (waiting_for, obstacle.map(|why| *why)),
        other => panic!("{other:?} is not a timeout"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_stops_reading_shows_in_each_timeout_and_no_frame_is_cut() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let mut events = connection.events();
    let publisher = connection.publisher().timeout(seconds(5)).open().await.unwrap();
    let large = Message::new(vec![7; 100_000]);
    rig.block("low on memory");

    let (start, mut confirms) = (Instant::now(), Vec::new());
    let no_room = loop {
        match publisher.publish(&jobs(), &large).await {
            Ok(confirm) => confirms.push(confirm),
            Err(error) => break error,
        }
    };
    let admitted = confirms.len();
    assert!(admitted < 20, "{admitted} messages were buffered");
    let Err(PublishError::InDoubt(no_confirm)) = confirms.remove(0).await else { panic!() };
    let no_flush = publisher.flush().await.unwrap_err();
    let no_reply = connection.inspect_queue(JOBS).await.unwrap_err();
    assert_eq!(start.elapsed(), 3 * seconds(5) + TIMEOUT);
    for error in [no_room, no_confirm, no_flush, no_reply] {
        assert_is!(timeout_of(error).1, Some(Error::Blocked(reason)) if reason == "low on memory");
    }
    assert_is!(connection.status(), Status::Blocked(reason) if reason == "low on memory");

    rig.unblock();
    publisher.flush().await.unwrap();
    assert_eq!(rig.messages(JOBS), vec![large; admitted]);
    assert_is!(drain(&mut events).await[..], [Event::Blocked { .. }, Event::Unblocked]);
    assert_is!(connection.status(), Status::Ready);
}

#[tokio::test(start_paused = true)]
async fn closes_meet_their_deadlines_while_the_broker_does_not_read() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let publisher = publisher(&connection).await;
    publisher.publish(&nowhere(), message("returned")).await.unwrap();
    quiesce().await;
    rig.block("low on memory");
    publisher.publish(&jobs(), Message::new(vec![0; 1 << 20])).await.unwrap();

    let start = Instant::now();
    assert_is!(timeout_of(publisher.close().await.unwrap_err()).1, Some(Error::Blocked(_)));
    assert_is!(undelivered(connection.close().await), (2, PublishError::Returned { .. }));
    let Status::Closed(cause) = connection.status() else { panic!() };
    assert_is!(timeout_of(cause), ("the connection to close", Some(Error::Blocked(_))));
    assert_eq!(start.elapsed(), 2 * TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_recovery_ends_with_what_prevents_it() {
    let rig = Rig::new();
    let connection = connect(rig.builder().timeout(seconds(7))).await;
    let (publisher, route) = (publisher(&connection).await, jobs());
    rig.go_down().await;

    let start = Instant::now();
    let (published, called, opened) = tokio::join!(
        publisher.publish(&route, message("never")),
        connection.purge_queue(JOBS),
        connection.consumer(JOBS).open(),
    );
    assert_eq!(start.elapsed(), seconds(7));
    for error in [published.err(), called.err(), opened.err()] {
        assert_is!(timeout_of(error.unwrap()).1, Some(Error::Connect { .. }));
    }
    rig.come_back();
    recovered(&mut connection.events()).await;
    assert_eq!(rig.counts().await, (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn many_late_confirms_share_one_timeout_and_later_ones_get_their_own() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher = peer.serve(publisher(&connection)).await;
    let mut confirms = Vec::new();
    for message in numbered(100) {
        confirms.push(publisher.publish(&jobs(), message).await.unwrap());
    }
    peer.confirm(1, 50).await;

    let start = Instant::now();
    for (confirm, number) in confirms.into_iter().zip(1..) {
        match confirm.await {
            Ok(()) => assert_eq!(number, 50),
            late => assert_is!(late, Err(PublishError::InDoubt(Error::Timeout { .. }))),
        }
    }
    assert_eq!(start.elapsed(), TIMEOUT);
    send(&publisher, "later").await.unwrap_err();
    assert_eq!(start.elapsed(), 2 * TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_times_out_tells_confirmed_from_doubtful_from_unsent() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher = peer.serve(connection.publisher().max_unconfirmed(3).open()).await.unwrap();
    let (route, messages) = (jobs(), numbered(5));
    let confirm_second = async {
        quiesce().await;
        peer.confirm(1, 2).await;
    };
    let (batch, ()) = tokio::join!(publisher.publish_batch(&route, &messages), confirm_second);
    let outcome = batch.unwrap().await;

    use PublishError::{InDoubt, NotSent};
    assert_is!(
        outcome.failures().collect::<Vec<_>>()[..],
        [(0, InDoubt(_)), (2, InDoubt(_)), (3, NotSent(_)), (4, NotSent(_))]
    );
    assert_eq!(outcome.confirmed(), 1);
    assert_is!(publisher.publish_batch(&route, &messages).await, Err(Error::Timeout { .. }));
}

#[tokio::test(start_paused = true)]
async fn publishing_waits_while_the_broker_pauses_the_channel() {
    let (connection, mut peer) = Peer::connected().await;
    let (publisher, route) = (peer.serve(publisher(&connection)).await, jobs());
    peer.send(1, channel::Flow { active: false }).await;
    peer.expect("channel.flow-ok").await;
    let paused = publisher.publish(&route, message("held")).await.unwrap_err();
    assert_is!(timeout_of(paused), ("room to publish", None));

    let start = Instant::now();
    let resume = peer.send(1, channel::Flow { active: true });
    tokio::join!(biased; publisher.publish(&route, message("sent")), resume).0.unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert_is!(peer.catch_up().await[..], [Method::ChannelFlowOk(_), Method::BasicPublish(_)]);
}
