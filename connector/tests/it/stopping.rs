//! Limits, reading until empty, and stopping.

use leveret_broker::Broker;
use leveret_codec::Method;
use leveret_connector::conn::Queue;
use leveret_connector::{AckMode, Context, Ending, Pipeline, RabbitSource, Source};
use tokio::time::{Instant, sleep};

use crate::support::*;

async fn run(source: RabbitSource) -> Vec<String> {
    let shelf = Shelf::default();
    soon(Pipeline::new(source, shelf.clone()).run()).await.unwrap();
    shelf.bodies()
}

/// Checks that the queue holds this many, of which none has been delivered before.
async fn assert_untouched(rig: &Rig, count: usize) {
    let left = drain(&mut reader(rig.source().prefetch(u16::MAX)).await).await;
    assert_eq!(
        left.iter().map(|record| record.redelivered()).collect::<Vec<_>>(),
        vec![false; count]
    );
}

#[tokio::test(start_paused = true)]
async fn a_limit_moves_exactly_that_many_and_no_other_is_delivered() {
    for limit in [0, 1, 7, 8, 9, 16, 17, 50] {
        for (parallelism, ack_mode) in [(1, AckMode::Cumulative), (3, AckMode::Individual)] {
            let rig = Rig::holding(60).await;
            let source = rig.source().prefetch(8).parallelism(parallelism).ack_mode(ack_mode);
            let moved = run(source.limit(limit as u64)).await;
            assert_eq!((moved.len(), distinct(moved)), (limit, numbers(0..limit)));
            assert_untouched(&rig, 60 - limit).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn parallel_readers_reach_a_limit_on_a_queue_that_serves_one_at_a_time() {
    let rig = Rig::bare(Broker::builder());
    rig.declare(Queue::new(JOBS).single_active_consumer(true)).await;
    rig.fill(JOBS, 0..20).await;
    assert_eq!(run(rig.source().parallelism(3).limit(10)).await, numbers(0..10));
    assert_untouched(&rig, 10).await;
}

#[tokio::test(start_paused = true)]
async fn a_limit_holds_no_ack_back_until_the_broker_takes_its_message_back() {
    let rig = Rig::with(Broker::builder().consumer_timeout(seconds(30))).await;
    let trickle = async {
        rig.fill(JOBS, 0..3).await;
        sleep(seconds(100)).await;
        rig.fill(JOBS, 3..8).await;
    };
    assert_eq!(
        tokio::join!(run(rig.source().assumed_consumer_timeout(seconds(30)).limit(5)), trickle).0,
        numbers(0..5)
    );
    assert_untouched(&rig, 3).await;
}

#[tokio::test(start_paused = true)]
async fn a_limit_is_refused_for_several_queues() {
    let source = Rig::new().await.source().and_queue(OUT).limit(1);
    assert_fails(source.open(Context::default()).await, "option limit");
}

#[tokio::test(start_paused = true)]
async fn until_empty_takes_everything_or_stops_at_its_limit() {
    for (held, parallelism, limit) in
        [(0, 1, u64::MAX), (1000, 1, 2000), (1000, 4, u64::MAX), (30, 2, 20)]
    {
        let rig = Rig::holding(held).await;
        let source = rig.source().prefetch(16).parallelism(parallelism).until_empty(true);
        let (moved, expected) = (run(source.limit(limit)).await, held.min(limit as usize));
        assert_eq!((moved.len(), distinct(moved)), (expected, numbers(0..expected)));
        assert_untouched(&rig, held - expected).await;
    }
}

#[tokio::test(start_paused = true)]
async fn until_empty_is_not_fooled_by_a_message_or_a_loss_while_it_winds_down() {
    // It counts after 100 ms of quiet, and cancels after 100 more.
    for moment in [50, 100, 150, 199] {
        let (rig, shelf) = (Rig::holding(3).await, Shelf::default());
        let job = Pipeline::new(rig.source().until_empty(true), shelf.clone());
        let disturb = async {
            sleep(millis(moment)).await;
            rig.drop_connections();
            rig.fill(JOBS, 3..6).await;
        };
        tokio::join!(soon(job.run()), disturb).0.unwrap();
        assert_eq!((distinct(shelf.bodies()), rig.counts().await), (numbers(0..6), (0, 0)));
    }
}

#[tokio::test(start_paused = true)]
async fn until_empty_ends_in_order_on_a_queue_that_goes_with_its_consumer() {
    let rig = Rig::bare(Broker::builder());
    rig.declare(Queue::new(JOBS).auto_delete(true)).await;
    rig.fill(JOBS, 0..3).await;
    assert_eq!(run(rig.source().until_empty(true)).await, numbers(0..3));
}

#[tokio::test(start_paused = true)]
async fn a_stop_in_mid_flow_redelivers_nothing_and_acks_once_after_the_cancel() {
    let (rig, shelf) = (Rig::holding(1000).await, Shelf::default());
    let source = rig.source().prefetch(20).batch_size(5).ack_mode(AckMode::Individual);
    let job = Pipeline::new(source, shelf.clone()).max_rate(100.0);
    assert_eq!(job.run_until(sleep(seconds(2))).await.unwrap(), Ending::Stopped);

    let sent = rig.sent().await;
    let cancel = sent.iter().position(|method| matches!(method, Method::BasicCancel(_))).unwrap();
    assert!(matches!(&sent[cancel + 1], Method::BasicAck(ack) if ack.multiple), "{sent:?}");
    assert!(!sent[cancel + 2..].iter().any(|method| matches!(method, Method::BasicAck(_))));
    let moved = shelf.bodies();
    assert_eq!(moved, numbers(0..moved.len()));
    assert_untouched(&rig, 1000 - moved.len()).await;
}

#[tokio::test(start_paused = true)]
async fn an_idle_source_checkpoints_and_stops_promptly_however_long_its_poll() {
    for poll_timeout in [millis(100), seconds(3600)] {
        let rig = Rig::holding(1).await;
        let job = Pipeline::new(rig.source().poll_timeout(poll_timeout), Shelf::default());
        let began = Instant::now();
        let stop = async {
            sleep(millis(1100)).await;
            assert_eq!(rig.counts().await, (0, 0));
        };
        assert_eq!(job.run_until(stop).await.unwrap(), Ending::Stopped);
        assert!(began.elapsed() < millis(1400));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_is_prompt_while_the_broker_is_away() {
    let rig = Rig::holding(1).await;
    let (job, began) = (Pipeline::new(rig.source(), Shelf::default()), Instant::now());
    let stop = async {
        sleep(seconds(1)).await;
        rig.go_down();
        sleep(seconds(1)).await;
    };
    assert_eq!(job.run_until(stop).await.unwrap(), Ending::Stopped);
    assert!(began.elapsed() < seconds(3));
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_the_wait_for_a_first_connection() {
    let rig = Rig::new().await;
    rig.go_down();
    let source = RabbitSource::new(rig.builder().wait_for_broker(seconds(600)), JOBS);
    let ending = Pipeline::new(source, Shelf::default()).run_until(sleep(seconds(1))).await;
    assert_eq!(ending.unwrap(), Ending::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_the_sink_outlasts_fails_and_acks_nothing() {
    let (rig, shelf) = (Rig::holding(5).await, Shelf::default());
    shelf.hold_flushes_from(1);
    let job = Pipeline::new(rig.source(), shelf.clone());
    assert_fails(job.run_until(sleep(seconds(1))).await, "30s after the request to stop");
    assert_eq!(rig.counts().await, (5, 0));
}
