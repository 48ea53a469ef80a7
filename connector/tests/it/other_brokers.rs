//! The source on brokers that answer otherwise than the embedded one, as a relay plays them.

use leveret_broker::Broker;
use leveret_codec::{FieldTable, Frame, Method, ReplyCode};
use leveret_connector::conn::{Queue, StreamOffset};
use leveret_connector::{Context, Peek, Pipeline, RabbitSource, Shovel, Source};
use tokio::time::sleep;

use crate::support::*;

/// Its ordinary queues ignore an offset.
fn lavinmq(rig: &Rig) -> Relay {
    let relay = Relay::to(rig);
    relay.pose_as("LavinMQ");
    relay.filter(|_, mut frame, _| {
        if let Frame::Method { method: Method::BasicConsume(consume), .. } = &mut frame {
            consume.arguments = FieldTable::default();
        }
        Some(frame)
    });
    relay
}

/// Its queues say that they are quorum queues.
fn quorum(rig: &Rig) -> Relay {
    let (relay, refusal) = (Relay::to(rig), "invalid arg of queue type rabbit_quorum_queue");
    relay.pose_as("RabbitMQ");
    relay.refuse(ReplyCode::PRECONDITION_FAILED, refusal, |method| match method {
        Method::BasicConsume(consume) => consume.arguments.get("x-stream-offset").is_some(),
        _ => false,
    });
    relay
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_would_ignore_an_offset_is_neither_drained_nor_deleted() {
    let rig = Rig::bare(Broker::builder());
    rig.declare(Queue::new(JOBS).auto_delete(true)).await;
    rig.fill(JOBS, 0..5).await;
    let (relay, shelf) = (lavinmq(&rig), Shelf::default());
    Pipeline::new(Peek::new(relay.builder(), JOBS, 2), shelf.clone()).run().await.unwrap();
    assert_eq!(shelf.bodies(), numbers(0..2));

    let source = RabbitSource::new(relay.builder(), JOBS).stream_offset(StreamOffset::First);
    assert_fails(source.open(Context::default()).await, "is not a stream");
    assert_eq!(rig.bodies(JOBS).await, numbers(0..5));
}

#[tokio::test(start_paused = true)]
async fn a_login_that_may_not_ask_about_its_queue_still_reads_it() {
    let rig = Rig::holding(600).await;
    let (relay, shelf) = (Relay::to(&rig), Shelf::default());
    relay.refuse(ReplyCode::ACCESS_REFUSED, "ACCESS_REFUSED - configure access", |method| {
        matches!(method, Method::QueueDeclare(_) | Method::ExchangeDeclare(_))
    });
    Pipeline::new(Peek::new(relay.builder(), JOBS, 1), shelf.clone()).run().await.unwrap();
    let source = RabbitSource::new(relay.builder(), JOBS).until_empty(true);
    Pipeline::new(source, shelf.clone()).run().await.unwrap();
    assert_eq!(shelf.bodies(), [numbers(0..1), numbers(0..600)].concat());
}

#[tokio::test(start_paused = true)]
async fn a_message_that_ends_each_run_spends_no_delivery_of_those_behind_it() {
    let (rig, logs) = (Rig::new().await, Logs::capture());
    rig.put(JOBS, vec![record("far too long")]).await;
    rig.fill(JOBS, 0..5).await;
    let source = RabbitSource::new(quorum(&rig).builder().max_message_bytes(4), JOBS);
    assert_fails(Pipeline::new(source, Shelf::default()).run().await, "12 bytes");
    assert!(logs.text().contains("spends one of its deliveries"), "{}", logs.text());
    let left = drain(&mut reader(rig.source()).await).await;
    assert_eq!(left.iter().filter(|record| record.redelivered()).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_quorum_queue_is_read_singly_until_a_message_comes_that_has_not_failed_before() {
    let rig = Rig::new().await;
    rig.put(JOBS, vec![record_with("0", with_header("x-acquired-count", 9i64)); 2]).await;
    rig.fill(JOBS, 1..50).await;
    drop(reader(rig.source().prefetch(2)).await);
    quiesce().await;
    let (source, shelf) = (RabbitSource::new(quorum(&rig).builder(), JOBS), Shelf::default());
    Pipeline::new(source.until_empty(true), shelf.clone()).run().await.unwrap();
    let barriers = shelf.barriers();
    assert!(barriers[..4] == [0, 1, 2, 3] && barriers[4] > 4, "{barriers:?}");
    assert_eq!(shelf.bodies()[1..], numbers(0..50));
}

#[tokio::test(start_paused = true)]
async fn a_peek_at_a_quorum_queue_takes_its_messages_through_one_consumer() {
    let rig = Rig::holding(12).await;
    let relay = quorum(&rig);
    relay.refuse(ReplyCode::NOT_ALLOWED, "it gets", |method| matches!(method, Method::BasicGet(_)));
    let peek = |count| Peek::new(relay.builder(), JOBS, count);
    assert_fails(peek(1).open(Context::default()).await, "is a quorum queue");
    for (count, shown) in [(0, 0), (10, 10), (12, 12), (99, 12)] {
        let shelf = Shelf::default();
        Pipeline::new(peek(count).force(true), shelf.clone()).run().await.unwrap();
        assert_eq!((shelf.bodies(), rig.bodies(JOBS).await), (numbers(0..shown), numbers(0..12)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_shovel_warns_before_it_gives_a_quorum_queue_a_twin_of_the_default_type() {
    for (twin, warnings) in
        [(Queue::new("new"), 1), (Queue::classic("new"), 0), (Queue::new(OUT), 0)]
    {
        let (rig, logs) = (Rig::new().await, Logs::capture());
        let shovel = Shovel::from_queue(quorum(&rig).builder(), JOBS, rig.builder());
        let shovel = shovel.dest_queue(text(twin.name().unwrap())).declare(twin);
        shovel.run_until(sleep(seconds(1))).await.unwrap();
        assert_eq!(logs.text().matches("the source is a quorum queue").count(), warnings);
    }
}
