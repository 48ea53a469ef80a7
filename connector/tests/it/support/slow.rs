use std::time::Duration;

use leveret_connector::{
    Batch, Committer, Context, Ending, Flush, Origin, Reader, Record, Result, Sink, Source, State,
    Writer,
};
use tokio::time::sleep;

/// An end that takes this long over each record. As a reader, it holds them within its poll, and
/// drops those that are empty.
pub(crate) struct Slow<T>(pub(crate) T, pub(crate) Duration);

impl<S: Source> Source for Slow<S> {
    type Reader = Slow<S::Reader>;

    async fn open(self, context: Context) -> Result<Self::Reader> {
        Ok(Slow(self.0.open(context).await?, self.1))
    }
}

impl<R: Reader> Reader for Slow<R> {
    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Ending>> {
        let mut found = Batch::default();
        let ending = self.0.poll(&mut found).await?;
        for record in found.records.into_iter().filter(|record| !record.body().is_empty()) {
            sleep(self.1).await;
            batch.records.push(record);
        }
        Ok(ending)
    }

    fn barrier(&mut self, id: u64) -> State {
        self.0.barrier(id)
    }

    fn committer(&self) -> Committer {
        self.0.committer()
    }

    fn wants_checkpoint(&self) -> bool {
        self.0.wants_checkpoint()
    }

    fn withhold(&mut self, from: Origin) {
        self.0.withhold(from);
    }

    fn stop(&mut self) {
        self.0.stop();
    }

    async fn close(self) -> Result<()> {
        self.0.close().await
    }
}

impl<S: Sink> Sink for Slow<S> {
    type Writer = Slow<S::Writer>;

    async fn open(self, context: Context) -> Result<Self::Writer> {
        Ok(Slow(self.0.open(context).await?, self.1))
    }
}

impl<W: Writer> Writer for Slow<W> {
    async fn write(&mut self, records: Vec<Record>) -> Result<()> {
        for record in records {
            sleep(self.1).await;
            self.0.write(vec![record]).await?;
        }
        Ok(())
    }

    async fn barrier(&mut self, id: u64) -> Result<Flush> {
        self.0.barrier(id).await
    }

    async fn close(self) -> Result<State> {
        self.0.close().await
    }
}
