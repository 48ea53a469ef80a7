use leveret_connector::{
    Batch, Committer, Context, Ending, Flush, Origin, Reader, Record, Result, Sink, Source, State,
    Writer,
};
use tokio::sync::watch;

/// Lets the ends of a job take so many steps between them, and none after that.
#[derive(Clone)]
pub(crate) struct Fuse(watch::Sender<i64>);

/// An end, open or not, whose steps burn a [`Fuse`].
pub(crate) struct Fused<E>(E, Fuse);

impl Fuse {
    pub(crate) fn new(steps: i64) -> Self {
        Self(watch::Sender::new(steps))
    }

    pub(crate) fn on<E>(&self, end: E) -> Fused<E> {
        Fused(end, self.clone())
    }

    /// Runs a job, and drops it if the fuse blows. The answer is true if the job has finished.
    pub(crate) async fn run(&self, job: impl Future<Output = Result<()>>) -> bool {
        let mut left = self.0.subscribe();
        tokio::select! {
            biased;
            _ = left.wait_for(|&left| left < 0) => false,
            finished = super::soon(job) => finished.map(|()| true).unwrap(),
        }
    }

    fn burn(&self) -> bool {
        self.0.send_modify(|left| *left -= 1);
        *self.0.borrow() >= 0
    }

    async fn step(&self) {
        if !self.burn() {
            std::future::pending().await
        }
    }
}

impl<S: Source> Source for Fused<S> {
    type Reader = Fused<S::Reader>;

    async fn open(self, context: Context) -> Result<Self::Reader> {
        Ok(Fused(self.0.open(context).await?, self.1))
    }
}

impl<R: Reader> Reader for Fused<R> {
    /// The step between saving a checkpoint and acking.
    fn committer(&self) -> Committer {
        let (committer, fuse) = (self.0.committer(), self.1.clone());
        let commit = move |id| {
            if fuse.burn() {
                committer.commit(id);
            }
        };
        Committer::new(commit, drop)
    }

    async fn close(self) -> Result<()> {
        self.1.step().await;
        self.0.close().await
    }

    async fn poll(&mut self, batch: &mut Batch) -> Result<Option<Ending>> {
        self.0.poll(batch).await
    }

    fn barrier(&mut self, id: u64) -> State {
        self.0.barrier(id)
    }

    /// After every batch, so that a short job takes several.
    fn wants_checkpoint(&self) -> bool {
        true
    }

    fn withhold(&mut self, from: Origin) {
        self.0.withhold(from);
    }

    fn stop(&mut self) {
        self.0.stop();
    }
}

impl<S: Sink> Sink for Fused<S> {
    type Writer = Fused<S::Writer>;

    async fn open(self, context: Context) -> Result<Self::Writer> {
        Ok(Fused(self.0.open(context).await?, self.1))
    }
}

impl<W: Writer> Writer for Fused<W> {
    async fn write(&mut self, records: Vec<Record>) -> Result<()> {
        self.1.step().await;
        self.0.write(records).await
    }

    /// The steps between the two barriers, and between the flush and the save.
    async fn barrier(&mut self, id: u64) -> Result<Flush> {
        self.1.step().await;
        let (flush, fuse) = (self.0.barrier(id).await?, self.1.clone());
        Ok(Flush::new(async move {
            let flushed = flush.await;
            fuse.step().await;
            flushed
        }))
    }

    async fn close(self) -> Result<State> {
        let closed = self.0.close().await;
        self.1.step().await;
        closed
    }
}
