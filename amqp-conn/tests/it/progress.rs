//! Deadlines measure lack of progress, and not time spent behind the connection's own traffic.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use leveret_codec::{basic, connection};
use leveret_conn::PublishError::InDoubt;
use leveret_conn::{Connection, Error, Message, Queue, Route};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// What a link swallows: little, as a bare socket does, or everything, as a relay may.
const BUFFERS: [usize; 2] = [64 << 10, 16 << 20];

fn bodies(count: usize, bytes: usize) -> Vec<Message> {
    vec![Message::new(vec![7; bytes]); count]
}

/// Heartbeats are frequent, so that either side would miss them.
async fn connect_slowly(rig: &Rig, rate: usize, buffer: usize) -> Connection {
    connect(rig.slow_builder(rate, buffer).heartbeat(seconds(2))).await
}

async fn load(rig: &Rig, messages: &[Message]) {
    let publisher = publisher(&rig.connect().await).await;
    publisher.publish_batch(&jobs(), messages).await.unwrap().await.into_result().unwrap();
}

#[tokio::test(start_paused = true)]
async fn every_wait_outlasts_what_is_published_ahead_of_it() {
    for (rate, count, bytes) in
        [(MEGABIT, 1000, 10_000), (MEGABIT, 1, 9_000_000), (16_000, 1, 2_000_000)]
    {
        for buffer in BUFFERS {
            let rig = Rig::new();
            let connection = connect_slowly(&rig, rate, buffer).await;
            let (bulk, other) = (publisher(&connection).await, publisher(&connection).await);
            let (mut events, messages) = (connection.events(), bodies(count, bytes));
            tokio::join!(
                async {
                    let batch = bulk.publish_batch(&jobs(), &messages).await.unwrap();
                    let (outcome, flushed) = tokio::join!(batch, bulk.flush());
                    outcome.into_result().and(flushed).unwrap();
                },
                async {
                    sleep(seconds(1)).await;
                    let (sent, found, opened) = tokio::join!(
                        send(&other, "behind"),
                        connection.inspect_queue(JOBS),
                        connection.channel(),
                    );
                    (sent.unwrap(), found.unwrap(), opened.unwrap())
                },
            );
            assert_eq!(rig.messages(JOBS).len(), count + 1);
            assert_is!(drain(&mut events).await[..], []);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn closes_outlast_what_is_published_ahead_of_them() {
    for buffer in BUFFERS {
        let rig = Rig::new();
        let connection = connect_slowly(&rig, MEGABIT, buffer).await;
        let large = Message::new(vec![7; 9_000_000]);
        let (first, second) = (publisher(&connection).await, publisher(&connection).await);
        first.publish(&jobs(), &large).await.unwrap();
        first.close().await.unwrap();
        let channel = connection.channel().await.unwrap();
        channel.publish_unconfirmed(&jobs(), &large).await.unwrap();
        channel.close().await.unwrap();
        second.publish(&jobs(), &large).await.unwrap();
        connection.close().await.unwrap();
        assert_eq!(rig.messages(JOBS).len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_line_for_room_outlasts_the_timeout_while_it_moves() {
    for window in [10, usize::MAX] {
        let rig = Rig::new();
        let connection = connect_slowly(&rig, MEGABIT, BUFFERS[0]).await;
        let publisher = connection.publisher().max_unconfirmed(window).open().await.unwrap();
        let (route, messages) = (jobs(), bodies(300, 30_000));
        let confirms = try_join_all(messages.iter().map(|one| publisher.publish(&route, one)));
        try_join_all(confirms.await.unwrap()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn so_does_a_line_on_a_channel_that_has_no_confirms() {
    let rig = Rig::new();
    let channel = connect_slowly(&rig, MEGABIT, BUFFERS[0]).await.channel().await.unwrap();
    let (route, messages) = (jobs(), bodies(60, 300_000));
    let line = messages.iter().map(|message| channel.publish_unconfirmed(&route, message));
    futures_util::future::try_join_all(line).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_publisher_that_never_pauses_leaves_room_for_the_others() {
    let rig = Rig::new();
    let connection = connect_slowly(&rig, MEGABIT, BUFFERS[0]).await;
    let (busy, other) = (publisher(&connection).await, publisher(&connection).await);
    let narrow = busy.channel().publisher().max_unconfirmed(1).open().await.unwrap();
    tokio::spawn(async move {
        while busy.publish(&jobs(), Message::new(vec![7; 30_000])).await.is_ok() {}
    });
    sleep(seconds(10)).await;
    for publisher in [other, narrow] {
        soon(send(&publisher, "in between")).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn every_wait_outlasts_the_deliveries_ahead_of_its_answer() {
    for (count, bytes, no_ack) in [(300, 30_000, false), (300, 30_000, true), (1, 9_000_000, false)]
    {
        let rig = Rig::new();
        load(&rig, &bodies(count, bytes)).await;
        let connection = connect_slowly(&rig, MEGABIT, BUFFERS[1]).await;
        connection.declare_queue(Queue::new("other")).await.unwrap();
        let (publisher, mut events) = (publisher(&connection).await, connection.events());
        let consumer = connection.consumer(JOBS).prefetch(300).no_ack(no_ack).open().await.unwrap();
        let confirm = publisher.publish(&Route::queue("other").unwrap(), message("behind")).await;
        let (confirmed, found, cancelled) =
            tokio::join!(confirm.unwrap(), connection.inspect_queue(JOBS), consumer.cancel());
        confirmed.unwrap();
        found.and(cancelled).unwrap();
        assert_is!(drain(&mut events).await[..], []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_get_and_a_close_outlast_the_messages_that_they_bring() {
    let rig = Rig::new();
    load(&rig, &bodies(2, 9_000_000)).await;
    let connection = connect_slowly(&rig, MEGABIT, BUFFERS[1]).await;
    connection.channel().await.unwrap().get(JOBS).await.unwrap().unwrap().ack();
    drop(consumer(&connection).await);
    connection.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn recovery_outlasts_the_deliveries_of_the_consumers_that_are_back() {
    let rig = Rig::new();
    let connection = connect_slowly(&rig, MEGABIT, BUFFERS[1]).await;
    let channel = connection.channel().await.unwrap();
    let _consumers = join_all([0, 1].map(|_| channel.consumer(JOBS).open())).await;
    load(&rig, &bodies(300, 30_000)).await;
    sleep(seconds(100)).await;
    rig.bounce(&connection).await;
    assert_eq!(rig.dials(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_withheld_reply_times_out_beside_a_consumer_that_is_busy_for_ever() {
    for (bytes, no_ack, within) in [(10, false, 2), (10_000, false, 2), (10_000, true, 4)] {
        let (connection, mut peer) = Peer::connected().await;
        let mut consumer =
            peer.serve(connection.consumer(JOBS).no_ack(no_ack).open()).await.unwrap();
        let busy = async {
            peer.serve_until("queue.declare").await;
            for tag in 1.. {
                peer.deliver(1, tag, &Message::new(vec![7; bytes])).await;
                receive(&mut consumer).await.ack();
                sleep(Duration::from_millis(20)).await;
            }
        };
        let start = Instant::now();
        tokio::select! {
            () = busy => unreachable!(),
            lost = soon(connection.inspect_queue(JOBS)) => assert_is!(lost, Err(Error::Timeout { .. })),
        }
        assert!(start.elapsed() <= within * TIMEOUT, "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn neither_heartbeats_nor_later_messages_put_off_a_lost_confirm() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher =
        peer.serve(connection.publisher().outage_timeout(Duration::MAX).open()).await.unwrap();
    let lost = publisher.publish(&jobs(), message("lost")).await.unwrap();
    let start = Instant::now();
    let busy = async {
        for delivery_tag in 2.. {
            publisher.publish(&jobs(), Message::new(vec![7; 100_000])).await.unwrap();
            sleep(seconds(1)).await;
            peer.send(1, basic::Ack { delivery_tag, multiple: false }).await;
            peer.write(&b"\x08\0\0\0\0\0\0\xCE"[..]).await;
        }
    };
    tokio::select! {
        () = busy => unreachable!(),
        lost = lost => assert_is!(lost, Err(InDoubt(Error::Timeout { obstacle: None, .. }))),
    }
    assert_eq!(start.elapsed(), TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn a_link_that_takes_nothing_more_earns_no_time() {
    let rig = Rig::new();
    let connection = connect(rig.builder().heartbeat(Duration::ZERO)).await;
    let publisher = publisher(&connection).await;
    rig.go_silent(true);
    let start = Instant::now();
    let confirm = publisher.publish(&jobs(), Message::new(vec![7; 9_000_000])).await.unwrap();
    assert_is!(confirm.await, Err(InDoubt(Error::Timeout { .. })));
    assert!(start.elapsed() <= 2 * TIMEOUT, "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_publisher_can_wait_out_an_alarm_and_an_outage() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let publisher = connection.publisher().outage_timeout(Duration::MAX).open().await.unwrap();
    let later = async |repair: fn(&Rig)| {
        sleep(10 * TIMEOUT).await;
        repair(&rig);
    };
    rig.block("low on memory");
    tokio::join!(send(&publisher, "blocked"), later(|rig| rig.unblock())).0.unwrap();
    rig.go_down().await;
    tokio::join!(send(&publisher, "cut off"), later(Rig::come_back)).0.unwrap();
    assert_eq!(rig.bodies(JOBS).await, ["blocked", "cut off"]);
}

#[tokio::test(start_paused = true)]
async fn patience_has_its_own_limit_and_is_followed_by_a_whole_timeout() {
    let (connection, mut peer) = Peer::connected().await;
    let settings = connection.publisher().outage_timeout(4 * TIMEOUT);
    let publisher = peer.serve(settings.open()).await.unwrap();
    peer.send(0, connection::Blocked::default()).await;
    let start = Instant::now();
    let blocked = send(&publisher, "first").await;
    assert_is!(blocked, Err(InDoubt(Error::Timeout { obstacle: Some(_), .. })));
    assert_eq!(start.elapsed(), 4 * TIMEOUT);

    let unblock = async {
        sleep(2 * TIMEOUT).await;
        peer.send(0, connection::Unblocked).await;
    };
    let (lost, ()) = tokio::join!(send(&publisher, "second"), unblock);
    assert_is!(lost, Err(InDoubt(Error::Timeout { obstacle: None, .. })));
    assert!((7 * TIMEOUT..8 * TIMEOUT).contains(&start.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn deliveries_count_as_progress_on_a_link_too_slow_to_presume() {
    let rig = Rig::new();
    load(&rig, &bodies(20, 30_000)).await;
    let connection = connect_slowly(&rig, 2000, BUFFERS[1]).await;
    consumer(&connection).await.cancel().await.unwrap();
}
