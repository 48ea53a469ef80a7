//! Lets the client suite drive Leveret's own client. The contract is in `docs/conformance.md`.
//!
//! ```text
//! cargo build -p leveret-conformance --example leveret-adapter
//! leveret conformance client -- target/debug/examples/leveret-adapter
//! ```

use std::env;
use std::process::ExitCode;

use futures_util::stream::{self, StreamExt};
use leveret_conn::{Connection, Error, Event, Events, Message, PublishError, Result, Route};

const QUEUE: &str = "conformance";

enum Task {
    Connect,
    Publish { count: usize, size: usize },
    Consume { count: usize, channels: usize },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let (Ok(url), Some(task)) = (env::var("AMQP_URL"), task()) else {
        eprintln!("This adapter is run by `leveret conformance client`, under contract 1.");
        return ExitCode::from(2);
    };
    match run(&url, task).await {
        Ok(()) => println!("closed"),
        Err(error) => {
            eprintln!("{error}");
            println!("error {}", error.code().map(|code| code.to_string()).unwrap_or_default());
        }
    }
    ExitCode::SUCCESS
}

fn task() -> Option<Task> {
    env::var("CONFORMANCE_CONTRACT").ok().filter(|version| version == "1")?;
    let task = env::var("CONFORMANCE_TASK").ok()?;
    Some(match task.split(' ').collect::<Vec<_>>()[..] {
        ["connect"] => Task::Connect,
        ["publish", count, size] => {
            Task::Publish { count: count.parse().ok()?, size: size.parse().ok()? }
        }
        ["consume", count, channels] => {
            Task::Consume { count: count.parse().ok()?, channels: channels.parse().ok()? }
        }
        _ => return None,
    })
}

async fn run(url: &str, task: Task) -> Result<()> {
    let connection = Connection::builder(url).recovery(None).connect().await?;
    tokio::spawn(report_blocking(connection.events()));
    let outcome = match task {
        Task::Connect => Ok(()),
        Task::Publish { count, size } => publish(&connection, count, size).await,
        Task::Consume { count, channels } => consume(&connection, count, channels).await,
    };
    outcome.and(connection.close().await)
}

async fn report_blocking(mut events: Events) {
    while let Some(event) = events.recv().await {
        match event {
            Event::Blocked { .. } => println!("blocked"),
            Event::Unblocked => println!("unblocked"),
            _ => {}
        }
    }
}

async fn publish(connection: &Connection, count: usize, size: usize) -> Result<()> {
    let (publisher, route) = (connection.publisher().open().await?, Route::queue(QUEUE)?);
    let mut confirms = Vec::new();
    for number in 1..=count {
        let body: Vec<_> = (number..number + size).map(|value| (value % 251) as u8).collect();
        confirms.push((number, publisher.publish(&route, Message::new(body)).await?));
    }
    for (number, confirm) in confirms {
        match confirm.await {
            Ok(()) => println!("confirmed {number}"),
            Err(PublishError::Nacked { .. }) => println!("nacked {number}"),
            Err(PublishError::Returned { .. }) => println!("returned {number}"),
            Err(PublishError::InDoubt(cause) | PublishError::NotSent(cause)) => return Err(cause),
            Err(other) => return Err(other.into()),
        }
    }
    publisher.close().await
}

async fn consume(connection: &Connection, count: usize, channels: usize) -> Result<()> {
    let mut consumers = Vec::new();
    for _ in 0..channels {
        consumers.push(connection.consumer(QUEUE).open().await?);
    }
    let mut deliveries = stream::select_all(&mut consumers).take(count);
    while let Some(delivery) = deliveries.next().await {
        if let Err(Error::Cancelled { .. }) = delivery {
            println!("cancelled");
            return Ok(());
        }
        let delivery = delivery?;
        let headers = delivery.properties().headers().ok().flatten().unwrap_or_default();
        if let Some(value) = headers.get("check").and_then(|value| value.as_i64()) {
            println!("check {value}");
        }
        println!("message {}", hex::encode(delivery.body()));
        delivery.ack();
    }
    drop(deliveries);
    for consumer in consumers {
        consumer.close().await?;
    }
    Ok(())
}
