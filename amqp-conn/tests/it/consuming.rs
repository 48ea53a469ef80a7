use std::time::Duration;

use futures_util::StreamExt;
use leveret_broker::{Broker, Like};
use leveret_codec::Method;
use leveret_conn::{Consumer, Error, Event, Message, Queue, ReplyCode, Status};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Acks all that comes, and gives the bodies and how the consumer ended.
async fn exhaust(consumer: &mut Consumer) -> (Vec<String>, Option<Error>) {
    let mut bodies = Vec::new();
    loop {
        match soon(consumer.recv()).await {
            Ok(Some(delivery)) => {
                bodies.push(text(delivery.body()));
                delivery.ack();
            }
            ending => return (bodies, ending.err()),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_prefetch_bounds_what_is_held_and_batches_take_what_has_come() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 10).await;
    let builder = connection.consumer(JOBS).prefetch(4).max_buffered_bytes(1).tag("mine");
    let mut consumer = builder.open().await.unwrap();
    assert_eq!((rig.counts().await, text(consumer.tag())), ((6, 4, 1), "mine".into()));

    let mut batch = Vec::new();
    for (limit, expected) in [(0, 0), (3, 3), (100, 1)] {
        assert_eq!(consumer.recv_many(&mut batch, limit).await.unwrap(), expected);
    }
    abandon(consumer.recv());
    batch.into_iter().for_each(|delivery| delivery.ack());
    assert_eq!(receive(&mut consumer).await.body(), "4");
}

#[tokio::test(start_paused = true)]
async fn deliveries_between_cancel_and_cancel_ok_are_handed_over() {
    let (connection, mut peer) = Peer::connected().await;
    let mut consumer = peer.serve(consumer(&connection)).await;
    abandon(consumer.cancel());
    let (channel, cancel) = peer.expect("basic.cancel").await;
    peer.deliver(channel, 1, &message("in between")).await;
    peer.agree(channel, cancel).await;

    consumer.cancel().await.unwrap();
    assert_is!(exhaust(&mut consumer).await, (bodies, None) if bodies == &["in between"]);
    assert_is!(peer.catch_up().await[..], [Method::BasicAck(_)]);
}

#[tokio::test(start_paused = true)]
async fn deliveries_to_a_consumer_that_is_gone_are_requeued_after_cancel_ok() {
    let (connection, mut peer) = Peer::connected().await;
    let shared = peer.serve(connection.channel()).await.unwrap();
    drop(peer.serve(shared.consumer(JOBS).open()).await.unwrap());
    let (channel, cancel) = peer.expect("basic.cancel").await;
    peer.deliver(channel, 1, &message("in between")).await;
    assert_eq!(peer.catch_up().await, []);

    peer.agree(channel, cancel).await;
    assert_is!(peer.catch_up().await[..], [Method::BasicNack(nack)] if nack.requeue);
}

#[tokio::test(start_paused = true)]
async fn closing_a_consumer_requeues_what_was_not_acked() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 5).await;
    let mut own = consumer(&connection).await;
    receive(&mut own).await.ack();
    let held = receive(&mut own).await;
    own.close().await.unwrap();
    assert_eq!(rig.counts().await, (4, 0, 0));
    assert!(!held.is_unsettled());

    let channel = connection.channel().await.unwrap();
    let mut guest = channel.consumer(JOBS).open().await.unwrap();
    let held = receive(&mut guest).await;
    guest.close().await.unwrap();
    assert_eq!(rig.counts().await, (3, 1, 0));
    assert!(held.is_unsettled());
}

#[tokio::test(start_paused = true)]
async fn a_deleted_queue_ends_its_consumers_with_a_distinct_error() {
    let rig = Rig::new();
    let (connection, operator) = (rig.connect().await, rig.connect().await);
    fill(&connection, 2).await;
    let mut own = consumer(&connection).await;
    let channel = connection.channel().await.unwrap();
    let mut guest = channel.consumer(JOBS).open().await.unwrap();
    operator.delete_queue(JOBS).await.unwrap();
    quiesce().await;

    let (bodies, ending) = exhaust(&mut own).await;
    assert_eq!(bodies, ["0", "1"]);
    assert_is!(ending, Some(Error::Cancelled { queue, .. }) if queue == JOBS);
    assert_is!(own.recv().await, Err(Error::Cancelled { .. }));
    assert_is!(guest.next().await, Some(Err(Error::Cancelled { .. })));
    assert_is!(guest.next().await, None);
    assert_is!(connection.status(), Status::Ready);

    drop(operator);
    rig.bounce(&connection).await;
    assert!(rig.queue(JOBS).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_consumer_outlives_an_ack_timeout_that_closes_its_channel() {
    let rig = Rig::with(Broker::builder().consumer_timeout(seconds(60)));
    let connection = rig.connect().await;
    fill(&connection, 2).await;
    let (mut consumer, mut events) = (consumer(&connection).await, connection.events());
    let held = receive(&mut consumer).await;
    sleep(seconds(60)).await;

    assert_is!(
        drain(&mut events).await[..],
        [Event::ChannelLost { .. }, Event::ChannelRecovered { .. }]
    );
    held.ack();
    assert_eq!((rig.counts().await, rig.dials()), ((0, 2, 1), 1));
    let again = receive(&mut consumer).await;
    assert!(again.redelivered() && again.body() == "0");
}

#[tokio::test(start_paused = true)]
async fn a_consumer_outlives_an_ack_timeout_that_cancels_it() {
    let rig = Rig::with(Broker::builder().like(Like::RabbitMq4_3).consumer_timeout(seconds(60)));
    let connection = rig.builder().connect().await.unwrap();
    connection.declare_queue(Queue::quorum(JOBS)).await.unwrap();
    fill(&connection, 4).await;
    let builder = connection.consumer(JOBS).prefetch(2).max_buffered_bytes(1);
    let mut consumer = builder.open().await.unwrap();
    sleep(seconds(61)).await;
    assert_eq!(rig.counts().await, (2, 2, 1));
    for expected in ["0", "1", "0", "1", "2", "3"] {
        let delivery = receive(&mut consumer).await;
        assert_eq!(delivery.body(), expected);
        delivery.ack();
    }
    assert_eq!(rig.counts().await, (0, 0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_may_be_half_deleted_is_given_time_and_inspected_before_it_is_consumed() {
    let (connection, mut peer) = Peer::connected().await;
    let mut consumer = peer.serve(consumer(&connection)).await;
    let start = Instant::now();
    peer.cancel(1).await;
    let (channel, inspect) = peer.expect("queue.declare").await;
    assert_is!(inspect, Method::QueueDeclare(declare) if declare.passive);
    assert!(start.elapsed() >= Duration::from_millis(100));

    peer.close_channel(channel, ReplyCode::NOT_FOUND).await;
    assert_is!(consumer.recv().await, Err(Error::Cancelled { .. }));
    assert_is!(peer.catch_up().await[..], [Method::ChannelCloseOk(_)]);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_the_broker_has_just_cancelled_can_be_stopped() {
    let (connection, mut peer) = Peer::connected().await;
    let consumer = peer.serve(consumer(&connection)).await;
    peer.cancel(1).await;
    quiesce().await;
    consumer.cancel().await.unwrap();
    sleep(seconds(1)).await;
    assert_eq!(peer.catch_up().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_no_ack_consumer_that_falls_behind_says_how_much_was_lost() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 100).await;
    let builder = connection.consumer(JOBS).no_ack(true).max_buffered_bytes(2000);
    let mut consumer = builder.open().await.unwrap();
    let (ready, 0, 0) = rig.counts().await else { panic!("it has not been cancelled") };

    let (bodies, Some(Error::FellBehind { limit: 2000, lost, .. })) = exhaust(&mut consumer).await
    else {
        panic!("it has not overflowed")
    };
    assert!(lost > 0 && !bodies.is_empty());
    assert_eq!(bodies.len() + lost as usize + ready, 100);
}

#[tokio::test(start_paused = true)]
async fn an_acking_consumer_with_no_prefetch_overflows_without_loss() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 100).await;
    let builder = connection.consumer(JOBS).prefetch(0).max_buffered_bytes(2000);
    let mut consumer = builder.open().await.unwrap();
    quiesce().await;
    let (bodies, ending) = exhaust(&mut consumer).await;
    assert_is!(ending, Some(Error::FellBehind { lost: 0, .. }));
    assert_eq!(rig.counts().await, (100 - bodies.len(), 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_ignores_the_prefetch_cannot_fill_memory() {
    let (connection, mut peer) = Peer::connected().await;
    let builder = connection.consumer(JOBS).prefetch(2).max_buffered_bytes(10_000);
    let mut consumer = peer.serve(builder.open()).await.unwrap();
    for tag in 1..=100 {
        peer.deliver(1, tag, &Message::new(vec![0; 1000])).await;
    }
    let (bodies, ending) = peer.serve(exhaust(&mut consumer)).await;
    assert_is!(ending, Some(Error::FellBehind { lost: 0, .. }));
    assert!(bodies.len() <= 10);
}

#[tokio::test(start_paused = true)]
async fn an_oversized_message_ends_its_consumer_and_stays_in_the_queue() {
    let rig = Rig::new();
    let connection = connect(rig.builder().max_message_bytes(5)).await;
    let publisher = publisher(&connection).await;
    for body in ["small", "too large", "after"] {
        send(&publisher, body).await.unwrap();
    }
    let (bodies, ending) = exhaust(&mut consumer(&connection).await).await;
    assert_eq!(bodies, ["small"]);
    assert_is!(ending, Some(Error::MessageTooLarge { size: 9, limit: 5, .. }));
    assert_eq!(rig.bodies(JOBS).await, ["too large", "after"]);

    assert_is!(publisher.channel().get(JOBS).await, Err(Error::MessageTooLarge { .. }));
    assert_eq!(rig.bodies(JOBS).await, ["too large", "after"]);

    let mut no_ack = connection.consumer(JOBS).no_ack(true).open().await.unwrap();
    let (bodies, ending) = exhaust(&mut no_ack).await;
    assert_eq!(bodies, ["after"]);
    assert_is!(ending, Some(Error::MessageTooLarge { .. }));
}

/// RabbitMQ 4.3 keeps a consumer that it has cancelled for a late ack, and the ack revives it.
#[tokio::test(start_paused = true)]
async fn a_tag_that_the_broker_has_cancelled_is_cancelled_before_a_successor_or_a_late_ack() {
    for (resumes, cancels) in [(true, 1), (false, 1), (true, 2), (false, 2)] {
        let (connection, mut peer) = Peer::connected().await;
        let mut consumer =
            peer.serve(connection.consumer(JOBS).resume(resumes).open()).await.unwrap();
        peer.deliver(1, 1, &message("slow")).await;
        let late = receive(&mut consumer).await;
        for _ in 0..cancels {
            peer.cancel(1).await;
        }
        peer.heard.clear();
        peer.serve(sleep(seconds(1))).await;
        late.ack();
        peer.serve(quiesce()).await;

        use Method::{BasicAck, BasicCancel, BasicConsume};
        match &peer.heard[..] {
            [.., BasicCancel(old), BasicConsume(_), BasicAck(_)] if resumes => {
                assert_eq!(old.consumer_tag, "tag")
            }
            [BasicCancel(old), BasicAck(_)] if !resumes => assert_eq!(old.consumer_tag, "tag"),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_ack_revives_no_consumer_while_its_channel_waits_to_close() {
    let (connection, mut peer) = Peer::connected().await;
    let publisher = peer.serve(publisher(&connection)).await;
    let mut consumer = peer.serve(publisher.channel().consumer(JOBS).open()).await.unwrap();
    peer.deliver(1, 1, &message("slow")).await;
    let late = receive(&mut consumer).await;
    peer.cancel(1).await;
    publisher.publish(&jobs(), message("unconfirmed")).await.unwrap();
    peer.catch_up().await;
    abandon(publisher.channel().close());
    late.ack();
    assert_is!(peer.catch_up().await[..], [Method::BasicCancel(_), Method::BasicAck(_)]);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_does_not_resume_ends_with_the_cause_of_any_loss() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let open = async || connection.consumer(JOBS).resume(false).open().await.unwrap();
    let time_out = || rig.close_channels(ReplyCode::PRECONDITION_FAILED, "timed out");

    let mut consumer = open().await;
    rig.bounce(&connection).await;
    assert_is!(consumer.recv().await, Err(Error::Io(_)));
    let mut consumer = open().await;
    time_out();
    assert_is!(consumer.recv().await, Err(Error::ChannelClosed(_)));
    let mut consumer = open().await;
    rig.cancel_consumers(JOBS);
    assert_is!(consumer.recv().await, Err(Error::Cancelled { .. }));
    consumer.close().await.unwrap();

    let consumer = open().await;
    consumer.cancel().await.unwrap();
    time_out();
    sleep(seconds(1)).await;
    assert_is!(consumer.close().await, Err(Error::ChannelClosed(_)));
    assert_eq!(rig.counts().await, (0, 0, 0));
    assert_is!(connection.status(), Status::Ready);
}
