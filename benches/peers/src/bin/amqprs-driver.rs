//! amqprs. It sets `TCP_NODELAY` by itself, and leaves the window of confirms to its caller.

use std::time::Instant;

use amq_protocol::uri::AMQPUri;
use amqprs::callbacks::ChannelCallback;
use amqprs::channel::{
    BasicAckArguments, BasicCancelArguments, BasicConsumeArguments, BasicPublishArguments,
    BasicQosArguments, Channel, ConfirmSelectArguments,
};
use amqprs::connection::{Connection, OpenConnectionArguments};
use amqprs::error::Error;
use amqprs::{Ack, BasicProperties, Cancel, CloseChannel, Nack, Return};
use anyhow::{Context, Result, bail};
use leveret_benches::driver::{self, Job, Measurement, Scenario, Stopwatch};
use tokio::sync::watch;

fn main() -> Result<()> {
    driver::main(run)
}

async fn run(job: Job) -> Result<Measurement> {
    let AMQPUri { authority: at, vhost, .. } = job.url.parse().map_err(anyhow::Error::msg)?;
    let user = &at.userinfo;
    let mut arguments =
        OpenConnectionArguments::new(&at.host, at.port, &user.username, &user.password);
    let connection = Connection::open(arguments.virtual_host(&vhost)).await?;
    let channel = connection.open_channel(None).await?;
    let mut waits = Vec::new();
    let stopwatch = Stopwatch::start();
    match job.scenario {
        Scenario::Publish => publish(&job, &channel).await?,
        Scenario::Latency => waits = publish_one_at_a_time(&job, &channel).await?,
        Scenario::Consume => consume(&job, &channel).await?,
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
    let route =
        BasicPublishArguments { mandatory: true, ..BasicPublishArguments::new("", &job.queue) };
    channel.basic_publish(properties, job.body(), route).await
}

async fn consume(job: &Job, channel: &Channel) -> Result<()> {
    channel.basic_qos(BasicQosArguments::new(0, job.window, false)).await?;
    let (tag, mut consumer) =
        channel.basic_consume_rx(BasicConsumeArguments::new(&job.queue, "")).await?;
    for batch in job.batches() {
        let mut last = 0;
        for _ in 0..batch {
            let message = consumer.recv().await.context("the consumer has ended early")?;
            job.check(message.content.as_deref().unwrap_or_default())?;
            last = message.deliver.context("a delivery has no tag")?.delivery_tag();
        }
        channel.basic_ack(BasicAckArguments::new(last, true)).await?;
    }
    channel.basic_cancel(BasicCancelArguments::new(&tag)).await?;
    Ok(())
}

/// The highest number confirmed, or `None` after a failure. One queue confirms in order.
struct Confirms(watch::Receiver<Option<u64>>);

struct Listener(watch::Sender<Option<u64>>);

impl Confirms {
    async fn select(channel: &Channel) -> Result<Self> {
        let (sender, receiver) = watch::channel(Some(0));
        channel.register_callback(Listener(sender)).await?;
        channel.confirm_select(ConfirmSelectArguments::default()).await?;
        Ok(Self(receiver))
    }

    async fn reach(&mut self, count: usize) -> Result<()> {
        let reached = self.0.wait_for(|highest| highest.is_none_or(|it| it >= count as u64));
        reached.await?.map(drop).context("a message was refused")
    }
}

#[async_trait::async_trait]
impl ChannelCallback for Listener {
    async fn publish_ack(&mut self, _: &Channel, ack: Ack) {
        self.0.send_modify(|highest| *highest = highest.map(|it| it.max(ack.delivery_tag())));
    }

    async fn publish_nack(&mut self, _: &Channel, _: Nack) {
        self.0.send_replace(None);
    }

    async fn publish_return(&mut self, _: &Channel, _: Return, _: BasicProperties, _: Vec<u8>) {
        self.0.send_replace(None);
    }

    async fn close(&mut self, _: &Channel, _: CloseChannel) -> Result<(), Error> {
        self.0.send_replace(None);
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Result<(), Error> {
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> Result<bool, Error> {
        Ok(active)
    }
}
