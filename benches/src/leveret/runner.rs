//! The scenarios that go through the runner. It connects by itself, so their times include that.

use std::fs;
use std::sync::Arc;

use anyhow::{Result, ensure};
use leveret_connector::{Count, FileSink, Meter, Pipeline, RabbitSink, RabbitSource, Sink};
use tokio::sync::Notify;

use super::broker;
use crate::driver::{Job, Measurement, Stopwatch};

pub(super) async fn forward(job: &Job) -> Result<Measurement> {
    let sink = RabbitSink::new(broker(job))
        .queue(format!("{}.out", job.queue))
        .keep_properties()
        .max_unconfirmed(job.window.into());
    run(job, source(job).prefetch(job.window), sink).await
}

pub(super) async fn drain_to_file(job: &Job) -> Result<Measurement> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("drained");
    let measurement = drain(job, FileSink::path(&path)).await?;
    let (written, lines) = (fs::metadata(path)?.len(), job.count as u64 * (job.size as u64 + 1));
    ensure!(written == lines, "the file has {written} bytes, not {lines}");
    Ok(measurement)
}

pub(super) async fn drain(job: &Job, sink: FileSink) -> Result<Measurement> {
    run(job, source(job), sink).await
}

fn source(job: &Job) -> RabbitSource {
    RabbitSource::new(broker(job), &job.queue)
}

/// Stops at the job's last message. A source's `limit` would change how it reads, and
/// `until_empty` would add a wait at the end.
async fn run(job: &Job, source: RabbitSource, sink: impl Sink) -> Result<Measurement> {
    let (meter, finished) = (Meter::default(), Arc::new(Notify::new()));
    let (mut left, finish) = (job.count, Arc::clone(&finished));
    let pipeline = Pipeline::new(source, sink).meter(meter.clone()).transform(move |batch| {
        left = left.saturating_sub(batch.len());
        if left == 0 {
            finish.notify_one();
        }
        Ok(())
    });
    let stopwatch = Stopwatch::start();
    pipeline.run_until(finished.notified()).await?;
    let measurement = stopwatch.stop();

    let moved = meter.get(Count::RecordsOut);
    ensure!(moved == job.count as u64, "moved {moved} messages, not {}", job.count);
    Ok(measurement)
}
