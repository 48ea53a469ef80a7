//! A broker that serves HTTP, and clients of it.

use std::net::Ipv4Addr;

use leveret_broker::{Broker, BrokerBuilder};
use leveret_conn::{Connection, Error};
pub(crate) use leveret_tests::{Answer, Api};

/// Starts a broker that serves HTTP. The runtime needs a worker thread, since [`Api`] blocks.
pub(crate) async fn start(builder: BrokerBuilder) -> (Broker, Api) {
    let broker = builder.http((Ipv4Addr::LOCALHOST, 0).into()).start().await.unwrap();
    let api = Api::at(broker.http_url().unwrap().strip_prefix("http://").unwrap());
    (broker, api)
}

/// A connection that does not come back.
pub(crate) async fn connect(
    broker: &Broker,
    login: &str,
    vhost: &str,
) -> Result<Connection, Error> {
    let url = format!("amqp://{login}@{}/{vhost}", broker.address());
    Connection::builder(url).recovery(None).connect().await
}
