use std::time::Duration;

use leveret_codec::Escaped;
use leveret_conn::{Connection, ConnectionBuilder, Exchange, Reason};

use crate::rabbit::{check_exchange, persist};
use crate::{Error, QueueType, RabbitSource, Result};

/// On a topic, fanout or headers exchange, a binding with this key and no arguments takes all.
const MATCH_ALL: &str = "#";

/// The durable queue in which a job collects an exchange's messages. It is never deleted here.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Buffer {
    pub(super) queue_type: Option<QueueType>,
    pub(super) expires: Option<Duration>,
    pub(super) message_ttl: Option<Duration>,
}

impl Buffer {
    /// Checks, before a queue is made for it, that these keys will take something from `exchange`.
    pub(super) async fn check_exchange(
        connection: &Connection,
        exchange: &str,
        keys: &[String],
        option: &str,
    ) -> Result<()> {
        check_exchange(connection, exchange.as_bytes()).await?;
        if keys.is_empty() && is_direct(connection, exchange).await {
            return Err(Error::option(option, "a direct exchange cannot do without one"));
        }
        Ok(())
    }

    /// With no keys, it takes every message.
    pub(super) fn source(
        self,
        broker: ConnectionBuilder,
        name: &str,
        exchange: &str,
        keys: &[String],
    ) -> Result<RabbitSource> {
        if self.queue_type == Some(QueueType::Stream) {
            return Err(Error::option(
                "queue_type",
                "a stream would be read from its start at each run",
            ));
        }
        let keys = keys.iter().map(String::as_str).chain(keys.is_empty().then_some(MATCH_ALL));
        let mut source =
            keys.fold(RabbitSource::new(broker, name), |source, key| source.bind(exchange, key));
        if let Some(queue_type) = self.queue_type {
            source = source.queue_type(queue_type);
        }
        for (key, period) in [("x-expires", self.expires), ("x-message-ttl", self.message_ttl)] {
            if let Some(period) = period {
                source = source
                    .queue_argument(key, i64::try_from(period.as_millis()).unwrap_or(i64::MAX));
            }
        }
        Ok(source)
    }
}

/// AMQP cannot ask for an exchange's type, but declaring it as another is refused for that.
async fn is_direct(connection: &Connection, exchange: &str) -> bool {
    if exchange.starts_with("amq.") {
        return exchange == "amq.direct";
    }
    let declared =
        persist(connection, || connection.declare_exchange(Exchange::direct(exchange))).await;
    let Err(refusal) = declared else { return true };
    match refusal.reason() {
        Some(Reason::TypeDiffers) => false,
        Some(Reason::SettingDiffers) => true,
        _ => {
            let exchange = Escaped::new(exchange);
            tracing::warn!(
                "cannot tell the type of exchange \"{exchange}\"; if it is direct, it needs binding keys"
            );
            false
        }
    }
}
