//! What a job reports to the `metrics` facade.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use leveret_connector::{Context, Count, Meter, Pipeline, Reader, Source};
use metrics::{
    Counter, CounterFn, Gauge, GaugeFn, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder,
    SharedString, Unit,
};
use tokio::time::sleep;

use crate::support::*;

/// Keeps one number for each metric. That of a histogram is its greatest sample.
#[derive(Default)]
struct Board(Mutex<BTreeMap<String, Arc<Dial>>>);

#[derive(Default)]
struct Dial(Mutex<f64>);

impl Board {
    fn with_meter() -> (Self, Meter) {
        let board = Self::default();
        let meter = metrics::with_local_recorder(&board, || Meter::new("orders"));
        (board, meter)
    }

    fn read<const N: usize>(&self, names: [&str; N]) -> [f64; N] {
        names.map(|name| *self.0.lock().unwrap()[&format!("leveret_{name}")].0.lock().unwrap())
    }

    fn dial(&self, key: &Key) -> Arc<Dial> {
        let labels: Vec<_> = key.labels().map(|label| (label.key(), label.value())).collect();
        assert_eq!(labels, [("pipeline", "orders")]);
        self.0.lock().unwrap().entry(key.name().to_owned()).or_default().clone()
    }
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_reports_its_traffic_and_its_troubles() {
    let (rig, (board, meter)) = (Rig::holding(20).await, Board::with_meter());
    rig.block("low on memory");
    let trouble = async {
        sleep(seconds(5)).await;
        assert_eq!(board.read(["in_flight", "blocked", "records_out_total"]), [20.0, 1.0, 0.0]);
        assert_eq!(board.read(["in_doubt", "refused"]), [20.0, 0.0]);
        rig.go_down();
        rig.unblock();
        sleep(seconds(1)).await;
        assert_eq!(board.read(["blocked", "retrying"]), [0.0, 1.0]);
        rig.come_back();
        sleep(seconds(10)).await;
    };
    Pipeline::new(rig.source(), rig.sink()).meter(meter.clone()).run_until(trouble).await.unwrap();

    let traffic = ["records_in_total", "records_out_total", "committed_total"];
    assert_eq!(board.read(traffic), [40.0; 3]);
    assert_eq!(board.read(["bytes_in_total", "bytes_out_total"]), [60.0; 2]);
    assert_eq!(board.read(["redelivered_total", "reconnects_total"]), [20.0, 2.0]);
    assert_eq!(board.read(["in_flight", "blocked", "retrying", "errors_total"]), [0.0; 4]);
    assert!(board.read(["commit_latency_seconds"]) > [5.0]);
    for &count in Count::ALL {
        let suffix = if matches!(count, Count::InDoubt | Count::Refused) { "" } else { "_total" };
        assert_eq!(board.read([&format!("{}{suffix}", count.name())]), [meter.get(count) as f64]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_of_a_host_engine_reports_its_own_commits() {
    let (rig, (board, meter)) = (Rig::holding(5).await, Board::with_meter());
    let context = Context::default().with_meter(meter);
    let mut reader = rig.source().batch_size(3).open(context).await.unwrap();
    poll(&mut reader).await;
    reader.barrier(1);
    poll(&mut reader).await;
    sleep(seconds(2)).await;
    reader.committer().commit(1);
    let names = ["committed_total", "in_flight", "commit_latency_seconds"];
    assert_eq!(board.read(names), [3.0, 2.0, 2.0]);
    reader.close().await.unwrap();
    assert_eq!(board.read(names), [3.0, 0.0, 2.0]);
}

impl Recorder for Board {
    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.dial(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.dial(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(self.dial(key))
    }

    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
}

impl CounterFn for Dial {
    fn increment(&self, amount: u64) {
        GaugeFn::increment(self, amount as f64);
    }

    fn absolute(&self, value: u64) {
        self.set(value as f64);
    }
}

impl GaugeFn for Dial {
    fn increment(&self, amount: f64) {
        *self.0.lock().unwrap() += amount;
    }

    fn decrement(&self, amount: f64) {
        GaugeFn::increment(self, -amount);
    }

    fn set(&self, value: f64) {
        *self.0.lock().unwrap() = value;
    }
}

impl HistogramFn for Dial {
    fn record(&self, sample: f64) {
        let mut greatest = self.0.lock().unwrap();
        *greatest = greatest.max(sample);
    }
}
