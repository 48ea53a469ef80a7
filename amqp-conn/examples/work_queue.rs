//! Three workers share the tasks of one durable queue. A task that a worker drops is not lost.

mod support;

use leveret_conn::{Connection, Consumer, Message, Properties, Queue, Route};
use support::Result;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

const TASKS: u32 = 12;

#[tokio::main]
async fn main() -> Result {
    let (url, _embedded) = support::broker().await?;
    run(&url).await
}

pub(crate) async fn run(url: &str) -> Result {
    let connection = Connection::connect(url).await?;
    let name = format!("example.tasks.{}", std::process::id());
    let queue = connection.declare_queue(Queue::new(name)).await?;

    let (done, mut results) = mpsc::channel(1);
    let mut workers = JoinSet::new();
    for worker in ["Ada", "Ben", "Cyd"] {
        // With a prefetch of 1, each task goes to a worker who is free.
        let tasks = connection.consumer(&queue).prefetch(1).open().await?;
        workers.spawn(work(worker, tasks, done.clone()));
    }
    drop(done);

    let publisher = connection.publisher().open().await?;
    let route = Route::queue(&queue)?;
    let persistent = Properties::builder().persistent(true).build()?;
    for task in 1..=TASKS {
        let message = Message::new(task.to_string()).with_properties(persistent.clone());
        publisher.publish(&route, message).await?;
    }
    publisher.flush().await?;

    let mut finished = Vec::new();
    for _ in 1..=TASKS {
        finished.push(results.recv().await.ok_or("every worker has stopped")?);
    }
    finished.sort();
    assert_eq!(finished, Vec::from_iter(1..=TASKS));

    workers.shutdown().await;
    connection.delete_queue(&queue).await?;
    Ok(connection.close().await?)
}

async fn work(worker: &str, mut tasks: Consumer, done: mpsc::Sender<u32>) -> Result {
    while let Some(delivery) = tasks.recv().await? {
        let task = str::from_utf8(delivery.body())?.parse()?;
        if task == 7 && !delivery.redelivered() {
            println!("{worker} drops task {task}, so it goes back to the queue");
            continue;
        }
        println!("{worker} does task {task}");
        delivery.ack();
        done.send(task).await?;
    }
    Ok(())
}
