//! The loop that moves records and starts checkpoints.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::Settings;
use super::commit::Barrier;
use crate::on_error::Diverter;
use crate::{Batch, Count, Ending, Error, Origin, Reader, Result, Writer};

/// The longest that a pause for the rate goes without looking up.
const PAUSE_STEP: Duration = Duration::from_millis(100);

pub(super) struct Pump<'a, R, W> {
    reader: &'a mut R,
    writer: &'a mut W,
    diverter: &'a mut Diverter,
    settings: Settings,
    barriers: mpsc::Sender<Barrier>,
    next_id: u64,
    /// How many records no barrier covers yet, and when the first of them was read.
    uncovered: Option<(u64, Instant)>,
    /// When the records moved so far stop counting against the rate.
    paid_until: Instant,
}

/// How the input ended. All before that point is written, and worth a last checkpoint.
type InputEnd = Result<Ending>;

impl<'a, R: Reader, W: Writer> Pump<'a, R, W> {
    pub(super) fn new(
        reader: &'a mut R,
        writer: &'a mut W,
        diverter: &'a mut Diverter,
        settings: Settings,
        barriers: mpsc::Sender<Barrier>,
    ) -> Self {
        let paid_until = Instant::now();
        Self {
            reader,
            writer,
            diverter,
            settings,
            barriers,
            next_id: 0,
            uncovered: None,
            paid_until,
        }
    }

    /// An outer error is the sink's.
    pub(super) async fn run(mut self, stopping: &AtomicBool) -> Result<InputEnd> {
        let end = loop {
            if stopping.load(Ordering::Relaxed) {
                self.reader.stop();
            }
            let mut batch = Batch::default();
            let polled = self.reader.poll(&mut batch).await;
            let count = batch.len();
            if let Some(refusal) = self.pass_on(batch).await? {
                break Err(refusal);
            }
            if let Some(end) = polled.transpose() {
                break end;
            }
            let is_due = |(_, since): (u64, Instant)| since.elapsed() >= self.settings.interval;
            if count == 0 || self.reader.wants_checkpoint() || self.uncovered.is_some_and(is_due) {
                self.checkpoint().await?;
            }
            self.keep_rate(count, stopping).await?;
        };
        self.checkpoint().await?;
        Ok(end)
    }

    pub(super) async fn barrier(&mut self) -> Result<Barrier> {
        let (id, started) = (self.next_id, Instant::now());
        self.next_id += 1;
        let records = self.uncovered.take().map_or(0, |(records, _)| records);
        let source = self.reader.barrier(id);
        Ok(Barrier { id, source, flush: self.writer.barrier(id).await?, records, started })
    }

    async fn checkpoint(&mut self) -> Result<()> {
        if self.uncovered.is_some() {
            let barrier = self.barrier().await?;
            // If commits have failed, this loop is about to be dropped.
            let _ = self.barriers.send(barrier).await;
        }
        Ok(())
    }

    /// Transforms and writes a batch. If part of it must stay at the source, the answer says why.
    async fn pass_on(&mut self, mut batch: Batch) -> Result<Option<Error>> {
        let first = batch.records.first().map(|record| record.origin);
        let Some(first) = first.into_iter().chain(first_bad(&batch)).min() else { return Ok(None) };
        let mut count = batch.len() as u64;
        let refusal = self.refine(&mut batch, first).await.err().map(|(from, refusal)| {
            self.reader.withhold(from);
            batch.records.retain(|record| record.origin < from);
            count = count.min(from.position().saturating_sub(first.position()));
            refusal
        });
        self.uncovered.get_or_insert_with(|| (0, Instant::now())).0 += count;
        if !batch.records.is_empty() {
            self.writer.write(batch.records).await?;
        }
        Ok(refusal)
    }

    /// Leaves only records for the sink in the batch, or names the first that cannot be settled.
    async fn refine(&mut self, batch: &mut Batch, first: Origin) -> Result<(), (Origin, Error)> {
        for transform in &mut self.settings.transforms {
            transform(batch).map_err(|error| (first, error))?;
        }
        let Some(from) = first_bad(batch) else { return Ok(()) };
        batch.bad.sort_by_key(|bad| bad.record.origin);
        self.settings.meter.add(Count::Errors, batch.bad.len() as u64);
        self.diverter
            .divert(mem::take(&mut batch.bad))
            .await
            .map_err(|error| (from.max(first), error))
    }

    async fn keep_rate(&mut self, records: usize, stopping: &AtomicBool) -> Result<()> {
        const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);
        let Some(rate) = self.settings.max_rate else { return Ok(()) };
        let cost = Duration::try_from_secs_f64(records as f64 / rate).unwrap_or(LONGEST);
        // Idle time earns no burst, but a timer's lateness is made up for.
        self.paid_until = self.paid_until.max(Instant::now() - PAUSE_STEP) + cost.min(LONGEST);
        if self.paid_until > Instant::now() + PAUSE_STEP {
            self.checkpoint().await?;
        }
        while self.paid_until > Instant::now() && !stopping.load(Ordering::Relaxed) {
            sleep(PAUSE_STEP.min(self.paid_until - Instant::now())).await;
        }
        Ok(())
    }
}

fn first_bad(batch: &Batch) -> Option<Origin> {
    batch.bad.iter().map(|bad| bad.record.origin).min()
}
