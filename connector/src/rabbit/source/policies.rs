//! Which policies direct a queue's splits, and how the loss of the connection restarts them.

use std::future::pending;

use leveret_conn::{Error as BrokerError, Event, Events, Status};
use tokio::time::sleep;

use super::context::{Directive, SplitContext};
use super::end::{self, BETWEEN_LOOKS};
use super::lost_connection::{Hold, LostConnections, still_held};
use crate::Result;

pub(super) struct Policies {
    events: Events,
    progress: Progress,
}

/// What outlasts a loss.
struct Progress {
    lost: LostConnections,
    /// For [`end::limit`].
    doubts_length: bool,
    /// For [`end::end_of_stream`].
    stream_end: u64,
}

impl Policies {
    pub(super) fn new(queue: &SplitContext, doubts_length: bool, stream_end: u64) -> Self {
        let progress = Progress { lost: LostConnections::default(), doubts_length, stream_end };
        Self { events: queue.reader.connection.events(), progress }
    }

    /// Makes the `first_subscriptions`, unless a gate or a loss leaves them to [`Self::find_end`].
    pub(super) async fn start(
        &mut self,
        queue: &SplitContext,
        first_subscriptions: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if queue.reader.source.gate.is_some() {
            return Ok(());
        }
        let start = async {
            self.progress.lost.prepare(queue).await?;
            first_subscriptions.await.inspect(|()| queue.direct(Directive::Consume))
        };
        tokio::select! {
            biased;
            started = start => return started,
            loss = next_loss(&mut self.events, queue) => loss?,
        }
        self.progress.lost.note_loss(queue);
        Ok(())
    }

    pub(super) async fn find_end(&mut self, queue: &SplitContext) -> Result<()> {
        loop {
            tokio::select! {
                biased;
                loss = next_loss(&mut self.events, queue) => loss?,
                found = self.progress.find_end(queue) => return found,
            }
            queue.direct(Directive::Pause);
            queue.note_change();
            self.progress.lost.note_loss(queue);
        }
    }

    pub(super) fn has_reached_limit(&self, queue: &SplitContext) -> bool {
        queue.ledger().has_reached_limit() && !self.progress.doubts_length
    }
}

impl Progress {
    async fn find_end(&mut self, queue: &SplitContext) -> Result<()> {
        let source = &queue.reader.source;
        if let Some(gate) = &source.gate {
            match gate.direct(queue).await {}
        }
        if queue.directive() == Directive::Pause {
            self.resume(queue).await?;
        }
        let empty = async {
            match &queue.stream {
                _ if !source.until_empty => pending().await,
                Some(cursor) => end::end_of_stream(queue, cursor, &mut self.stream_end).await,
                None => end::empty_queue(queue, &mut self.lost).await,
            }
        };
        tokio::select! {
            biased;
            reached = end::limit(queue, &mut self.doubts_length) => reached,
            empty = empty => empty,
            standby = end::explain_standby(queue) => match standby? {},
        }
    }

    /// Lets the splits subscribe again after a loss.
    async fn resume(&mut self, queue: &SplitContext) -> Result<()> {
        if queue.ledger().limit.is_some() && !queue.is_stream() {
            // Only once the splits have accounted for the loss is it known whether more are wanted.
            queue.pause().await;
            queue.ledger().look_for_losses();
            if queue.ledger().has_reached_limit() && !self.doubts_length {
                return Ok(());
            }
            self.wait_for_held_messages(queue).await?;
        }
        self.lost.prepare(queue).await?;
        queue.direct(Directive::Consume);
        Ok(())
    }

    /// A limit must not be filled with later messages while a lost connection holds earlier ones.
    async fn wait_for_held_messages(&mut self, queue: &SplitContext) -> Result<()> {
        let (connection, source) = (&queue.reader.connection, &queue.reader.source);
        let mut hold = self.lost.check(queue).await?;
        // An auto-delete queue would go with the lost connection, unless it has another consumer.
        if hold != Hold::Over
            && queue.may_be_auto_delete()
            && queue.keep_trying(|| connection.is_auto_delete(queue.name())).await? != Some(false)
        {
            if source.until_initial_length {
                queue.ledger().raise_limit(u64::MAX);
            }
            return Ok(());
        }
        while hold == Hold::Lasting {
            sleep(BETWEEN_LOOKS).await;
            hold = self.lost.check(queue).await?;
        }
        match hold {
            Hold::Overdue if source.until_initial_length => Err(still_held(queue)),
            _ => Ok(()),
        }
    }
}

/// Fails once the connection has ended, which idle splits would not notice.
async fn next_loss(events: &mut Events, queue: &SplitContext) -> Result<(), BrokerError> {
    while let Some(event) = events.recv().await {
        if let Event::Lost { .. } | Event::Missed(_) = event {
            return Ok(());
        }
    }
    match queue.reader.connection.status() {
        Status::Closed(cause) => Err(cause),
        _ => Err(BrokerError::Closed),
    }
}
