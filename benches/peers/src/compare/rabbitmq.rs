//! The queues of the runs on RabbitMQ. lapin looks after them, so Leveret does not check itself.

use std::process;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, ConnectionProperties};
use tokio::time::sleep;

/// A queue that an interrupted comparison leaves behind goes away after this long.
const EXPIRY_MILLIS: i32 = 600_000;

pub(crate) struct RabbitMq {
    url: String,
    _connection: Connection,
    channel: Channel,
}

impl RabbitMq {
    pub(crate) async fn connect(url: &str) -> Result<Self> {
        let connection = Connection::connect(url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        Ok(Self { url: url.to_owned(), _connection: connection, channel })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Makes a new durable classic queue, and gives its name.
    pub(crate) async fn declare(&self) -> Result<String> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis();
        let queue = format!("peers-{}-{now}", process::id());
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("classic".into()));
        arguments.insert("x-expires".into(), EXPIRY_MILLIS.into());
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        self.channel.queue_declare(queue.as_str().into(), durable, arguments).await?;
        Ok(queue)
    }

    /// How many messages the queue holds, once its consumers have gone and given theirs back.
    pub(crate) async fn length(&self, queue: &str) -> Result<usize> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        for _ in 0..100 {
            let found =
                self.channel.queue_declare(queue.into(), passive, Default::default()).await?;
            if found.consumer_count() == 0 {
                return Ok(found.message_count() as usize);
            }
            sleep(Duration::from_millis(100)).await;
        }
        bail!("the queue still has a consumer")
    }

    pub(crate) async fn delete(&self, queue: &str) -> Result<()> {
        self.channel.queue_delete(queue.into(), Default::default()).await?;
        Ok(())
    }
}
