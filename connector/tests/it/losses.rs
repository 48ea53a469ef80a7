//! What the source acks and repeats when its link, its queue or its job is in trouble.

use leveret_broker::Broker;
use leveret_codec::{Method, ReplyCode};
use leveret_connector::conn::Queue;
use leveret_connector::{
    AckMode, Context, Count, Ending, Meter, Pipeline, QueueFederation, RabbitReader, RabbitSink,
    RabbitSource, Reader, Result, Source,
};
use tokio::time::{sleep, timeout};

use crate::support::*;

const NODE_IS_DOWN: &str =
    "NOT_FOUND - home node 'rabbit@a' of durable queue 'jobs' in vhost '/' is down or inaccessible";

/// Checks that each of the first `count` messages has been seen, or is still in the queue.
async fn assert_none_lost(rig: &Rig, seen: Vec<String>, count: usize) {
    assert_eq!(distinct([seen, rig.bodies(JOBS).await].concat()), numbers(0..count));
}

#[tokio::test(start_paused = true)]
async fn a_silent_broker_does_not_make_a_stalled_reader_ack_what_it_never_handed_out() {
    for ack_mode in [AckMode::Cumulative, AckMode::Individual] {
        let rig = Rig::holding(100).await;
        let source = rig.source().batch_size(10).assumed_consumer_timeout(seconds(5));
        let mut reader = reader(source.ack_mode(ack_mode)).await;
        sleep(seconds(5)).await;
        rig.go_silent(true);
        sleep(seconds(32)).await;
        rig.go_silent(false);
        let mut seen = Vec::new();
        for _ in 0..20 {
            let mut batch = Default::default();
            _ = reader.poll(&mut batch).await;
            seen.extend(bodies(&batch.records));
        }
        reader.barrier(1);
        reader.committer().commit(1);
        reader.close().await.unwrap();
        assert_none_lost(&rig, seen, 100).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_poll_that_holds_records_is_left_to_finish() {
    let (rig, shelf) = (Rig::holding(500).await, Shelf::default());
    let source = Slow(rig.source().batch_size(20).until_empty(true), millis(30));
    Pipeline::new(source, shelf.clone()).run().await.unwrap();
    assert_eq!((shelf.bodies(), rig.counts().await), (numbers(0..500), (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_stop_lets_a_long_poll_finish_that_is_known_to_hold_records() {
    let (rig, shelf) = (Rig::holding(30).await, Shelf::default());
    let source = Slow(rig.source().batch_size(10).prefetch(10), seconds(1));
    let job = Pipeline::new(source, shelf.clone());
    assert_eq!(job.run_until(sleep(seconds(5))).await.unwrap(), Ending::Stopped);
    assert_eq!(shelf.bodies()[..10], numbers(0..10));
    assert_eq!([shelf.bodies(), rig.bodies(JOBS).await].concat(), numbers(0..30));
}

/// A source that the pipeline knows nothing of, as one from another crate.
struct Foreign(RabbitSource);

impl Source for Foreign {
    type Reader = RabbitReader;

    async fn open(self, _: Context) -> Result<RabbitReader> {
        self.0.open(Context::default()).await
    }
}

#[tokio::test(start_paused = true)]
async fn another_poll_that_outlasts_a_stop_is_dropped_and_its_records_stay() {
    let (rig, shelf, meter) = (Rig::holding(30).await, Shelf::default(), Meter::default());
    let source = Slow(Foreign(rig.source().batch_size(10)), seconds(1));
    let job = Pipeline::new(source, shelf.clone()).meter(meter.clone());
    assert_eq!(job.run_until(sleep(seconds(12))).await.unwrap(), Ending::Stopped);
    assert_eq!((shelf.bodies(), rig.bodies(JOBS).await), (numbers(0..14), numbers(10..30)));
    assert_eq!(meter.get(Count::Committed), 10);
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_wraps_the_source_may_drop_its_last_records() {
    for is_limited in [false, true] {
        let (rig, shelf) = (Rig::holding(5).await, Shelf::default());
        rig.put(JOBS, vec![record(""); 15]).await;
        let source = rig.source().batch_size(5);
        let source = if is_limited { source.limit(20) } else { source.until_empty(true) };
        let job = Pipeline::new(Slow(source, millis(30)), shelf.clone());
        timeout(seconds(60), job.run()).await.unwrap().unwrap();
        assert_eq!((shelf.bodies(), rig.counts().await), (numbers(0..5), (0, 0)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_waits_for_as_long_as_records_move() {
    let (rig, meter) = (Rig::holding(100).await, Meter::default());
    let sink = Slow(rig.sink(), seconds(1));
    let job = Pipeline::new(rig.source(), sink).meter(meter.clone());
    assert_eq!(job.run_until(sleep(seconds(1))).await.unwrap(), Ending::Stopped);
    assert_eq!((meter.get(Count::Committed), rig.counts().await), (100, (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_stop_waits_for_a_batch_that_is_crossing_a_slow_link() {
    let rig = Rig::new().await;
    rig.put(JOBS, vec![record(vec![0; 9_000_000])]).await;
    let relay = Relay::to(&rig);
    relay.limit_rate(Direction::ToBroker, 125_000);
    let job = Pipeline::new(rig.source(), RabbitSink::new(relay.builder()).queue(OUT));
    assert_eq!(job.run_until(sleep(seconds(1))).await.unwrap(), Ending::Stopped);
    assert_eq!((rig.counts().await, rig.messages(OUT).len()), ((0, 0), 1));
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_is_slower_than_the_ack_timeout_gets_a_smaller_window_and_finishes() {
    for (messages, limit) in [(200, None), (1000, None), (200, Some(200)), (1000, Some(500))] {
        let rig = Rig::with(Broker::builder().consumer_timeout(seconds(3))).await;
        rig.fill(JOBS, 0..messages).await;
        let source = rig.source().until_empty(limit.is_none());
        let source = limit.into_iter().fold(source, |source, limit| source.limit(limit as u64));
        let shelf = Shelf::default();
        let job = Pipeline::new(source, Slow(shelf.clone(), millis(50)));
        timeout(seconds(300), job.run()).await.unwrap().unwrap();
        let taken = limit.unwrap_or(messages);
        assert_eq!(distinct(shelf.bodies()), numbers(0..taken));
        assert_eq!(rig.counts().await, (messages - taken, 0));
        assert!(shelf.bodies().len() <= taken + 256 + 64, "{}", shelf.bodies().len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_cannot_keep_up_with_single_messages_fails_the_job() {
    let rig = Rig::with(Broker::builder().consumer_timeout(seconds(3))).await;
    rig.fill(JOBS, 0..5).await;
    let job = Pipeline::new(rig.source().prefetch(4), Slow(Shelf::default(), seconds(5)));
    assert_fails(timeout(seconds(300), job.run()).await.unwrap(), "longer over one message");
    assert_eq!(rig.counts().await, (5, 0));
}

#[tokio::test(start_paused = true)]
async fn a_window_that_an_outage_of_the_sink_has_shrunk_grows_again() {
    let (rig, shelf) =
        (Rig::with(Broker::builder().consumer_timeout(seconds(3))).await, Shelf::default());
    rig.fill(JOBS, 0..5).await;
    shelf.hold_flushes_from(1);
    let outage = async {
        sleep(seconds(60)).await;
        assert_eq!(rig.queue(JOBS).unwrap().consumers(), 0, "it took messages while stalled");
        shelf.hold_flushes_from(u64::MAX);
        for number in 5..400 {
            rig.fill(JOBS, number..number + 1).await;
            sleep(millis(150)).await;
        }
    };
    Pipeline::new(rig.source().prefetch(16), shelf.clone()).run_until(outage).await.unwrap();
    let prefetches = rig.sent().await.into_iter().filter_map(|method| match method {
        Method::BasicQos(qos) => Some(qos.prefetch_count),
        _ => None,
    });
    // The first is that of the question for the queue's type.
    assert_eq!(prefetches.collect::<Vec<_>>(), [1, 16, 4, 8, 16]);
    assert_eq!(shelf.bodies(), [numbers(0..5), numbers(0..400)].concat());
}

#[tokio::test(start_paused = true)]
async fn a_queue_whose_node_is_down_is_waited_for_and_not_declared_again() {
    let (rig, shelf) = (Rig::holding(3).await, Shelf::default());
    let relay = Relay::to(&rig);
    let restart = async {
        sleep(seconds(1)).await;
        relay.refuse(ReplyCode::NOT_FOUND, NODE_IS_DOWN, |method| {
            matches!(method, Method::QueueDeclare(_) | Method::BasicConsume(_))
        });
        rig.cancel_consumers(JOBS);
        sleep(seconds(100)).await;
        relay.clear_filters();
        rig.fill(JOBS, 3..6).await;
        sleep(seconds(10)).await;
    };
    let source = RabbitSource::new(relay.builder(), JOBS).declare_queue(false);
    Pipeline::new(source, shelf.clone()).run_until(restart).await.unwrap();
    assert_eq!(shelf.bodies(), numbers(0..6));
}

#[tokio::test(start_paused = true)]
async fn a_permission_that_is_gone_after_a_reconnect_fails_the_job() {
    let relay = Relay::to(&Rig::holding(3).await);
    let revoke = async {
        sleep(seconds(1)).await;
        relay.refuse(ReplyCode::ACCESS_REFUSED, "ACCESS_REFUSED - read access", |method| {
            matches!(method, Method::BasicConsume(_))
        });
        relay.cut();
        sleep(seconds(600)).await;
    };
    let job = Pipeline::new(RabbitSource::new(relay.builder(), JOBS), Shelf::default());
    assert_fails(job.run_until(revoke).await, "403");
}

#[tokio::test(start_paused = true)]
async fn an_idle_queue_federation_without_recovery_ends_with_the_cause_of_a_cut() {
    for side in 0..2 {
        let rigs = [Rig::new().await, Rig::new().await];
        let [upstream, downstream] = rigs.each_ref().map(|rig| rig.builder().recovery(None));
        let link = QueueFederation::new(downstream, JOBS).upstream_queue(OUT).upstream(upstream);
        let cut = async {
            sleep(seconds(1)).await;
            rigs[side].drop_connections();
            sleep(seconds(600)).await;
        };
        assert_fails(link.run_until(cut).await, "the connection was lost");
    }
}

#[tokio::test(start_paused = true)]
async fn idle_readers_ask_the_broker_no_more_for_being_many() {
    let mut questions = Vec::new();
    for parallelism in [1, 64] {
        let rig = Rig::bare(Broker::builder());
        rig.declare(Queue::new(JOBS).single_active_consumer(true)).await;
        rig.fill(JOBS, 0..10).await;
        let _active = reader(rig.source().prefetch(1)).await;
        let source = rig.source().parallelism(parallelism).until_empty(true);
        let _standby = source.open(Context::default()).await.unwrap();
        rig.sent().await;
        sleep(seconds(10)).await;
        questions.push(rig.sent().await.len());
    }
    assert_eq!(questions[0], questions[1]);
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_gets_nothing_from_a_single_active_queue_says_why() {
    let (rig, logs) = (Rig::bare(Broker::builder()), Logs::capture());
    rig.declare(Queue::new(JOBS).single_active_consumer(true)).await;
    rig.fill(JOBS, 0..10).await;
    let _readers = (reader(rig.source().prefetch(1)).await, reader(rig.source()).await);
    sleep(seconds(100)).await;
    assert_eq!(logs.text().matches("another consumer is its single active one").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_binding_url_that_creates_its_exchange_says_so_and_can_be_kept_from_it() {
    let (rig, logs) = (Rig::new().await, Logs::capture());
    let source = RabbitSource::new(rig.builder(), "topic://waether/us?bindingkey='us.*'");
    let refused = source.clone().declare_exchange(false).open(Context::default()).await;
    assert_fails(refused, "no exchange 'waether'");
    assert!(rig.queue("us").is_none());
    let _readers = (reader(source.clone()).await, reader(source).await);
    assert_eq!(logs.text().matches("\"waether\" did not exist").count(), 1);
}
