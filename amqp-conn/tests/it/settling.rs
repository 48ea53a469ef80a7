use std::sync::Barrier;
use std::thread;

use leveret_codec::{Method, basic};
use leveret_conn::{Consumer, Receipt};

use crate::support::*;

/// A consumer that has been given the tags from 1 to `count`, and their receipts.
async fn delivered(count: u64) -> (Peer, Consumer, Vec<Receipt>) {
    let (connection, mut peer) = Peer::connected().await;
    let mut consumer = peer.serve(consumer(&connection)).await;
    for tag in 1..=count {
        peer.deliver(1, tag, &message("work")).await;
    }
    quiesce().await;
    let mut batch = Vec::new();
    consumer.recv_many_split(&mut batch, usize::MAX).await.unwrap();
    (peer, consumer, batch.into_iter().map(|(_, receipt)| receipt.unwrap()).collect())
}

fn ack(delivery_tag: u64, multiple: bool) -> Method {
    basic::Ack { delivery_tag, multiple }.into()
}

#[tokio::test(start_paused = true)]
async fn a_delivery_is_acked_rejected_or_requeued_and_dropping_requeues() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 4).await;
    let channel = connection.channel().await.unwrap();
    let get = async || channel.get(JOBS).await.unwrap();
    let [acked, rejected, requeued, dropped] =
        [get().await, get().await, get().await, get().await].map(Option::unwrap);
    assert!(get().await.is_none());

    acked.ack();
    rejected.reject();
    requeued.requeue();
    drop(dropped);
    assert_eq!(rig.bodies(JOBS).await, ["2", "3"]);
    assert_eq!(rig.counts().await, (2, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn acking_through_a_settled_tag_does_not_name_it_again() {
    let (mut peer, consumer, receipts) = delivered(4).await;
    let acker = consumer.acker();
    assert!(acker.ack(receipts[2]));
    assert_eq!(peer.catch_up().await, [ack(3, false)]);
    assert!(acker.ack_through(receipts[2]));
    assert_eq!(peer.catch_up().await, [ack(2, true)]);

    assert!(acker.ack_through(receipts[2]));
    assert!(!acker.ack(receipts[0]) && !acker.requeue(receipts[1]) && !acker.reject(receipts[2]));
    assert_eq!(peer.catch_up().await, []);
    assert!(acker.is_unsettled(receipts[3]));
}

#[tokio::test(start_paused = true)]
async fn commits_that_race_settle_no_tag_twice() {
    let (mut peer, consumer, receipts) = delivered(200).await;
    let (acker, start) = (consumer.acker(), Barrier::new(2));
    let commit = || {
        start.wait();
        assert!(receipts.iter().all(|receipt| acker.ack_through(*receipt)));
    };
    thread::scope(|scope| {
        scope.spawn(commit);
        commit();
    });
    assert_eq!(peer.catch_up().await, [ack(200, true)]);
}

#[tokio::test(start_paused = true)]
async fn acks_share_a_frame_unless_asked_not_to() {
    let (mut peer, consumer, receipts) = delivered(5).await;
    let acker = consumer.acker();
    assert!(receipts[..3].iter().all(|receipt| acker.ack(*receipt)));
    assert_eq!(peer.catch_up().await, [ack(3, true)]);
    assert!(receipts[3..].iter().all(|receipt| acker.ack_alone(*receipt)));
    assert_eq!(peer.catch_up().await, [ack(4, false), ack(5, false)]);
}

#[tokio::test(start_paused = true)]
async fn acking_through_spares_other_consumers_and_other_connections() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    let channel = connection.channel().await.unwrap();
    let _other = channel.consumer(JOBS).open().await.unwrap();
    let mut mine = channel.consumer(JOBS).open().await.unwrap();
    fill(&connection, 2).await;
    let receipt = receive(&mut mine).await.split().1.unwrap();

    let mut stranger = consumer(&rig.connect().await).await;
    fill(&connection, 6).await;
    let _held = receive(&mut stranger).await;
    assert!(!stranger.acker().ack(receipt));
    assert!(mine.acker().ack_through(receipt));
    assert_eq!(rig.counts().await, (0, 7, 3));
}

#[tokio::test(start_paused = true)]
async fn recover_requeues_and_voids_what_was_held() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 3).await;
    let channel = connection.channel().await.unwrap();
    let mut consumer = channel.consumer(JOBS).open().await.unwrap();
    let held = receive(&mut consumer).await;
    channel.recover().await.unwrap();
    assert!(!held.is_unsettled());
    held.ack();

    for expected in ["0", "1", "2"] {
        let again = receive(&mut consumer).await;
        assert!(again.redelivered() && again.body() == expected);
        again.ack();
    }
    assert_eq!(rig.counts().await, (0, 0, 1));
}

#[tokio::test(start_paused = true)]
async fn fetched_messages_can_be_settled_by_their_receipts() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    fill(&connection, 4).await;
    let channel = connection.channel().await.unwrap();
    let mut consumer = channel.consumer(JOBS).prefetch(1).open().await.unwrap();
    let _held = receive(&mut consumer).await;
    let fetch = async || channel.get(JOBS).await.unwrap().unwrap();
    let (first, second, third) = (fetch().await, fetch().await, fetch().await);
    let acker = first.acker();
    let [_, second, third] = [first, second, third].map(|fetched| fetched.split().1.unwrap());

    assert!(acker.ack_through(second));
    assert_eq!(rig.counts().await, (0, 2, 1));
    assert!(acker.requeue(third));
    assert_eq!(rig.bodies(JOBS).await, ["3"]);
}

/// RabbitMQ 4.3 counts a reject towards the delivery limit, and does not count a nack.
#[tokio::test(start_paused = true)]
async fn what_was_tried_is_requeued_by_reject_and_what_was_not_by_nack() {
    use leveret_codec::Method::{BasicNack, BasicReject};
    let (connection, mut peer) = Peer::connected().await;
    let mut consumer = peer.serve(consumer(&connection)).await;
    for tag in 1..=3 {
        peer.deliver(1, tag, &message("job")).await;
    }
    receive(&mut consumer).await.requeue();
    drop(receive(&mut consumer).await);
    let (_, untried) = receive(&mut consumer).await.split();
    assert!(consumer.acker().hand_back(untried.unwrap()));
    assert_is!(
        peer.catch_up().await[..],
        [BasicReject(first), BasicReject(second), BasicNack(third)]
            if first.requeue && second.requeue && third.requeue
    );
}
