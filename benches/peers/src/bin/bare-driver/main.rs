//! The floor: a socket that writes frames encoded beforehand, and only skims what it reads. It
//! blocks, unless the scenario has tasks.

mod frames;
mod service;
mod shared;
mod wire;

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, bail};
use leveret_benches::driver::{self, Job, Measurement, Scenario, Stopwatch};
use leveret_codec::{basic, channel, confirm, connection};

use crate::frames::{BLOCK_BYTES, Received};
use crate::wire::{CHANNEL, Wire};

fn main() -> Result<()> {
    driver::main(run)
}

async fn run(job: Job) -> Result<Measurement> {
    let (mut wire, mut waits) = (Wire::open(&job)?, Vec::new());
    let stopwatch = Stopwatch::start();
    match job.scenario {
        Scenario::Publish => publish(&job, &mut wire)?,
        Scenario::Latency => waits = publish_one_at_a_time(&job, &mut wire)?,
        Scenario::Consume => consume(&job, &mut wire)?,
        Scenario::ConsumeTasks => return service::consume(&job, wire).await,
        other if other.awaits_confirms_in_tasks() => return service::publish(&job, wire).await,
        other => bail!("this driver has no scenario {other}"),
    }
    wire.call::<channel::CloseOk>(CHANNEL, channel::Close::default())?;
    wire.call::<connection::CloseOk>(0, connection::Close::default())?;
    Ok(stopwatch.stop_with(waits))
}

fn publish(job: &Job, wire: &mut Wire) -> Result<()> {
    wire.call::<confirm::SelectOk>(CHANNEL, confirm::Select::default())?;
    let message = frames::publish(job, CHANNEL, &job.message())?;
    let per_write = BLOCK_BYTES.div_ceil(message.len());
    let (block, mut sent) = (message.repeat(per_write), 0);
    for batch in job.batches() {
        for done in (0..batch).step_by(per_write) {
            wire.socket.write_all(&block[..per_write.min(batch - done) * message.len()])?;
        }
        wire.await_confirm(sent)?;
        sent += batch;
    }
    wire.await_confirm(sent)
}

fn publish_one_at_a_time(job: &Job, wire: &mut Wire) -> Result<Vec<f64>> {
    wire.call::<confirm::SelectOk>(CHANNEL, confirm::Select::default())?;
    let (message, mut waits) = (frames::publish(job, CHANNEL, &job.message())?, Vec::new());
    for sent in 1..=job.count {
        let start = Instant::now();
        wire.socket.write_all(&message)?;
        wire.await_confirm(sent)?;
        waits.push(start.elapsed().as_secs_f64());
    }
    Ok(waits)
}

fn consume(job: &Job, wire: &mut Wire) -> Result<()> {
    wire.subscribe(job)?;
    let (mut wanted, mut received) = (0, Received::default());
    for batch in job.batches() {
        wanted += batch;
        while !received.has(wanted, job.size) {
            received.add(wire.frame()?);
        }
        wire.send(CHANNEL, basic::Ack { delivery_tag: wanted as u64, multiple: true })?;
    }
    Ok(())
}
