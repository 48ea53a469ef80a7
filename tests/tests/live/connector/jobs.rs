//! Running the connector's ends, and seeing what they leave behind.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leveret_conn::{Connection, ConnectionBuilder, Queue};
use leveret_connector::{Batch, FileSink, Pipeline, RabbitSource, Reader, Record, Source};
use tokio::time::sleep;

use crate::rig::{Outcome, Rig, next, soon};

pub(crate) const CLASSIC_AND_QUORUM: [fn(String) -> Queue; 2] = [Queue::classic, Queue::quorum];

/// The numbers that a job has read.
#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<Mutex<Vec<u32>>>);

impl Seen {
    /// A job that only notes here what it reads.
    pub(crate) fn job<S: Source>(&self, source: S) -> Pipeline<S, FileSink> {
        let seen = self.clone();
        Pipeline::new(source, FileSink::stream("nowhere", io::sink())).transform(move |batch| {
            seen.0.lock().unwrap().extend(numbers(&batch.records));
            Ok(())
        })
    }

    pub(crate) fn numbers(&self) -> Vec<u32> {
        self.0.lock().unwrap().clone()
    }
}

impl Rig {
    pub(crate) fn broker(&self) -> ConnectionBuilder {
        Connection::builder(self.url.as_str())
    }

    pub(crate) fn source(&self, queue: &str) -> RabbitSource {
        RabbitSource::new(self.broker(), queue)
    }

    /// A new queue with this many messages, whose bodies count from 0.
    pub(crate) async fn holding(&self, kind: fn(String) -> Queue, count: u32) -> Outcome<String> {
        let queue = self.queue(kind).await?;
        self.fill(&queue, 0..count).await?;
        Ok(queue)
    }

    /// Checks that the queue holds this many messages, of which none has been delivered before.
    pub(crate) async fn assert_untouched(&self, queue: &str, count: u32) -> Outcome {
        // What a closed channel held comes back a moment later.
        sleep(Duration::from_millis(200)).await;
        self.until_ready(queue, count).await?;
        let mut consumer = self.connection.consumer(queue).open().await?;
        for _ in 0..count {
            let delivery = next(&mut consumer).await?;
            assert!(!delivery.redelivered(), "{:?} had been delivered", delivery.body());
            delivery.ack();
        }
        Ok(consumer.close().await?)
    }
}

/// Runs a source to its end.
pub(crate) async fn run(source: impl Source) -> Outcome<Vec<u32>> {
    let seen = Seen::default();
    soon("the job to end", seen.job(source).run()).await?;
    Ok(seen.numbers())
}

/// Polls until at least this many records have come.
pub(crate) async fn take(reader: &mut impl Reader, count: usize) -> Outcome<Vec<Record>> {
    let mut batch = Batch::default();
    let enough = async {
        while batch.len() < count {
            assert_eq!(reader.poll(&mut batch).await?, None);
        }
        Ok(batch.records)
    };
    soon("records", enough).await
}

pub(crate) fn numbers(records: &[Record]) -> Vec<u32> {
    records.iter().map(|record| str::from_utf8(record.body()).unwrap().parse().unwrap()).collect()
}

pub(crate) fn all(numbers: Range<u32>) -> Vec<u32> {
    numbers.collect()
}

pub(crate) fn sorted(mut numbers: Vec<u32>) -> Vec<u32> {
    numbers.sort_unstable();
    numbers
}
