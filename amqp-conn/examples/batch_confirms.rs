//! One wait confirms a whole batch, and tells which of its messages to send again.

mod support;

use leveret_conn::{Connection, Message, Overflow, PublishError, Queue, Route};
use support::Result;

#[tokio::main]
async fn main() -> Result {
    let (url, _embedded) = support::broker().await?;
    run(&url).await
}

pub(crate) async fn run(url: &str) -> Result {
    let connection = Connection::connect(url).await?;
    let small = Queue::temporary().max_length(400).overflow(Overflow::RejectPublish);
    let queue = connection.declare_queue(small).await?;
    let publisher = connection.publisher().open().await?;
    let route = Route::queue(&queue)?;

    let mut orders: Vec<_> = (0..1000).map(|order| Message::new(order.to_string())).collect();
    let mut arrived = 0;
    while !orders.is_empty() {
        let outcome = publisher.publish_batch(&route, &orders).await?.await;
        println!("{} confirmed, {} refused", outcome.confirmed(), outcome.failures().len());

        let mut refused = Vec::new();
        for (index, failure) in outcome.failures() {
            match failure {
                PublishError::Nacked { .. } => refused.push(orders[index].clone()),
                other => return Err(other.clone().into()),
            }
        }
        orders = refused;

        // This stands in for a consumer that makes room.
        arrived += connection.purge_queue(&queue).await?;
    }

    assert_eq!(arrived, 1000);
    Ok(connection.close().await?)
}
