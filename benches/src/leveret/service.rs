//! Tasks that each build a message, and await its confirm before the next.

use anyhow::Result;
use leveret_conn::Route;

use crate::driver::{Job, Measurement, Order, Scenario, Stopwatch, in_tasks};

pub(super) async fn publish(job: &Job) -> Result<Measurement> {
    let connection = super::broker(job).connect().await?;
    let mut publishers = Vec::new();
    for _ in 0..job.channels() {
        publishers.push(connection.publisher().max_unconfirmed(job.window.into()).open().await?);
    }
    let (route, &Job { scenario, size, .. }) = (Route::queue(&job.queue)?, job);
    let stopwatch = Stopwatch::start();
    in_tasks(job, &publishers, |publisher, numbers| {
        let route = route.clone();
        async move {
            if scenario == Scenario::ConfirmPrebuilt {
                let message = Order::new(numbers.start, size).into_message()?;
                for _ in numbers {
                    publisher.publish(&route, &message).await?.await?;
                }
            } else {
                for number in numbers {
                    let message = Order::new(number, size).into_message()?;
                    publisher.publish(&route, message).await?.await?;
                }
            }
            Ok(())
        }
    })
    .await?;
    let measurement = stopwatch.stop();
    connection.close().await?;
    Ok(measurement)
}
