//! The second half of a checkpoint: flushed, then saved, and only then settled.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::checkpoint_dir::{Checkpoint, CheckpointDir};
use crate::disk::unblock;
use crate::{Committer, Flush, Meter, Result, State};

/// A checkpoint that has passed both ends.
pub(super) struct Barrier {
    pub(super) id: u64,
    pub(super) source: State,
    pub(super) flush: Flush,
    /// How many records it covers that the one before did not.
    pub(super) records: u64,
    pub(super) started: Instant,
}

pub(super) struct Commits {
    committer: Committer,
    store: Option<Arc<CheckpointDir>>,
    meter: Meter,
    /// The id and the source's state of the latest checkpoint.
    latest: (u64, State),
}

impl Commits {
    pub(super) fn new(
        committer: Committer,
        store: Option<Arc<CheckpointDir>>,
        meter: Meter,
    ) -> Self {
        Self { committer, store, meter, latest: Default::default() }
    }

    pub(super) async fn commit_each(
        &mut self,
        mut barriers: mpsc::Receiver<Barrier>,
    ) -> Result<()> {
        while let Some(barrier) = barriers.recv().await {
            self.commit(barrier).await?;
        }
        Ok(())
    }

    pub(super) async fn commit(&mut self, barrier: Barrier) -> Result<()> {
        let Barrier { id, source, flush, records, started } = barrier;
        let sink = flush.await?;
        self.latest = (id, source);
        self.save(sink).await?;
        self.committer.commit(id);
        self.meter.committed(records, started.elapsed());
        Ok(())
    }

    /// Saves the latest checkpoint, with this for the sink's state.
    pub(super) async fn save(&self, sink: State) -> Result<()> {
        let Some(store) = self.store.clone() else { return Ok(()) };
        let (id, source) = self.latest.clone();
        unblock(move || store.save(id, &Checkpoint { source, sink })).await
    }
}
