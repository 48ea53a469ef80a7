//! Tasks that each build a message, and await its confirm before the next.

use std::sync::Arc;

use amqprs::connection::Connection;
use amqprs::{BasicProperties, FieldTable, FieldValue};
use anyhow::Result;
use leveret_benches::driver::{Job, Measurement, Order, Scenario, Stopwatch, in_tasks};

use crate::confirms::Publisher;

pub(crate) async fn publish(job: &Job, connection: Connection) -> Result<Measurement> {
    let mut publishers = Vec::new();
    for _ in 0..job.channels() {
        publishers.push(Arc::new(Publisher::new(connection.open_channel(None).await?).await?));
    }
    let &Job { scenario, size, .. } = job;
    let stopwatch = Stopwatch::start();
    in_tasks(job, &publishers, |publisher, numbers| {
        let route = crate::route(job);
        async move {
            let prebuilt = (scenario == Scenario::ConfirmPrebuilt)
                .then(|| message(Order::new(numbers.start, size)))
                .transpose()?;
            for number in numbers {
                let (properties, body) = match &prebuilt {
                    Some(message) => message.clone(),
                    None => message(Order::new(number, size))?,
                };
                let publish = publisher.channel.basic_publish(properties, body, route.clone());
                publisher.confirm(publish).await?;
            }
            Ok(())
        }
    })
    .await?;
    let measurement = stopwatch.stop();
    connection.close().await?;
    Ok(measurement)
}

fn message(order: Order) -> Result<(BasicProperties, Vec<u8>)> {
    let Order { body, id, number_header: (name, number) } = order;
    let (mut headers, mut properties) = (FieldTable::new(), BasicProperties::default());
    for (name, text) in Order::TEXT_HEADERS {
        headers.insert(name.try_into()?, text.into());
    }
    headers.insert(name.try_into()?, FieldValue::l(number));
    properties.with_persistence(true).with_message_id(&id).with_headers(headers);
    Ok((properties, body))
}
