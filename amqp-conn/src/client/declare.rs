//! A channel's methods for queues, exchanges and bindings.

use leveret_codec::{Method, exchange, queue};
use leveret_proto::Answer;

use crate::topology::{exchange_name, queue_name};
use crate::{Binding, Channel, DeleteIf, Exchange, Queue, QueueInfo, Result, Violation};

impl Channel {
    /// Creates a queue, unless one exists with the same settings. If the settings differ, the
    /// broker refuses with 406.
    pub async fn declare_queue(&self, queue: Queue) -> Result<QueueInfo> {
        self.describe(queue.to_declare()?).await
    }

    /// Describes an existing queue, which needs no permission to configure it. If there is none,
    /// the broker refuses with 404.
    pub async fn inspect_queue(&self, queue: impl AsRef<[u8]>) -> Result<QueueInfo> {
        let queue = queue_name(queue)?;
        self.describe(queue::Declare { queue, passive: true, ..Default::default() }).await
    }

    /// Drops a queue's ready messages, and says how many.
    pub async fn purge_queue(&self, queue: impl AsRef<[u8]>) -> Result<u32> {
        self.drop_messages(queue::Purge { queue: queue_name(queue)?, ..Default::default() }).await
    }

    /// Deletes a queue, and says how many messages went with it. RabbitMQ does not mind if there is
    /// no such queue.
    pub async fn delete_queue(&self, queue: impl AsRef<[u8]>) -> Result<u32> {
        self.drop_messages(queue::Delete { queue: queue_name(queue)?, ..Default::default() }).await
    }

    /// Deletes a queue if the condition holds. For a quorum queue, RabbitMQ closes the connection.
    pub async fn delete_queue_if(&self, queue: impl AsRef<[u8]>, only: DeleteIf) -> Result<u32> {
        let delete = queue::Delete {
            queue: queue_name(queue)?,
            if_empty: matches!(only, DeleteIf::Empty | DeleteIf::EmptyAndUnused),
            if_unused: matches!(only, DeleteIf::Unused | DeleteIf::EmptyAndUnused),
            ..Default::default()
        };
        self.drop_messages(delete).await
    }

    /// Creates an exchange, unless one exists with the same settings. If the settings differ, the
    /// broker refuses with 406.
    pub async fn declare_exchange(&self, exchange: Exchange) -> Result<()> {
        self.call(exchange.to_declare()?).await.map(drop)
    }

    /// Checks that an exchange exists. If it does not, the broker refuses with 404.
    pub async fn inspect_exchange(&self, exchange: impl AsRef<[u8]>) -> Result<()> {
        let declare = Exchange::direct(exchange).to_declare()?;
        self.call(exchange::Declare { passive: true, ..declare }).await.map(drop)
    }

    /// Deletes an exchange with its bindings. RabbitMQ does not mind if there is no such exchange.
    pub async fn delete_exchange(&self, exchange: impl AsRef<[u8]>) -> Result<()> {
        let exchange = exchange_name(exchange)?;
        self.call(exchange::Delete { exchange, ..Default::default() }).await.map(drop)
    }

    /// Deletes an exchange if nothing is bound to it. Otherwise the broker refuses with 406.
    pub async fn delete_exchange_if_unused(&self, exchange: impl AsRef<[u8]>) -> Result<()> {
        let exchange = exchange_name(exchange)?;
        let delete = exchange::Delete { exchange, if_unused: true, ..Default::default() };
        self.call(delete).await.map(drop)
    }

    /// Adds a binding, unless it is there already.
    pub async fn bind(&self, binding: Binding) -> Result<()> {
        self.call(binding.to_bind()?).await.map(drop)
    }

    /// Removes the binding that has the same key and arguments, if there is one.
    pub async fn unbind(&self, binding: Binding) -> Result<()> {
        self.call(binding.to_unbind()?).await.map(drop)
    }

    async fn describe(&self, declare: queue::Declare) -> Result<QueueInfo> {
        match self.call(declare).await? {
            Answer::Method(Method::QueueDeclareOk(reply)) => Ok(QueueInfo::new(&reply)),
            _ => Err(Violation::Unexpected("the reply to queue.declare").into()),
        }
    }

    async fn drop_messages(&self, method: impl Into<Method>) -> Result<u32> {
        match self.call(method).await? {
            Answer::Method(Method::QueuePurgeOk(reply)) => Ok(reply.message_count),
            Answer::Method(Method::QueueDeleteOk(reply)) => Ok(reply.message_count),
            _ => Err(Violation::Unexpected("the reply to a purge or delete").into()),
        }
    }
}
