//! Running the connector's ends, and seeing what they leave behind.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use leveret_conn::{Connection, ConnectionBuilder, Queue};
use leveret_connector::{
    Batch, DeleteAfter, FileSink, Pipeline, RabbitSource, Reader, Record, Shovel, Source,
};
use leveret_tests::{Fault, Proxy};
use tokio::time::sleep;

use crate::rig::{Outcome, Rig, next, soon};

pub(crate) const CLASSIC_AND_QUORUM: [fn(String) -> Queue; 2] = [Queue::classic, Queue::quorum];

/// The numbers that a job has read.
#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<Mutex<Vec<u32>>>);

impl Seen {
    /// A job that only notes here what it reads.
    pub(crate) fn job<S: Source>(&self, source: S) -> Pipeline<S, FileSink> {
        self.job_into(source, FileSink::stream("nowhere", io::sink()))
    }

    pub(crate) fn job_into<S: Source>(&self, source: S, sink: FileSink) -> Pipeline<S, FileSink> {
        let seen = self.clone();
        Pipeline::new(source, sink).transform(move |batch| {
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

    /// A proxy that brings `fault` on the first connection to have received `bytes`.
    pub(crate) fn failing_after(&self, bytes: u64, fault: Fault) -> Proxy {
        let proxy = Proxy::start(&self.url);
        proxy.once_after(bytes, fault);
        proxy
    }

    /// A shovel that moves what `from` holds at its start to the queue `to` on this broker.
    pub(crate) fn shovel_of_all(&self, src: ConnectionBuilder, from: &str, to: &str) -> Shovel {
        let shovel = Shovel::from_queue(src, from, self.broker()).dest_queue(to);
        shovel.delete_after(DeleteAfter::QueueLength)
    }

    /// Takes all that the queue holds.
    pub(crate) async fn take_all(&self, queue: &str) -> Outcome<Vec<u32>> {
        run(self.source(queue).until_empty(true)).await
    }

    /// Empties the queue, which must hold each number below `count` at least once.
    pub(crate) async fn assert_holds_each(&self, queue: &str, count: u32) -> Outcome {
        assert_each(self.take_all(queue).await?, count);
        Ok(())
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
    let number = |record: &Record| str::from_utf8(record.body().trim_ascii()).unwrap().parse();
    records.iter().map(|record| number(record).unwrap()).collect()
}

pub(crate) fn numbers_in(lines: &str) -> Vec<u32> {
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

/// A body of this size, which [`numbers`] reads as `number`.
pub(crate) fn padded(number: u32, bytes: usize) -> String {
    let digits = number.to_string();
    " ".repeat(bytes - digits.len()) + &digits
}

pub(crate) fn through(proxy: &Proxy) -> ConnectionBuilder {
    Connection::builder(proxy.url())
}

/// Checks for each number below `count`, and no other. Repeats are allowed.
#[track_caller]
pub(crate) fn assert_each(numbers: Vec<u32>, count: u32) {
    let distinct = BTreeSet::from_iter(numbers);
    assert!(distinct.iter().copied().eq(0..count), "{} of {count} have come", distinct.len());
}

pub(crate) fn all(numbers: Range<u32>) -> Vec<u32> {
    numbers.collect()
}

pub(crate) fn sorted(mut numbers: Vec<u32>) -> Vec<u32> {
    numbers.sort_unstable();
    numbers
}
