//! An engine with checkpoints of its own. It uses all the freedom that a reader gives it: it
//! pauses, aborts checkpoints, and commits late, twice and out of order.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use leveret_connector::{
    Batch, Context, Ending, Meter, RabbitReader, RabbitSource, Reader, Result, Sink, Source, Split,
    State, Writer,
};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::ends::{MemorySink, MemoryWriter, Pauses, outwait_stall};
use super::world::{self, plan};
use crate::journal::{milestone, trace};
use crate::random::{one_in, up_to};

const LATEST_COMMIT: Duration = Duration::from_millis(500);

struct Host<'a> {
    reader: RabbitReader,
    writer: MemoryWriter,
    stored: &'a mut Option<State>,
    last_id: u64,
    /// When it took the first record that no stored checkpoint covers.
    uncovered_since: Option<Instant>,
    late_commits: JoinSet<()>,
}

/// Resumes from the state in `stored`, and keeps that of each checkpoint there.
pub(super) async fn run(
    source: RabbitSource,
    meter: Meter,
    stored: &mut Option<State>,
    stop: impl Future<Output = ()>,
) -> Result<Ending> {
    let context = Context::default().with_meter(meter);
    if stored.is_some() {
        milestone("state restored");
    }
    let mut host = Host {
        writer: MemorySink.open(context.clone()).await?,
        reader: source.open(context.durable(stored.clone())).await?,
        stored,
        last_id: 0,
        uncovered_since: None,
        late_commits: JoinSet::new(),
    };
    host.checkpoint().await?;
    // What a reader has handed out before it fails is as good as any other record.
    let ending = host.pump(stop).await?;
    let last = host.checkpoint().await?;
    host.reader.committer().commit(last);
    host.reader.close().await?;
    ending
}

impl Host<'_> {
    /// An outer error is the writer's, after which no checkpoint is to be trusted.
    async fn pump(&mut self, stop: impl Future<Output = ()>) -> Result<Result<Ending>> {
        let (mut stop, mut pauses) = (pin!(stop.fuse()), Pauses::new());
        loop {
            pauses.perhaps().await;
            outwait_stall().await;
            if (&mut stop).now_or_never().is_some() {
                self.reader.stop();
            }
            let mut batch = Batch::default();
            let ending = self.reader.poll(&mut batch).await.transpose();
            let is_quiet = batch.is_empty();
            if !is_quiet {
                batch
                    .records
                    .iter()
                    .for_each(|record| _ = world::audit(|it| it.handed_out(record)));
                self.uncovered_since.get_or_insert_with(Instant::now);
                self.writer.write(batch.records).await?;
            }
            if let Some(ending) = ending {
                return Ok(ending);
            }
            let Some(since) = self.uncovered_since else { continue };
            let is_due = since.elapsed() >= plan().checkpoint_interval;
            if is_quiet || is_due || self.reader.wants_checkpoint() {
                self.attempt_checkpoint().await?;
            }
        }
    }

    async fn attempt_checkpoint(&mut self) -> Result<()> {
        let committer = self.reader.committer();
        if one_in(8) {
            milestone("checkpoint aborted");
            self.last_id += 1;
            self.reader.barrier(self.last_id);
            committer.abort(self.last_id);
            return Ok(());
        }
        let id = self.checkpoint().await?;
        if fastrand::bool() {
            committer.commit(id);
        }
        self.late_commits.spawn(async move {
            sleep(up_to(LATEST_COMMIT)).await;
            trace!("the host commits {id}");
            committer.commit(id);
        });
        Ok(())
    }

    /// Makes a checkpoint durable, and gives its id.
    async fn checkpoint(&mut self) -> Result<u64> {
        self.last_id += 1;
        let state = self.reader.barrier(self.last_id);
        self.writer.barrier(self.last_id).await?.await?;
        trace!("the host has stored {}", self.last_id);
        if plan().source.is_stream() {
            let offset = Split::held_in(&state)?[0].stream_offset();
            world::audit(|audit| audit.checkpointed(offset));
        }
        (*self.stored, self.uncovered_since) = (Some(State::new(state.as_str())), None);
        Ok(self.last_id)
    }
}
