//! A publisher's window: its limit in bytes, its room, and who gets that room.

use std::future::poll_fn;
use std::pin::pin;

use leveret_conn::{Connection, Message, Publisher};
use tokio::task::JoinSet;

use crate::support::*;

/// The number on the wire of the first publisher's channel.
const CHANNEL: u16 = 1;

/// A message that counts for so many bytes.
fn weighing(bytes: usize) -> Message {
    Message::new(vec![0; bytes - message("").properties().encoded_len()])
}

fn room(publisher: &Publisher) -> (usize, usize) {
    let room = publisher.room();
    (room.messages, room.bytes)
}

/// A window of 10 messages and 1,000 bytes, at a peer that confirms only when it is told to.
async fn scripted() -> (Publisher, Peer) {
    let (connection, mut peer) = Peer::connected().await;
    let builder = connection.publisher().max_unconfirmed(10).max_unconfirmed_bytes(1000);
    (peer.serve(builder.open()).await.unwrap(), peer)
}

/// A window of 10 that is full, at a broker that is blocked.
async fn full_window() -> (Rig, Connection, Publisher) {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let publisher = connection.publisher().max_unconfirmed(10).open().await.unwrap();
    rig.block("for a test");
    publisher.publish_batch(&jobs(), &numbered(10)).await.unwrap();
    (rig, connection, publisher)
}

#[tokio::test(start_paused = true)]
async fn room_shrinks_with_each_publish_and_grows_when_the_oldest_is_confirmed() {
    let (publisher, mut peer) = scripted().await;
    assert_eq!(room(&publisher), (10, 1000));
    publisher.publish(&jobs(), weighing(400)).await.unwrap();
    publisher.publish(&jobs(), weighing(599)).await.unwrap();
    assert_eq!(room(&publisher), (8, 1));
    publisher.publish(&jobs(), weighing(300)).await.unwrap();
    assert_eq!(room(&publisher.clone()), (7, 0));
    abandon(publisher.publish(&jobs(), message("")));

    for (tag, expected) in [(2, (7, 0)), (1, (9, 700)), (3, (10, 1000))] {
        peer.catch_up().await;
        peer.confirm(CHANNEL, tag).await;
        quiesce().await;
        assert_eq!(room(&publisher), expected, "after confirm {tag}");
    }
}

#[tokio::test(start_paused = true)]
async fn properties_count_towards_the_bytes() {
    let (publisher, _peer) = scripted().await;
    let message = message("").with_header("padding", "x".repeat(500).as_str()).unwrap();
    publisher.publish(&jobs(), &message).await.unwrap();
    assert_eq!(room(&publisher), (9, 1000 - message.properties().encoded_len()));
}

#[tokio::test(start_paused = true)]
async fn a_message_larger_than_the_limit_goes_and_holds_up_the_next() {
    let (publisher, mut peer) = scripted().await;
    let (route, large) = (jobs(), weighing(5000));
    publisher.publish(&route, &large).await.unwrap();
    let mut second = pin!(publisher.publish(&route, &large));
    abandon(&mut second);
    assert_eq!((peer.catch_up().await.len(), room(&publisher)), (1, (9, 0)));
    peer.confirm(CHANNEL, 1).await;
    second.await.unwrap();
    assert_eq!((peer.catch_up().await.len(), room(&publisher)), (1, (9, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_batch_stops_at_either_limit_and_goes_on_as_confirms_come() {
    for (bytes, at_first) in [(300, 4), (250, 4), (10, 10), (5000, 1)] {
        let (publisher, mut peer) = scripted().await;
        let batch = tokio::spawn(async move {
            publisher.publish_batch(&jobs(), &vec![weighing(bytes); 12]).await.unwrap().await
        });
        assert_eq!(peer.catch_up().await.len(), at_first);
        for tag in 1..=12 {
            peer.confirm(CHANNEL, tag as u64).await;
            if tag < 12 {
                assert_eq!(peer.catch_up().await.len(), usize::from(at_first + tag <= 12));
            }
        }
        assert_eq!(batch.await.unwrap().failures().count(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_loss_empties_the_window() {
    let (rig, connection, publisher) = full_window().await;
    assert_eq!(publisher.room().messages, 0);
    rig.bounce(&connection).await;
    assert_eq!(room(&publisher), (10, usize::MAX));
}

#[tokio::test(start_paused = true)]
async fn a_batch_does_not_starve_a_single_publish() {
    for (single_is_first, latest) in [(true, 10), (false, 30)] {
        let (rig, _connection, publisher) = full_window().await;
        let mut tasks = JoinSet::new();
        for is_single in [single_is_first, !single_is_first] {
            let publisher = publisher.clone();
            tasks.spawn(async move {
                match is_single {
                    true => send(&publisher, "single").await.unwrap(),
                    false => _ = publisher.publish_batch(&jobs(), &numbered(1000)).await.unwrap(),
                }
            });
            quiesce().await;
        }
        rig.unblock();
        soon(tasks.join_all()).await;
        let place = rig.bodies(JOBS).await.iter().position(|body| body == "single").unwrap();
        assert!(place <= latest, "{place}");
    }
}

#[tokio::test(start_paused = true)]
async fn single_publishes_do_not_starve_a_batch() {
    let (rig, _connection, publisher) = full_window().await;
    let (mut tasks, batcher) = (JoinSet::new(), publisher.clone());
    tasks.spawn(async move {
        batcher.publish_batch(&jobs(), &vec![message("batch"); 50]).await.unwrap();
    });
    quiesce().await;
    for publisher in vec![publisher; 5] {
        tasks.spawn(async move {
            for _ in 0..400 {
                publisher.publish(&jobs(), message("single")).await.unwrap();
            }
        });
    }
    quiesce().await;
    rig.unblock();
    soon(tasks.join_all()).await;
    let bodies = rig.bodies(JOBS).await;
    let last = bodies.iter().rposition(|body| body == "batch").unwrap();
    // At worst it has one message in each window.
    assert!(bodies[10] == "batch" && last < 10 + 50 * 10, "{last}");
}

#[tokio::test(start_paused = true)]
async fn thousands_of_tasks_behind_a_small_window_are_each_polled_a_few_times() {
    let (rig, _connection, publisher) = full_window().await;
    let mut tasks = JoinSet::new();
    for publisher in vec![publisher; 5000] {
        tasks.spawn(async move {
            let (mut sending, mut polls) = (pin!(send(&publisher, "one of many")), 0);
            let counted = poll_fn(|cx| {
                polls += 1;
                sending.as_mut().poll(cx)
            });
            counted.await.unwrap();
            polls
        });
    }
    quiesce().await;
    rig.unblock();
    // One to start, one for room, one for the confirm, and one if it was made to yield.
    let most = soon(tasks.join_all()).await.into_iter().max();
    assert!(most <= Some(4), "{most:?}");
    assert_eq!(rig.counts().await.0, 5010);
}
