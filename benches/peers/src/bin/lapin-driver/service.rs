//! Tasks that each build a message, and await its confirm before the next.

use std::sync::Arc;

use anyhow::Result;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, Connection};
use leveret_benches::driver::{Job, Measurement, Order, Scenario, Stopwatch, in_tasks};

use crate::{MANDATORY, confirm, persistent};

pub(crate) async fn publish(job: &Job, connection: Connection) -> Result<Measurement> {
    let mut channels = Vec::new();
    for _ in 0..job.channels() {
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        channels.push(Arc::new(channel));
    }
    let &Job { scenario, size, .. } = job;
    let stopwatch = Stopwatch::start();
    in_tasks(job, &channels, |channel, numbers| {
        let queue = ShortString::from(job.queue.as_str());
        async move {
            let send = async |properties, body: &[u8]| {
                let sent =
                    channel.basic_publish("".into(), queue.clone(), MANDATORY, body, properties);
                confirm([sent.await?]).await
            };
            if scenario == Scenario::ConfirmPrebuilt {
                let (properties, body) = message(Order::new(numbers.start, size));
                for _ in numbers {
                    send(properties.clone(), &body).await?;
                }
            } else {
                for number in numbers {
                    let (properties, body) = message(Order::new(number, size));
                    send(properties, &body).await?;
                }
            }
            Ok(())
        }
    })
    .await?;
    let measurement = stopwatch.stop();
    connection.close(200, "".into()).await?;
    Ok(measurement)
}

fn message(order: Order) -> (BasicProperties, Vec<u8>) {
    let Order { body, id, number_header: (name, number) } = order;
    let mut headers = FieldTable::default();
    for (name, text) in Order::TEXT_HEADERS {
        headers.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    headers.insert(name.into(), AMQPValue::LongLongInt(number));
    (persistent().with_message_id(id.into()).with_headers(headers), body)
}
