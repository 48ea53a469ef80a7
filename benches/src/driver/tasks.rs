//! The tasks of a service, which are the same for every client.

use std::ops::Range;

use anyhow::{Error, Result};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::{self, JoinSet};

use super::Job;

/// One handler in this many yields before it acks, so that the others overtake it.
const YIELD_EVERY: usize = 4;

/// Runs the job's tasks to their end. Each is made from one of `channels`, in turn, and from the
/// numbers of its share of the messages.
pub async fn in_tasks<C: Clone, F>(
    job: &Job,
    channels: &[C],
    task: impl Fn(C, Range<usize>) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (mut tasks, mut first) = (JoinSet::new(), 0);
    for (index, channel) in (0..job.tasks).zip(channels.iter().cycle()) {
        let share = (job.count + index) / job.tasks;
        tasks.spawn(task(channel.clone(), first..first + share));
        first += share;
    }
    while let Some(outcome) = tasks.join_next().await {
        outcome??;
    }
    Ok(())
}

/// A task for each delivery. They are detached, which is cheaper than a `JoinSet`.
#[derive(Debug)]
pub struct Handlers {
    spawned: usize,
    /// Each task holds a clone until it ends.
    running: UnboundedSender<Error>,
    failures: UnboundedReceiver<Error>,
}

impl Default for Handlers {
    fn default() -> Self {
        let (running, failures) = mpsc::unbounded_channel();
        Self { spawned: 0, running, failures }
    }
}

impl Handlers {
    /// Spawns `handler`, which acks its delivery.
    pub fn spawn(&mut self, handler: impl Future<Output = Result<()>> + Send + 'static) {
        let (running, yields) = (self.running.clone(), self.spawned.is_multiple_of(YIELD_EVERY));
        self.spawned += 1;
        tokio::spawn(async move {
            if yields {
                task::yield_now().await;
            }
            if let Err(error) = handler.await {
                _ = running.send(error);
            }
        });
    }

    /// Waits until all have ended, or one has failed.
    pub async fn finish(mut self) -> Result<()> {
        drop(self.running);
        self.failures.recv().await.map_or(Ok(()), Err)
    }
}
