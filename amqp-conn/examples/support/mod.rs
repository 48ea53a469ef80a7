//! What the examples share.

use leveret_broker::Broker;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The URL in `AMQP_URL`, or else that of an embedded broker, which runs until it is dropped.
pub(crate) async fn broker() -> Result<(String, Option<Broker>)> {
    if let Some(url) = std::env::var_os("AMQP_URL") {
        return Ok((url.into_string().map_err(|_| "AMQP_URL is not UTF-8")?, None));
    }
    let embedded = Broker::start().await?;
    Ok((embedded.url(), Some(embedded)))
}
