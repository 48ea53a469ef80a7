//! One publisher: it sends batches, and meanwhile hears how earlier ones have fared.

use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use leveret_conn::{BatchConfirm, BatchOutcome, Publisher, Route};
use tokio::sync::{Semaphore, mpsc};

use super::bodies::Bodies;
use super::pace::Pace;
use super::plan::Publishing;
use super::score::Score;
use super::stamp::Stamp;

pub(super) struct Sender {
    pub(super) index: usize,
    pub(super) publisher: Publisher,
    pub(super) route: Route,
    /// Its share of the count.
    pub(super) quota: u64,
    pub(super) plan: Publishing,
    pub(super) score: Rc<Score>,
}

struct Batch {
    sequences: Range<u64>,
    timing: Timing,
}

/// Where a batch's latencies start.
#[derive(Clone, Copy)]
enum Timing {
    /// Each from when it was due, however long it then had to wait for room.
    Paced(Pace),
    /// All from when there was room for them.
    SentAt(u64),
}

impl Sender {
    /// Ends once it has sent its share or is told to stop, and every message has an outcome.
    pub(super) async fn run(self) -> Result<()> {
        let window = Semaphore::new(self.plan.max_unconfirmed);
        let (sent, mut unconfirmed) =
            mpsc::channel::<(Batch, BatchConfirm)>(window.available_permits());
        let hear = async {
            while let Some((batch, confirm)) = unconfirmed.recv().await {
                self.note(&batch, &confirm.await);
                window.add_permits(batch.len());
            }
        };
        tokio::join!(self.send(&window, sent), hear).0
    }

    async fn send(
        &self,
        window: &Semaphore,
        sent: mpsc::Sender<(Batch, BatchConfirm)>,
    ) -> Result<()> {
        let (score, mut bodies, mut next) = (&*self.score, Bodies::new(&self.plan), 0);
        while next < self.quota {
            let turn = score.stop_publishing.run_until_cancelled(self.await_turn(next, window));
            let Some(batch) = turn.await.transpose()? else { break };
            next = batch.sequences.end;
            score.sent.update(|sent| sent + batch.len() as u64);
            let messages = match &score.audit {
                Some(audit) => {
                    audit.borrow_mut().send(self.index, next);
                    bodies.stamped(batch.sequences.clone().map(|it| self.stamp(it, batch.timing)))
                }
                None => bodies.plain(batch.len()),
            };
            let confirm = self.publisher.publish_batch(&self.route, messages).await?;
            _ = sent.send((batch, confirm)).await;
        }
        Ok(())
    }

    /// Waits until the messages from `first` are due, and the window has room for them.
    async fn await_turn(&self, first: u64, window: &Semaphore) -> Result<Batch> {
        let Publishing { publishers, batch, rate, .. } = self.plan;
        let pace = rate.map(|rate| Pace::new(rate, self.index, publishers));
        let mut count = (self.quota - first).min(batch as u64);
        if let Some(pace) = pace {
            count = pace.wait(first, count, &self.score).await;
        }
        window.acquire_many(count as u32).await?.forget();
        let timing = pace.map_or_else(|| Timing::SentAt(self.score.now()), Timing::Paced);
        Ok(Batch { sequences: first..first + count, timing })
    }

    fn stamp(&self, sequence: u64, timing: Timing) -> Stamp {
        let (run, publisher) = (self.score.run, self.index as u32);
        Stamp { run, publisher, sequence, due: timing.due(sequence) }
    }

    fn note(&self, batch: &Batch, outcome: &BatchOutcome) {
        let (score, now, first) = (&*self.score, self.score.now(), batch.sequences.start);
        let confirmed = outcome.confirmed() as u64;
        score.confirmed.add(confirmed, confirmed * self.plan.size as u64, now);

        // The failures divide the batch into runs of confirmed messages.
        let mut run_start = first;
        for (index, cause) in outcome.failures() {
            let failed = first + index as u64;
            self.time(run_start..failed, batch.timing, now);
            run_start = failed + 1;
            score.unconfirmed.borrow_mut().add(cause);
            if let Some(audit) = &score.audit {
                audit.borrow_mut().excuse(self.index, failed..failed + 1);
            }
        }
        self.time(run_start..batch.sequences.end, batch.timing, now);
    }

    fn time(&self, sequences: Range<u64>, timing: Timing, now: u64) {
        let mut latencies = self.score.confirmed.latencies.borrow_mut();
        match timing {
            Timing::SentAt(_) if sequences.is_empty() => {}
            Timing::SentAt(at) => {
                latencies.saturating_record_n(now - at, sequences.end - sequences.start);
            }
            Timing::Paced(pace) => {
                sequences.for_each(|it| latencies.saturating_record(now - pace.due(it)));
            }
        }
    }
}

impl Batch {
    fn len(&self) -> usize {
        (self.sequences.end - self.sequences.start) as usize
    }
}

impl Timing {
    fn due(self, sequence: u64) -> u64 {
        match self {
            Self::Paced(pace) => pace.due(sequence),
            Self::SentAt(at) => at,
        }
    }
}
