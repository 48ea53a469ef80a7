//! lapin, and for decoding its codec, the amq-protocol crate. It sets `TCP_NODELAY` by itself.

use std::hint::black_box;
use std::mem;
use std::time::Instant;

use amq_protocol::frame::{AMQPFrame, parse_frame};
use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use lapin::options::{BasicAckOptions, BasicPublishOptions};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, PublisherConfirm,
};
use leveret_benches::driver::{self, Deliveries, Job, Measurement, Scenario, Stopwatch};

fn main() -> Result<()> {
    driver::main(run)
}

async fn run(job: Job) -> Result<Measurement> {
    if job.scenario == Scenario::Decode {
        return decode(&job);
    }
    let connection = Connection::connect(&job.url, ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    let mut waits = Vec::new();
    let stopwatch = Stopwatch::start();
    match job.scenario {
        Scenario::Publish => publish(&job, &channel).await?,
        Scenario::Latency => waits = publish_one_at_a_time(&job, &channel).await?,
        Scenario::Consume => consume(&job, &channel).await?,
        other => bail!("this driver has no scenario {other}"),
    }
    channel.close(200, "".into()).await?;
    connection.close(200, "".into()).await?;
    Ok(stopwatch.stop_with(waits))
}

/// `basic_publish` waits until lapin's I/O thread has written the message, so a plain loop pays
/// for two thread switches each time. Here a whole batch is under way at once.
async fn publish(job: &Job, channel: &Channel) -> Result<()> {
    channel.confirm_select(Default::default()).await?;
    let (body, mut unconfirmed) = (job.body(), Vec::new());
    for batch in job.batches() {
        let sent = try_join_all((0..batch).map(|_| send(job, channel, &body))).await?;
        confirm(mem::replace(&mut unconfirmed, sent)).await?;
    }
    confirm(unconfirmed).await
}

async fn publish_one_at_a_time(job: &Job, channel: &Channel) -> Result<Vec<f64>> {
    channel.confirm_select(Default::default()).await?;
    let (body, mut waits) = (job.body(), Vec::new());
    for _ in 0..job.count {
        let start = Instant::now();
        confirm([send(job, channel, &body).await?]).await?;
        waits.push(start.elapsed().as_secs_f64());
    }
    Ok(waits)
}

async fn send(job: &Job, channel: &Channel, body: &[u8]) -> lapin::Result<PublisherConfirm> {
    let options = BasicPublishOptions { mandatory: true, immediate: false };
    let properties = BasicProperties::default().with_delivery_mode(2);
    channel.basic_publish("".into(), job.queue.as_str().into(), options, body, properties).await
}

async fn confirm(sent: impl IntoIterator<Item = PublisherConfirm>) -> Result<()> {
    for confirm in sent {
        ensure!(matches!(confirm.await?, Confirmation::Ack(None)), "a message was refused");
    }
    Ok(())
}

async fn consume(job: &Job, channel: &Channel) -> Result<()> {
    channel.basic_qos(job.window, Default::default()).await?;
    let queue = job.queue.as_str().into();
    let mut consumer =
        channel.basic_consume(queue, "".into(), Default::default(), Default::default()).await?;
    for batch in job.batches() {
        let mut last = 0;
        for _ in 0..batch {
            let delivery = consumer.try_next().await?.context("the consumer has ended early")?;
            job.check(&delivery.data)?;
            last = delivery.delivery_tag;
        }
        channel.basic_ack(last, BasicAckOptions { multiple: true }).await?;
    }
    Ok(channel.basic_cancel(consumer.tag(), Default::default()).await?)
}

fn decode(job: &Job) -> Result<Measurement> {
    Deliveries::new(job.size)?.time(job, |input| {
        let (mut rest, mut bytes, mut deliveries) = (&input[..], 0, 0);
        while !rest.is_empty() {
            let (after, frame) = parse_frame(rest).map_err(|error| anyhow!("{error:?}"))?;
            rest = after;
            match black_box(&frame) {
                AMQPFrame::Header(..) => deliveries += 1,
                AMQPFrame::Body(_, chunk) => bytes += chunk.len(),
                _ => {}
            }
        }
        ensure!(bytes == deliveries * job.size, "a body is not whole");
        input.clear();
        Ok(deliveries)
    })
}
