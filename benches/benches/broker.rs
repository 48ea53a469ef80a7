//! How the embedded broker's cost grows with its queues, bindings and messages. Each job runs at
//! two sizes, through a client in the same process.

use std::time::Duration;

use anyhow::{Context, Result};
use cpu_time::ProcessTime;
use leveret_broker::Broker;
use leveret_conn::{Binding, Connection, Exchange, Message, Queue, QueueType, Route, StreamOffset};

const SIZES: [usize; 2] = [5_000, 50_000];
const TYPES: [QueueType; 3] = [QueueType::Classic, QueueType::Quorum, QueueType::Stream];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    println!("{:<32}{:>10}{:>10}{:>8}", "CPU in ms", SIZES[0], SIZES[1], "ratio");
    for kind in TYPES {
        let name = kind.name();
        compare(&format!("queues, {name}"), async |it, count| queues(it, kind, count).await)
            .await?;
        compare(&format!("messages, {name}"), async |it, count| messages(it, kind, count).await)
            .await?;
    }
    for kind in ["direct", "topic", "x-consistent-hash"] {
        compare(&format!("bindings, {kind}"), async |it, count| bindings(it, kind, count).await)
            .await?;
    }
    compare("messages, delayed", delayed).await
}

async fn compare(name: &str, job: impl AsyncFn(&Connection, usize) -> Result<()>) -> Result<()> {
    let mut times = [Duration::ZERO; 2];
    for (time, count) in times.iter_mut().zip(SIZES) {
        let broker = Broker::builder().start_in_memory();
        let client = Connection::builder("amqp://broker").recovery(None);
        let connection = client.connect_over(broker.connect_in_memory()).await?;
        let start = ProcessTime::now();
        job(&connection, count).await?;
        *time = start.elapsed();
    }
    let [small, large] = times.map(|time| time.as_secs_f64() * 1000.0);
    println!("{name:<32}{small:>10.0}{large:>10.0}{:>8.1}", large / small);
    Ok(())
}

async fn queues(connection: &Connection, kind: QueueType, count: usize) -> Result<()> {
    let names = || (0..count).map(|number| number.to_string());
    for name in names() {
        connection.declare_queue(Queue::new(name).of_type(kind)).await?;
    }
    for name in names() {
        connection.delete_queue(name).await?;
    }
    Ok(())
}

/// Binds a queue by each key, publishes by each, and deletes the queues.
async fn bindings(connection: &Connection, kind: &str, count: usize) -> Result<()> {
    let keys = || (1..=count).map(|number| number.to_string());
    connection.declare_exchange(Exchange::new("x", kind)).await?;
    for key in keys() {
        connection.declare_queue(Queue::new(&key)).await?;
        connection.bind(Binding::new("x", &key).routing_key(&key)).await?;
    }
    let publisher = connection.publisher().open().await?;
    for key in keys() {
        publisher.publish(&Route::new("x", &key)?, Message::new("body")).await?;
    }
    publisher.close().await?;
    for key in keys() {
        connection.delete_queue(key).await?;
    }
    Ok(())
}

/// Fills a queue, and reads it twice: the first reader gives everything back.
async fn messages(connection: &Connection, kind: QueueType, count: usize) -> Result<()> {
    connection.declare_queue(Queue::new("q").of_type(kind)).await?;
    let publisher = connection.publisher().open().await?;
    publisher
        .publish_batch(&Route::queue("q")?, &vec![Message::new("body"); count])
        .await?
        .await
        .into_result()?;
    read(connection, kind, count).await?;
    read(connection, kind, count).await
}

async fn delayed(connection: &Connection, count: usize) -> Result<()> {
    let exchange = Exchange::new("x", "x-delayed-message").argument("x-delayed-type", "fanout");
    connection.declare_exchange(exchange).await?;
    connection.declare_queue(Queue::new("q")).await?;
    connection.bind(Binding::new("x", "q")).await?;
    let publisher = connection.publisher().mandatory(false).open().await?;
    let messages = vec![Message::new("body").with_header("x-delay", 500)?; count];
    publisher.publish_batch(&Route::new("x", "")?, &messages).await?.await.into_result()?;
    read(connection, QueueType::Classic, count).await
}

async fn read(connection: &Connection, kind: QueueType, count: usize) -> Result<()> {
    let mut consumer = connection.consumer("q").prefetch(u16::MAX);
    if kind == QueueType::Stream {
        consumer = consumer.stream_offset(StreamOffset::First);
    }
    let (mut consumer, mut held) = (consumer.open().await?, Vec::new());
    while held.len() < count {
        held.push(consumer.recv().await?.context("the consumer has ended")?.split());
    }
    Ok(consumer.close().await?)
}
