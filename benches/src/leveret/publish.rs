use std::time::Instant;

use anyhow::Result;
use leveret_conn::{Connection, Message, Publisher, Route};

use crate::driver::{Job, Measurement, Stopwatch, in_tasks};

pub(super) async fn in_batches(job: &Job) -> Result<Measurement> {
    let (connection, publisher, route) = open(job).await?;
    let messages = vec![job.message(); job.batch()];
    let stopwatch = Stopwatch::start();
    let mut unconfirmed = None;
    for batch in job.batches() {
        let sent = publisher.publish_batch(&route, &messages[..batch]).await?;
        if let Some(earlier) = unconfirmed.replace(sent) {
            earlier.await.into_result()?;
        }
    }
    if let Some(last) = unconfirmed {
        last.await.into_result()?;
    }
    connection.close().await?;
    Ok(stopwatch.stop())
}

pub(super) async fn from_tasks(job: &Job) -> Result<Measurement> {
    let (connection, publisher, route) = open(job).await?;
    let stopwatch = Stopwatch::start();
    in_tasks(job, &[publisher], |publisher, numbers| {
        plain_loop(publisher, route.clone(), job.message(), numbers.len())
    })
    .await?;
    connection.close().await?;
    Ok(stopwatch.stop())
}

async fn plain_loop(
    publisher: Publisher,
    route: Route,
    message: Message,
    count: usize,
) -> Result<()> {
    for _ in 0..count {
        publisher.publish(&route, &message).await?;
    }
    Ok(publisher.flush().await?)
}

pub(super) async fn one_at_a_time(job: &Job) -> Result<Measurement> {
    let (connection, publisher, route) = open(job).await?;
    let (message, mut waits) = (job.message(), Vec::new());
    let stopwatch = Stopwatch::start();
    for _ in 0..job.count {
        let start = Instant::now();
        publisher.publish(&route, &message).await?.await?;
        waits.push(start.elapsed().as_secs_f64());
    }
    connection.close().await?;
    Ok(stopwatch.stop_with(waits))
}

async fn open(job: &Job) -> Result<(Connection, Publisher, Route)> {
    let connection = super::broker(job).connect().await?;
    let publisher = connection.publisher().max_unconfirmed(job.window.into()).open().await?;
    Ok((connection, publisher, Route::queue(&job.queue)?))
}
