//! lapin, and for decoding its codec, the amq-protocol crate. It sets `TCP_NODELAY` by itself.

mod service;

use std::hint::black_box;
use std::time::Instant;
use std::{fs, mem};

use amq_protocol::frame::{AMQPFrame, parse_frame};
use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use lapin::options::{BasicAckOptions, BasicPublishOptions};
use lapin::tcp::OwnedTLSConfig;
use lapin::{BasicProperties, Channel, Confirmation, Connection, Consumer, PublisherConfirm};
use leveret_benches::driver::{
    self, Deliveries, Handlers, Job, Measurement, Scenario, Stopwatch, check_body,
};

const MANDATORY: BasicPublishOptions = BasicPublishOptions { mandatory: true, immediate: false };
const ENDED: &str = "the consumer has ended early";

fn main() -> Result<()> {
    // The same ciphers as Leveret's.
    _ = rustls_graviola::default_provider().install_default();
    driver::main(run)
}

async fn run(job: Job) -> Result<Measurement> {
    if job.scenario == Scenario::Decode {
        return decode(&job);
    }
    let cert_chain = job.ca_file().map(fs::read_to_string).transpose()?;
    let (tls, runtime) =
        (OwnedTLSConfig { identity: None, cert_chain }, lapin::runtime::default_runtime()?);
    let connection =
        Connection::connect_with_config(&job.url, Default::default(), tls, runtime).await?;
    if job.scenario.awaits_confirms_in_tasks() {
        return service::publish(&job, connection).await;
    }
    let channel = connection.create_channel().await?;
    let mut waits = Vec::new();
    let stopwatch = Stopwatch::start();
    match job.scenario {
        Scenario::Publish => publish(&job, &channel).await?,
        Scenario::Latency => waits = publish_one_at_a_time(&job, &channel).await?,
        Scenario::Consume => consume(&job, &channel).await?,
        Scenario::ConsumeTasks => consume_in_tasks(&job, &channel).await?,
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
    channel.basic_publish("".into(), job.queue.as_str().into(), MANDATORY, body, persistent()).await
}

fn persistent() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(2)
}

async fn confirm(sent: impl IntoIterator<Item = PublisherConfirm>) -> Result<()> {
    for confirm in sent {
        ensure!(matches!(confirm.await?, Confirmation::Ack(None)), "a message was refused");
    }
    Ok(())
}

async fn consume(job: &Job, channel: &Channel) -> Result<()> {
    let mut consumer = subscribe(job, channel).await?;
    for batch in job.batches() {
        let mut last = 0;
        for _ in 0..batch {
            let delivery = consumer.try_next().await?.context(ENDED)?;
            job.check(&delivery.data)?;
            last = delivery.delivery_tag;
        }
        channel.basic_ack(last, BasicAckOptions { multiple: true }).await?;
    }
    Ok(channel.basic_cancel(consumer.tag(), Default::default()).await?)
}

async fn consume_in_tasks(job: &Job, channel: &Channel) -> Result<()> {
    let mut consumer = subscribe(job, channel).await?;
    let (mut handlers, size) = (Handlers::default(), job.size);
    for _ in 0..job.count {
        let delivery = consumer.try_next().await?.context(ENDED)?;
        handlers.spawn(async move {
            check_body(&delivery.data, size)?;
            delivery.ack(BasicAckOptions::default()).await?;
            Ok(())
        });
    }
    handlers.finish().await?;
    Ok(channel.basic_cancel(consumer.tag(), Default::default()).await?)
}

async fn subscribe(job: &Job, channel: &Channel) -> lapin::Result<Consumer> {
    channel.basic_qos(job.window, Default::default()).await?;
    let queue = job.queue.as_str().into();
    channel.basic_consume(queue, "".into(), Default::default(), Default::default()).await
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
