//! The care that the source takes of a queue that counts deliveries.

use leveret_broker::Broker;
use leveret_codec::{Frame, Method, ReplyCode};
use leveret_connector::conn::{Properties, Queue};
use leveret_connector::{
    Batch, Context, Error, Peek, Pipeline, RabbitSource, Reader, Record, Shovel, Source,
};
use tokio::time::sleep;

use crate::support::*;

async fn quorum() -> Rig {
    let rig = Rig::bare(Broker::builder());
    rig.declare(Queue::quorum(JOBS)).await;
    rig.declare(Queue::new(OUT)).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_message_that_ends_each_run_spends_no_delivery_of_those_behind_it() {
    let (rig, logs) = (quorum().await, Logs::capture());
    rig.put(JOBS, vec![record("far too long")]).await;
    rig.fill(JOBS, 0..5).await;
    let source = RabbitSource::new(rig.builder().max_message_bytes(4), JOBS);
    assert_fails(Pipeline::new(source, Shelf::default()).run().await, "12 bytes");
    assert!(logs.text().contains("spends one of its deliveries"), "{}", logs.text());
    let left = drain(&mut reader(rig.source()).await).await;
    assert_eq!(left.iter().filter(|record| record.redelivered()).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_ends_each_run_is_dropped_alone_at_any_parallelism() {
    for parallelism in [1, 3] {
        let (rig, shelf) = (quorum().await, Shelf::default());
        rig.fill(JOBS, 0..10).await;
        let run = async || {
            let source = rig.source().parallelism(parallelism).until_empty(true);
            let job = Pipeline::new(source, shelf.clone()).transform(|batch| {
                match bodies(&batch.records).contains(&"0".into()) {
                    true => Err(Error::other("poison")),
                    false => Ok(()),
                }
            });
            let outcome = job.run().await;
            quiesce().await;
            outcome
        };
        while run().await.is_err() {}
        assert_eq!(distinct(shelf.bodies()), numbers(1..10));
    }
}

#[tokio::test(start_paused = true)]
async fn lost_consumers_bring_one_warning_of_the_deliveries_that_they_spend() {
    let (rig, logs) = (quorum().await, Logs::capture());
    rig.fill(JOBS, 0..5).await;
    let mut reader = reader(rig.source()).await;
    for _ in 0..2 {
        poll(&mut reader).await;
        rig.drop_connections();
        sleep(seconds(5)).await;
    }
    assert_eq!(logs.text().matches("past its x-delivery-limit").count(), 1, "{}", logs.text());
}

#[tokio::test(start_paused = true)]
async fn one_reader_takes_all_that_an_earlier_run_gave_back() {
    let rig = quorum().await;
    rig.fill(JOBS, 0..20).await;
    let connection = rig.connect().await;
    let _holder = connection.consumer(JOBS).prefetch(4).open().await.unwrap();
    connection.close().await.unwrap();

    let mut reader = reader(rig.source().prefetch(2).parallelism(3)).await;
    assert_eq!(bodies(&drain(&mut reader).await), numbers(0..3));
    for id in 1..=2 {
        reader.barrier(id);
        reader.committer().commit(id);
        drain(&mut reader).await;
    }
    quiesce().await;
    assert_eq!(rig.queue(JOBS).unwrap().consumers(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_host_engines_limit_knows_a_message_whose_last_ack_came_too_late() {
    let rig = quorum().await;
    let identified = |id: String| record_with(&id, Properties::builder().message_id(&id));
    rig.put(JOBS, numbers(0..8).into_iter().map(identified).collect()).await;
    // The first window holds one message, whose ack is as good as lost.
    let (relay, mut acks) = (Relay::to(&rig), 0);
    relay.filter(move |_, frame, _| {
        let is_ack = matches!(frame, Frame::Method { method: Method::BasicAck(_), .. });
        acks += u32::from(is_ack);
        (!is_ack || acks > 1).then_some(frame)
    });
    let mut reader = reader(RabbitSource::new(relay.builder(), JOBS).prefetch(2).limit(6)).await;
    let mut batch = Batch::default();
    for id in 1.. {
        if reader.poll(&mut batch).await.unwrap().is_some() {
            break;
        }
        quiesce().await;
        reader.barrier(id);
        reader.committer().commit(id);
    }
    assert!(batch.records.iter().any(Record::redelivered));
    assert_eq!(distinct(bodies(&batch.records)), numbers(0..6));
}

#[tokio::test(start_paused = true)]
async fn a_quorum_queue_is_read_singly_until_a_message_comes_that_has_not_failed_before() {
    let (rig, shelf) = (quorum().await, Shelf::default());
    rig.fill(JOBS, 0..50).await;
    for _ in 0..5 {
        let connection = rig.connect().await;
        let _holder = connection.consumer(JOBS).prefetch(2).open().await.unwrap();
        connection.close().await.unwrap();
    }
    Pipeline::new(rig.source().until_empty(true), shelf.clone()).run().await.unwrap();
    let barriers = shelf.barriers();
    assert!(barriers[..4] == [0, 1, 2, 3] && barriers[4] > 4, "{barriers:?}");
    assert_eq!(shelf.bodies(), numbers(0..50));
}

#[tokio::test(start_paused = true)]
async fn a_peek_at_a_quorum_queue_takes_its_messages_through_one_consumer() {
    let rig = quorum().await;
    rig.fill(JOBS, 0..12).await;
    let relay = Relay::to(&rig);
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
        let (rig, logs) = (quorum().await, Logs::capture());
        let shovel = Shovel::from_queue(rig.builder(), JOBS, rig.builder());
        let shovel = shovel.dest_queue(text(twin.name().unwrap())).declare(twin);
        shovel.run_until(sleep(seconds(1))).await.unwrap();
        assert_eq!(logs.text().matches("the source is a quorum queue").count(), warnings);
    }
}
