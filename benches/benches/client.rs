//! What the client and the runner cost against the counting broker, in CPU time a message.

use std::process::Command;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use leveret_benches::driver::{Job, Scenario};
use leveret_benches::{BrokerProcess, Supply, leveret};

const BODY_SIZES: [usize; 3] = [100, 1 << 10, 64 << 10];
/// An iteration is a window of messages, so that even the shortest sample reaches a steady state.
const MESSAGES: usize = Job::WINDOW as usize;

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let broker = BrokerProcess::spawn(&mut Command::new(env!("CARGO_BIN_EXE_counting-broker")));
    let broker = broker.unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut samples = 0;

    for scenario in [Scenario::Publish, Scenario::Consume, Scenario::Pipeline] {
        let mut group = criterion.benchmark_group(scenario.to_string());
        group.throughput(Throughput::Elements(MESSAGES as u64)).sampling_mode(SamplingMode::Flat);
        for size in BODY_SIZES {
            let mut sample = |iterations| {
                samples += 1;
                let count = iterations as usize * MESSAGES;
                // The broker fills a queue once, so each sample has a new one.
                let queue = Supply::queue_name(&samples.to_string(), size, count);
                let job = Job { queue, ..Job::new(scenario, broker.url(), size, count) };
                Duration::from_secs_f64(runtime.block_on(leveret::run(job)).unwrap().cpu_seconds)
            };
            group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
                bencher.iter_custom(&mut sample);
            });
        }
        group.finish();
    }
    criterion.final_summary();
}
