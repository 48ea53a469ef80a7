//! A sink's timeout runs only while nothing moves.

use leveret_broker::Broker;
use leveret_connector::conn::{Overflow, Queue};
use leveret_connector::{Count, Pipeline, RabbitSink, Writer};
use tokio::time::{Instant, sleep};

use crate::support::*;

const ONE_MEGABIT: usize = 125_000;

#[tokio::test(start_paused = true)]
async fn over_a_slow_link_each_record_is_sent_once() {
    for (count, bytes) in [(1000, 10_000), (1, 9_000_000)] {
        for timeout in [Some(seconds(30)), None] {
            let rig = Rig::new().await;
            let relay = Relay::to(&rig);
            relay.limit_rate(Direction::ToBroker, ONE_MEGABIT);
            let sink = RabbitSink::new(relay.builder()).queue(OUT).confirm_timeout(timeout);
            let delivered = deliver(sink, vec![record(vec![0; bytes]); count]);
            let meter = tokio::time::timeout(seconds(600), delivered).await.unwrap().unwrap();
            assert_eq!((rig.messages(OUT).len(), meter.get(Count::Resent)), (count, 0));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_link_that_stops_fails_the_flush() {
    let relay = Relay::to(&Rig::new().await);
    relay.limit_rate(Direction::ToBroker, ONE_MEGABIT);
    let (mut writer, meter) = writer(RabbitSink::new(relay.builder()).queue(OUT)).await;
    writer.write(vec![record([0; 10_000]); 1000]).await.unwrap();
    sleep(seconds(50)).await;
    relay.pause(true);
    let stopped = Instant::now();
    assert_fails(writer.close().await, "may or may not");
    assert!((29..=60).contains(&stopped.elapsed().as_secs()), "{:?}", stopped.elapsed());
    assert_eq!(meter.get(Count::Resent), 0);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_that_takes_a_record_now_and_then_is_waited_for() {
    let rig = Rig::bare(Broker::builder());
    rig.declare(Queue::new(JOBS).max_length(3).overflow(Overflow::RejectPublish)).await;
    let shelf = Shelf::default();
    let slow = Pipeline::new(rig.source().prefetch(1).limit(40), shelf.clone()).max_rate(0.1);
    tokio::try_join!(deliver(rig.sink_to(JOBS), records(0..40)), slow.run()).unwrap();
    assert_eq!(shelf.bodies(), numbers(0..40));
}
