//! A stream engine in miniature, which drives the source without a `Pipeline`.
//!
//! Its workers add up the numbers in a queue. A coordinator sends them barriers, stores what they
//! answer, and has another thread commit it. The job crashes with three workers and is restored
//! with two, and the sum comes out right.

use std::collections::BTreeSet;
use std::sync::mpsc as std_mpsc;
use std::thread;
use std::time::Duration;

use leveret_broker::Broker;
use leveret_connector::conn::{Connection, ConnectionBuilder, Message, Queue};
use leveret_connector::{
    Batch, Committer, Context, Enumerator, RabbitReader, RabbitSink, RabbitSource, Reader, Record,
    Sink, Split, State, Writer,
};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const NUMBERS: u64 = 10_000;
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(10);

/// What the engine would keep on disk.
struct Checkpoint {
    id: u64,
    enumerator: State,
    readers: Vec<State>,
    /// A set, since the source is at-least-once and a number may come again.
    numbers: BTreeSet<u64>,
}

/// A checkpoint's id, and where a worker sends its reader's state and the numbers that are new.
type Barrier = (u64, oneshot::Sender<(State, Vec<u64>)>);

#[tokio::main]
async fn main() -> Result {
    let (url, _embedded) = match std::env::var_os("AMQP_URL") {
        Some(url) => (url.into_string().map_err(|_| "AMQP_URL is not UTF-8")?, None),
        None => Broker::start().await.map(|broker| (broker.url(), Some(broker)))?,
    };
    let (broker, queue) =
        (Connection::builder(url), format!("host-engine.{:x}", fastrand::u64(..)));
    fill(broker.clone(), &queue).await?;

    let source = RabbitSource::new(broker.clone(), &queue);
    let enumerator = source.enumerator().state();
    let mut stored =
        Checkpoint { id: 0, enumerator, readers: Vec::new(), numbers: BTreeSet::new() };

    let job = Job::restore(&source, &stored, 3).await?;
    job.run_to(NUMBERS / 2, &mut stored).await?;
    job.crash().await?;
    println!("3 workers crashed after checkpoint {}, with {}", stored.id, stored.numbers.len());

    let job = Job::restore(&source, &stored, 2).await?;
    job.run_to(NUMBERS, &mut stored).await?;
    job.finish().await?;
    let sum: u64 = stored.numbers.iter().sum();
    println!("2 workers finished at checkpoint {}: the sum is {sum}", stored.id);

    let left = broker.connect().await?.delete_queue(&queue).await?;
    assert_eq!((sum, left), (NUMBERS * (NUMBERS + 1) / 2, 0));
    Ok(())
}

async fn fill(broker: ConnectionBuilder, queue: &str) -> Result {
    let sink = RabbitSink::new(broker).queue(queue).declare(Queue::new(queue));
    let mut writer = sink.open(Context::default()).await?;
    let records = (1..=NUMBERS).map(|number| Record::new(Message::new(number.to_string())));
    writer.write(records.collect()).await?;
    // The flush ends when the broker has confirmed every record before the barrier.
    writer.barrier(1).await?.await?;
    Ok(writer.close().await.map(drop)?)
}

struct Job {
    barriers: Vec<mpsc::Sender<Barrier>>,
    workers: JoinSet<Result<RabbitReader>>,
    commits: std_mpsc::Sender<u64>,
    notifier: thread::JoinHandle<()>,
}

impl Job {
    /// Starts any number of workers from a checkpoint.
    async fn restore(source: &RabbitSource, stored: &Checkpoint, workers: usize) -> Result<Self> {
        let mut enumerator = Enumerator::restore(&stored.enumerator)?;
        for state in &stored.readers {
            enumerator.take_back(Split::held_in(state)?);
        }
        let (mut barriers, mut committers, mut tasks) = (Vec::new(), Vec::new(), JoinSet::new());
        for _ in 0..workers {
            let source = source.clone();
            let reader = source.open_splits(enumerator.assign(), Context::default()).await?;
            let (sender, receiver) = mpsc::channel(1);
            barriers.push(sender);
            committers.push(reader.committer());
            tasks.spawn(work(reader, receiver));
        }
        let (commits, committed) = std_mpsc::channel();
        let notifier = thread::spawn(move || notify(committed, &committers));
        Ok(Self { barriers, workers: tasks, commits, notifier })
    }

    /// Takes checkpoints until one holds this many numbers.
    async fn run_to(&self, count: u64, stored: &mut Checkpoint) -> Result {
        while (stored.numbers.len() as u64) < count {
            tokio::time::sleep(CHECKPOINT_INTERVAL).await;
            let (readers, numbers): (_, Vec<_>) =
                self.barrier(stored.id + 1).await?.into_iter().unzip();
            (stored.id, stored.readers) = (stored.id + 1, readers);
            stored.numbers.extend(numbers.into_iter().flatten());
            // Only what has been stored may be acked.
            self.commits.send(stored.id)?;
        }
        Ok(())
    }

    async fn barrier(&self, id: u64) -> Result<Vec<(State, Vec<u64>)>> {
        let mut answers = Vec::new();
        for worker in &self.barriers {
            let (reply, answer) = oneshot::channel();
            worker.send((id, reply)).await?;
            answers.push(answer.await?);
        }
        Ok(answers)
    }

    /// Drops the readers in the middle of a checkpoint. The broker will deliver its numbers again.
    async fn crash(mut self) -> Result {
        tokio::time::sleep(CHECKPOINT_INTERVAL).await;
        self.barrier(u64::MAX).await?;
        self.workers.shutdown().await;
        Ok(())
    }

    /// Lets the last commit through, and then closes the readers.
    async fn finish(mut self) -> Result {
        drop((self.barriers, self.commits));
        self.notifier.join().map_err(|_| "the notifier has panicked")?;
        while let Some(reader) = self.workers.join_next().await {
            reader??.close().await?;
        }
        Ok(())
    }
}

/// Reads, and answers barriers between batches.
async fn work(
    mut reader: RabbitReader,
    mut barriers: mpsc::Receiver<Barrier>,
) -> Result<RabbitReader> {
    let mut numbers = Vec::new();
    loop {
        let mut batch = Batch::default();
        tokio::select! {
            barrier = barriers.recv() => match barrier {
                Some((id, reply)) => _ = reply.send((reader.barrier(id), numbers.split_off(0))),
                None => return Ok(reader),
            },
            // A poll that is dropped loses nothing.
            polled = reader.poll(&mut batch) => if polled?.is_some() {
                return Ok(reader);
            },
        }
        for record in batch.records {
            numbers.push(str::from_utf8(record.body())?.parse()?);
        }
    }
}

fn notify(committed: std_mpsc::Receiver<u64>, committers: &[Committer]) {
    for id in committed {
        committers.iter().for_each(|committer| committer.commit(id));
    }
}
