use std::time::Duration;

use leveret_codec::Method;
use leveret_conn::{ConsumerBuilder, FieldTable, FieldValue, Properties, Queue, StreamOffset};
use tokio::time::sleep;

use crate::support::*;

const OFFSET: &str = "x-stream-offset";

/// Where a consumer asks to go on, if the offsets from 10 were `delivered`, it had `received` so
/// many of them, and its connection was lost 100 s after it started.
async fn resumption(
    start: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder,
    delivered: u64,
    received: u64,
) -> FieldValue {
    let (mut script, builder) = Script::new();
    let (connection, mut peer) = script.connect(builder.heartbeat(Duration::ZERO)).await;
    peer.serve(connection.declare_queue(Queue::stream("log"))).await.unwrap();
    let mut consumer = peer.serve(start(connection.consumer("log")).open()).await.unwrap();
    for tag in 1..=delivered {
        let headers = FieldTable::builder().entry(OFFSET, 9 + tag as i64).build().unwrap();
        let properties = Properties::builder().headers(headers).build().unwrap();
        peer.deliver(2, tag, &message("entry").with_properties(properties)).await;
    }
    for _ in 0..received {
        receive(&mut consumer).await.requeue();
    }
    assert!(peer.catch_up().await.iter().all(|sent| matches!(sent, Method::BasicAck(_))));
    sleep(seconds(100)).await;

    drop(peer);
    let (_, consume) = script.accept().await.serve_until("basic.consume").await;
    let Method::BasicConsume(consume) = consume else { panic!() };
    consume.arguments.get(OFFSET).unwrap()
}

fn from(offset: StreamOffset) -> impl FnOnce(ConsumerBuilder) -> ConsumerBuilder {
    move |builder| builder.stream_offset(offset)
}

#[tokio::test(start_paused = true)]
async fn a_stream_goes_on_from_the_first_message_that_was_not_handed_over() {
    for received in 0..=3 {
        let resumed = resumption(from(StreamOffset::First), 3, received).await;
        assert_eq!(resumed.as_i64(), Some(10 + received as i64));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_gave_nothing_skips_nothing_written_since_the_start() {
    assert_eq!(resumption(from(StreamOffset::First), 0, 0).await, "first".into());
    assert_eq!(resumption(from(StreamOffset::At(5)), 0, 0).await.as_i64(), Some(5));
    assert_eq!(resumption(from(StreamOffset::Next), 0, 0).await, "102s".into());
    assert_eq!(resumption(from(StreamOffset::Age(seconds(10))), 0, 0).await, "112s".into());
    assert_eq!(resumption(|builder| builder.argument(OFFSET, "1h"), 0, 0).await, "3702s".into());
}

#[tokio::test(start_paused = true)]
async fn a_declared_stream_is_read_as_one_without_an_offset() {
    assert_eq!(resumption(|builder| builder, 3, 2).await.as_i64(), Some(12));
    assert_eq!(resumption(|builder| builder, 0, 0).await, "102s".into());
}

#[tokio::test(start_paused = true)]
async fn a_recover_leaves_no_gap_in_a_stream() {
    // The deliveries either wait in the client, or cross the request.
    for have_arrived in [true, false] {
        let rig = Rig::new();
        let connection = rig.builder().connect().await.unwrap();
        connection.declare_queue(Queue::stream(JOBS)).await.unwrap();
        fill(&connection, 6).await;
        let channel = connection.channel().await.unwrap();
        let reader = channel.consumer(JOBS).stream_offset(StreamOffset::First).prefetch(1);
        let mut reader = reader.open().await.unwrap();
        receive(&mut reader).await.ack();
        if have_arrived {
            quiesce().await;
        }
        channel.recover().await.unwrap();
        for offset in 1..6 {
            assert_eq!(receive(&mut reader).await.stream_offset(), Some(offset));
        }
    }
}
