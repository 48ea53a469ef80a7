use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use leveret_conn::Connection;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::continuity::Continuity;
use super::feeder::{Chunk, Crew, Feeder};
use super::ledger::SharedLedger;
use super::split::Start;
use super::subscribe::prepare_queue;
use super::watchdog::{DeliveryLimit, integer_header, watch_consumer_timeout};
use super::{RabbitSource, Split};
use crate::rabbit::connect;
use crate::record::body_bytes;
use crate::{
    Batch, Committer, Context, Count, Ending, Meter, Origin, Reader, Record, Result, State,
};

/// An open [`RabbitSource`]. Dropping it is like a crash: all that is not acked is redelivered.
#[derive(Debug)]
pub struct RabbitReader {
    connection: Connection,
    ledger: SharedLedger,
    /// Each as of the latest barrier.
    splits: Vec<Split>,
    /// The number, split and offset of each record of a stream that no barrier covers yet.
    offsets: VecDeque<(u64, usize, u64)>,
    chunks: mpsc::Receiver<Result<Chunk, leveret_conn::Error>>,
    halt: watch::Sender<bool>,
    feeders: JoinSet<()>,
    _watchdog: JoinSet<()>,
    delivery_limit: DeliveryLimit,
    continuity: Continuity,
    poll_timeout: Duration,
    was_stopped: bool,
    meter: Meter,
}

impl RabbitReader {
    pub(super) async fn open(
        source: RabbitSource,
        splits: Vec<Split>,
        context: Context,
    ) -> Result<Self> {
        let meter = context.meter().clone();
        let connection = connect(source.broker.clone(), &meter).await?;
        let commits = if context.has_pipeline { Meter::default() } else { meter.clone() };
        let ledger = SharedLedger::new(source.ack_mode, source.limit, commits);
        let (sender, chunks) = mpsc::channel(1);
        let mut watchdog = JoinSet::new();
        watchdog.spawn(watch_consumer_timeout(ledger.clone(), source.consumer_timeout));
        let mut reader = Self {
            connection: connection.clone(),
            ledger: ledger.clone(),
            splits,
            offsets: VecDeque::new(),
            chunks,
            halt: watch::Sender::new(false),
            feeders: JoinSet::new(),
            _watchdog: watchdog,
            delivery_limit: DeliveryLimit::new(source.delivery_limit),
            continuity: Continuity::default(),
            poll_timeout: source.poll_timeout,
            was_stopped: false,
            meter,
        };
        let halt = reader.halt.clone();
        reader
            .start_feeders(Crew {
                source: Arc::new(source),
                connection,
                ledger,
                chunks: sender,
                halt,
            })
            .await?;
        Ok(reader)
    }

    /// A barrier that leaves out the records from `held` on, which the caller has not passed on.
    pub(crate) fn barrier_before(&mut self, id: u64, held: Option<Origin>) -> State {
        let last = held.map_or(u64::MAX, |held| held.position().saturating_sub(1));
        let covered = self.ledger.lock().barrier(id, last);
        while let Some((_, split, offset)) =
            self.offsets.pop_front_if(|(number, ..)| *number <= covered)
        {
            self.splits[split].start = Some(Start::At(offset + 1));
        }
        Split::to_state(&self.splits)
    }

    async fn start_feeders(&mut self, crew: Crew) -> Result<()> {
        // Every queue is checked before any message is delivered.
        let mut names = BTreeMap::new();
        for Split { queue, .. } in &self.splits {
            if !names.contains_key(queue) {
                names.insert(
                    queue.clone(),
                    prepare_queue(&crew.connection, &crew.source, queue).await?,
                );
            }
        }
        let share = crew
            .source
            .limit
            .map_or(u64::MAX, |limit| limit.div_ceil(self.splits.len().max(1) as u64));
        // They start together, so that one's acks cannot use up the credit for another's window.
        let mut subscribed = Vec::new();
        for (index, split) in self.splits.iter_mut().enumerate() {
            let window = share.min(split.prefetch.into()) as u16;
            let queue = names[&split.queue].clone();
            let mut feeder =
                Feeder { crew: crew.clone(), index, split: split.clone(), queue, window };
            if crew.source.gate.is_some() {
                self.feeders.spawn(feeder.run_behind_gate());
                continue;
            }
            let anchored = split.start.map(Start::anchored);
            let subscription = feeder.subscribe().await?;
            split.start = anchored.or(feeder.split.start);
            subscribed.extend(subscription.map(|subscription| feeder.run(Ok(Some(subscription)))));
        }
        self.feeders.extend(subscribed);
        Ok(())
    }

    fn hand_out(&mut self, Chunk { split, account, deliveries }: Chunk, records: &mut Vec<Record>) {
        let receipts = deliveries.iter().map(|(_, receipt)| *receipt);
        let first = self.ledger.lock().hand_out(account, receipts);
        let start = records.len();
        let numbered = deliveries.into_iter().zip(first..);
        records.extend(
            numbered.map(|((envelope, _), number)| Record::received(envelope, Origin::new(number))),
        );
        let added = &records[start..];

        self.meter.add(Count::RecordsIn, added.len() as u64);
        self.meter.add(Count::BytesIn, body_bytes(added));
        for record in added.iter().filter(|record| record.redelivered) {
            self.meter.add(Count::Redelivered, 1);
            self.delivery_limit.check(record.properties());
        }
        if let Split { queue, start: Some(start), .. } = &mut self.splits[split] {
            self.offsets.extend(added.iter().filter_map(|record| {
                let offset = integer_header(record.properties(), "x-stream-offset")?;
                let offset = offset.try_into().ok()?;
                self.continuity.check(queue, *start, offset);
                // From here on the start is known exactly, even if no record is ever committed.
                if !matches!(start, Start::At(_)) {
                    *start = Start::At(offset);
                }
                Some((record.origin.position(), split, offset))
            }));
        }
    }
}

impl Reader for RabbitReader {
    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Ending>> {
        match timeout(self.poll_timeout, self.chunks.recv()).await {
            Ok(Some(chunk)) => self.hand_out(chunk?, &mut batch.records),
            Ok(None) if self.was_stopped && !self.ledger.lock().has_reached_limit() => {
                return Ok(Some(Ending::Stopped));
            }
            Ok(None) => return Ok(Some(Ending::Finished)),
            Err(_) => {}
        }
        Ok(None)
    }

    fn barrier(&mut self, id: u64) -> State {
        self.barrier_before(id, None)
    }

    fn committer(&self) -> Committer {
        let (commits, aborts) = (self.ledger.clone(), self.ledger.clone());
        Committer::new(move |id| commits.lock().commit(id), move |id| aborts.lock().abort(id))
    }

    fn wants_checkpoint(&self) -> bool {
        self.ledger.lock().wants_checkpoint()
    }

    fn withhold(&mut self, from: Origin) {
        self.ledger.lock().withhold(from.position());
    }

    fn stop(&mut self) {
        self.was_stopped |= !self.chunks.is_closed();
        self.halt.send_replace(true);
    }

    async fn close(mut self) -> Result<()> {
        self.halt.send_replace(true);
        self.chunks.close();
        while self.feeders.join_next().await.is_some() {}
        self.ledger.lock().close();
        if let Err(error) = self.connection.close().await {
            tracing::warn!(
                "the last acks may be lost, and their messages then come again: {error}"
            );
        }
        Ok(())
    }
}

/// A committer may outlive the reader, and must not keep its channels open.
impl Drop for RabbitReader {
    fn drop(&mut self) {
        self.ledger.lock().close();
    }
}
