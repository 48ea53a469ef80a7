//! `Connection::stats`, and the same counts through the `metrics` facade.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use leveret_conn::{Connection, Message, ReplyCode};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use tokio::time::sleep;

use crate::support::*;

/// Each counter by its name and its label.
#[derive(Default)]
struct Counters(Mutex<BTreeMap<(String, String), Arc<AtomicU64>>>);

impl Counters {
    fn of(&self, connection: &str) -> BTreeMap<String, u64> {
        let all = self.0.lock().unwrap();
        let own = all.iter().filter(|((_, label), _)| label == connection);
        own.map(|((name, _), count)| (name.clone(), count.load(Relaxed))).collect()
    }
}

fn stats_as_counters(connection: &Connection) -> BTreeMap<String, u64> {
    let stats = connection.stats();
    let counts = [
        ("published", stats.published),
        ("confirmed", stats.confirmed),
        ("failed", stats.failed),
        ("delivered", stats.delivered),
        ("acked", stats.acked),
        ("requeued", stats.requeued),
        ("rejected", stats.rejected),
        ("read_bytes", stats.bytes_read),
        ("written_bytes", stats.bytes_written),
        ("connections_lost", stats.connections_lost),
        ("channels_lost", stats.channels_lost),
    ];
    counts.map(|(name, count)| (format!("leveret_client_{name}_total"), count)).into()
}

#[tokio::test(start_paused = true)]
async fn stats_and_counters_say_what_happened_also_after_a_close() {
    let (rig, counters) = (Rig::new(), Counters::default());
    let _recording = metrics::set_default_local_recorder(&counters);
    let connection = connect(rig.builder().name("billing")).await;
    let publisher = publisher(&connection).await;

    for _ in 0..7 {
        publisher.publish(&jobs(), Message::new(vec![0; 10_000])).await.unwrap().await.unwrap();
    }
    publisher.publish(&nowhere(), message("returned")).await.unwrap().await.unwrap_err();
    rig.nack_publishes(true);
    send(&publisher, "nacked").await.unwrap_err();
    rig.nack_publishes(false);
    let in_doubt = publisher.publish(&jobs(), message("in doubt")).await.unwrap();
    rig.bounce(&connection).await;
    in_doubt.await.unwrap_err();
    connection.inspect_queue("missing").await.unwrap_err();
    let refused = leveret_conn::Route::new("missing", "").unwrap();
    publisher.publish(&refused, message("refused")).await.unwrap().await.unwrap_err();
    sleep(seconds(1)).await;
    assert_eq!(counters.of("billing"), stats_as_counters(&connection));

    let channel = connection.channel().await.unwrap();
    let get = async || channel.get(JOBS).await.unwrap().unwrap();
    get().await.requeue();
    drop(get().await);
    for _ in 0..3 {
        get().await.reject();
    }
    let mut consumer = consumer(&connection).await;
    for _ in 0..4 {
        receive(&mut consumer).await.ack();
    }
    connection.close().await.unwrap();

    let stats = connection.stats();
    assert_eq!((stats.published, stats.confirmed, stats.failed), (11, 7, 4));
    assert_eq!((stats.delivered, stats.acked, stats.requeued, stats.rejected), (9, 4, 2, 3));
    assert_eq!((stats.connections_lost, stats.channels_lost), (1, 1));
    assert!((70_000..75_000).contains(&stats.bytes_written), "{stats:?}");
    assert!((90_000..95_000).contains(&stats.bytes_read), "{stats:?}");
    assert_eq!(counters.of("billing"), stats_as_counters(&connection));
}

#[tokio::test(start_paused = true)]
async fn a_loss_that_is_final_is_counted() {
    let (rig, counters) = (Rig::new(), Counters::default());
    let _recording = metrics::set_default_local_recorder(&counters);
    let connection = connect(rig.builder().recovery(None)).await;
    let publisher = publisher(&connection).await;
    rig.close_channels(ReplyCode::PRECONDITION_FAILED, "for a test");
    send(&publisher, "in doubt").await.unwrap_err();
    rig.go_down().await;
    let stats = connection.stats();
    assert_eq!((stats.failed, stats.channels_lost, stats.connections_lost), (1, 1, 1));
    assert_eq!(counters.of(""), stats_as_counters(&connection));
}

#[tokio::test(start_paused = true)]
async fn connections_of_one_name_share_their_counters() {
    let (rig, counters) = (Rig::new(), Counters::default());
    let _recording = metrics::set_default_local_recorder(&counters);
    for (name, count) in [("one", 1), ("two", 2), ("one", 4)] {
        fill(&connect(rig.builder().name(name)).await, count).await;
    }
    quiesce().await;
    let confirmed = |name| counters.of(name)["leveret_client_confirmed_total"];
    assert_eq!(["one", "two"].map(confirmed), [5, 2]);
}

impl Recorder for Counters {
    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        let [label] = key.labels().collect::<Vec<_>>()[..] else { panic!("{key} has one label") };
        assert_eq!(label.key(), "connection");
        let key = (key.name().to_owned(), label.value().to_owned());
        Counter::from_arc(Arc::clone(self.0.lock().unwrap().entry(key).or_default()))
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }

    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
}
