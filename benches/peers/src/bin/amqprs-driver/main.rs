//! amqprs. It sets `TCP_NODELAY` by itself, and leaves the window of confirms to its caller.

mod confirms;
mod service;

use std::sync::Arc;
use std::time::Instant;

use amq_protocol::uri::AMQPUri;
use amqprs::BasicProperties;
use amqprs::channel::{
    BasicAckArguments, BasicCancelArguments, BasicConsumeArguments, BasicPublishArguments,
    BasicQosArguments, Channel, ConsumerMessage,
};
use amqprs::connection::{Connection, OpenConnectionArguments};
use amqprs::error::Error;
use amqprs::tls::TlsAdaptor;
use anyhow::{Context, Result, bail};
use leveret_benches::driver::{self, Handlers, Job, Measurement, Scenario, Stopwatch, check_body};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::confirms::Confirms;

const ENDED: &str = "the consumer has ended early";

fn main() -> Result<()> {
    // The same ciphers as Leveret's.
    _ = rustls_graviola::default_provider().install_default();
    driver::main(run)
}

async fn run(job: Job) -> Result<Measurement> {
    let AMQPUri { authority: at, vhost, .. } = job.url.parse().map_err(anyhow::Error::msg)?;
    let user = &at.userinfo;
    let mut arguments =
        OpenConnectionArguments::new(&at.host, at.port, &user.username, &user.password);
    if let Some(file) = job.ca_file() {
        arguments.tls_adaptor(TlsAdaptor::without_client_auth(Some(file), at.host)?);
    }
    let connection = Connection::open(arguments.virtual_host(&vhost)).await?;
    if job.scenario.awaits_confirms_in_tasks() {
        return service::publish(&job, connection).await;
    }
    let channel = connection.open_channel(None).await?;
    let mut waits = Vec::new();
    let stopwatch = Stopwatch::start();
    match job.scenario {
        Scenario::Publish => publish(&job, &channel).await?,
        Scenario::Latency => waits = publish_one_at_a_time(&job, &channel).await?,
        Scenario::Consume => consume(&job, &channel).await?,
        Scenario::ConsumeTasks => consume_in_tasks(&job, &channel).await?,
        other => bail!("this driver has no scenario {other}"),
    }
    channel.close().await?;
    connection.close().await?;
    Ok(stopwatch.stop_with(waits))
}

async fn publish(job: &Job, channel: &Channel) -> Result<()> {
    let (mut confirms, mut sent) = (Confirms::select(channel).await?, 0);
    for batch in job.batches() {
        for _ in 0..batch {
            send(job, channel).await?;
        }
        confirms.reach(sent).await?;
        sent += batch;
    }
    confirms.reach(sent).await
}

async fn publish_one_at_a_time(job: &Job, channel: &Channel) -> Result<Vec<f64>> {
    let (mut confirms, mut waits) = (Confirms::select(channel).await?, Vec::new());
    for sent in 1..=job.count {
        let start = Instant::now();
        send(job, channel).await?;
        confirms.reach(sent).await?;
        waits.push(start.elapsed().as_secs_f64());
    }
    Ok(waits)
}

/// amqprs takes each body by value.
async fn send(job: &Job, channel: &Channel) -> Result<(), Error> {
    let mut properties = BasicProperties::default();
    properties.with_persistence(true);
    channel.basic_publish(properties, job.body(), route(job)).await
}

fn route(job: &Job) -> BasicPublishArguments {
    BasicPublishArguments { mandatory: true, ..BasicPublishArguments::new("", &job.queue) }
}

async fn consume(job: &Job, channel: &Channel) -> Result<()> {
    let (tag, mut consumer) = subscribe(job, channel).await?;
    for batch in job.batches() {
        let mut last = 0;
        for _ in 0..batch {
            last = checked_tag(consumer.recv().await.context(ENDED)?, job.size)?;
        }
        channel.basic_ack(BasicAckArguments::new(last, true)).await?;
    }
    channel.basic_cancel(BasicCancelArguments::new(&tag)).await?;
    Ok(())
}

async fn consume_in_tasks(job: &Job, channel: &Channel) -> Result<()> {
    let (tag, mut consumer) = subscribe(job, channel).await?;
    let (mut handlers, shared, size) = (Handlers::default(), Arc::new(channel.clone()), job.size);
    for _ in 0..job.count {
        let (message, channel) = (consumer.recv().await.context(ENDED)?, Arc::clone(&shared));
        handlers.spawn(async move {
            Ok(channel
                .basic_ack(BasicAckArguments::new(checked_tag(message, size)?, false))
                .await?)
        });
    }
    handlers.finish().await?;
    channel.basic_cancel(BasicCancelArguments::new(&tag)).await?;
    Ok(())
}

async fn subscribe(
    job: &Job,
    channel: &Channel,
) -> Result<(String, UnboundedReceiver<ConsumerMessage>)> {
    channel.basic_qos(BasicQosArguments::new(0, job.window, false)).await?;
    Ok(channel.basic_consume_rx(BasicConsumeArguments::new(&job.queue, "")).await?)
}

/// The tag of a delivery whose body is whole.
fn checked_tag(message: ConsumerMessage, size: usize) -> Result<u64> {
    check_body(message.content.as_deref().unwrap_or_default(), size)?;
    Ok(message.deliver.context("a delivery has no tag")?.delivery_tag())
}
