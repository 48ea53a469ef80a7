//! Publishing messages in batches, and counting what becomes of them.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use leveret_conn::{
    BatchConfirm, BatchOutcome, Connection, Error, Message, PublishError, Publisher,
    PublisherBuilder, Route, Status,
};

use super::RabbitSink;
use super::failure::Failure;
use super::outgoing::{History, Outgoing, Tally};
use crate::rabbit::persist;
use crate::{Count, Meter};

/// A confirm is taken to be lost when a broker that is up has made no progress for this long.
const CONFIRM_LOST_AFTER: Duration = Duration::from_secs(30);
/// A window is sent in this many batches, so that it is refilled before it is empty.
const BATCHES_IN_WINDOW: usize = 4;

pub(super) struct BatchPublisher {
    pub(super) connection: Connection,
    settings: PublisherBuilder,
    /// Absent once its channel has ended, or has lost a confirm and so is about to.
    publisher: Option<Publisher>,
    full_batch: BatchSize,
    meter: Meter,
}

#[derive(Clone, Copy, Default)]
pub(super) struct BatchSize {
    pub(super) messages: usize,
    /// Of all but the last message, which a window takes however large it is.
    leading_bytes: usize,
}

pub(super) struct InFlightBatch {
    messages: Vec<(Route, Message)>,
    histories: Vec<History>,
    /// An error means that none was sent, and `None` that the outcome has been taken.
    confirm: Result<Option<BatchConfirm>, Error>,
    /// How its messages stand on the meter.
    tally: Tally,
}

impl BatchPublisher {
    pub(super) async fn open(
        sink: &RabbitSink,
        connection: Connection,
        meter: Meter,
    ) -> Result<Self, Error> {
        let timeout = sink.confirm_timeout.unwrap_or(Duration::MAX);
        let settings = connection
            .publisher()
            .max_unconfirmed(sink.max_unconfirmed)
            .max_unconfirmed_bytes(sink.max_unconfirmed_bytes)
            .mandatory(sink.mandatory)
            .timeout(timeout.min(CONFIRM_LOST_AFTER))
            .outage_timeout(timeout);
        let publisher = persist(&connection, || settings.clone().open()).await?;
        let full_batch = BatchSize {
            messages: sink.max_unconfirmed.div_ceil(BATCHES_IN_WINDOW),
            leading_bytes: sink.max_unconfirmed_bytes.div_ceil(BATCHES_IN_WINDOW),
        };
        Ok(Self { connection, settings, publisher: Some(publisher), full_batch, meter })
    }

    /// How much of the backlog's front makes a batch.
    pub(super) fn next_batch(&self, backlog: &VecDeque<Outgoing>) -> BatchSize {
        let (mut size, mut bytes) = (BatchSize::default(), 0);
        for Outgoing { message, .. } in backlog.iter().take(self.full_batch.messages) {
            if bytes >= self.full_batch.leading_bytes {
                break;
            }
            size = BatchSize { messages: size.messages + 1, leading_bytes: bytes };
            bytes += message.size();
        }
        size
    }

    /// Whether such a batch would go without waiting for a confirm. A publisher that has failed has
    /// no room.
    pub(super) fn has_room_for(&self, size: BatchSize) -> bool {
        let room = self.publisher.as_ref().map(Publisher::room).unwrap_or_default();
        size.messages <= room.messages && size.leading_bytes < room.bytes
    }

    pub(super) async fn send(&mut self, batch: impl Iterator<Item = Outgoing>) -> InFlightBatch {
        let (messages, histories): (Vec<_>, Vec<_>) =
            batch.map(|next| ((next.route, next.message), next.history)).unzip();
        let before = Tally::of(&histories);
        let mut tally = before;
        let confirm = self.publish(&messages, &mut tally).await;
        if confirm.is_ok() {
            self.meter.add(Count::Resent, before.attempted());
            tally.change_to(Tally::in_doubt(messages.len()), &self.meter);
        } else {
            self.publisher = None;
            tally.change_to(before, &self.meter);
        }
        InFlightBatch { messages, histories, confirm: confirm.map(Some), tally }
    }

    /// Waits for a batch's outcome, counts it, and gives the failures. Dropped while waiting, it
    /// changes nothing. `is_only_batch` says that no other is in flight.
    pub(super) async fn failures(
        &mut self,
        batch: &mut InFlightBatch,
        is_only_batch: bool,
    ) -> Vec<Failure> {
        let causes = match &mut batch.confirm {
            Ok(confirm) => causes(&confirm.as_mut().expect("a batch has one outcome").await),
            Err(why) => (0..batch.messages.len())
                .map(|at| (at, PublishError::NotSent(why.clone())))
                .collect(),
        };
        batch.confirm = Ok(None);
        self.count(batch, causes, is_only_batch && batch.len() == 1)
    }

    /// Counts what is known of a batch, and waits for no more.
    pub(super) fn give_up(&mut self, batch: &mut InFlightBatch) {
        if let Some(outcome) = batch.give_up() {
            self.count(batch, causes(&outcome), false);
        }
    }

    fn count(
        &mut self,
        batch: &mut InFlightBatch,
        causes: Vec<(usize, PublishError)>,
        was_alone: bool,
    ) -> Vec<Failure> {
        let fail = |(index, cause): (usize, PublishError)| {
            let ((route, message), history) =
                (batch.messages[index].clone(), batch.histories[index]);
            Failure::new(Outgoing { route, message, history }, cause, was_alone, &self.meter)
        };
        let failures: Vec<_> = causes.into_iter().map(fail).collect();
        let ends_channel = |failure: &Failure| {
            failure.waited().is_some()
                || (failure.closed_channel() && self.connection.recovery().is_none())
        };
        if failures.iter().any(ends_channel) {
            self.publisher = None;
        }
        let failed = || failures.iter().map(|failure| &failure.outgoing);
        let all_bytes: usize = batch.messages.iter().map(|(_, message)| message.body().len()).sum();
        let failed_bytes: usize = failed().map(|outgoing| outgoing.message.body().len()).sum();
        self.meter.add(Count::RecordsOut, (batch.len() - failures.len()) as u64);
        self.meter.add(Count::BytesOut, (all_bytes - failed_bytes) as u64);
        batch.tally.change_to(Tally::of(failed().map(|outgoing| &outgoing.history)), &self.meter);
        failures
    }

    /// A batch that has to wait for the socket may be partly sent already, and a job can be dropped at
    /// any moment. So it is in doubt from the first wait at which the connection is up.
    async fn publish(
        &mut self,
        messages: &[(Route, Message)],
        tally: &mut Tally,
    ) -> Result<BatchConfirm, Error> {
        let publisher = match &mut self.publisher {
            Some(publisher) => publisher,
            absent => absent.insert(self.settings.clone().open().await?),
        };
        let mut publishing = pin!(publisher.publish_each(messages));
        poll_fn(|cx| {
            let polled = publishing.as_mut().poll(cx);
            if polled.is_pending() && !matches!(self.connection.status(), Status::Recovering(_)) {
                tally.change_to(Tally::in_doubt(messages.len()), &self.meter);
            }
            polled
        })
        .await
    }
}

impl InFlightBatch {
    fn len(&self) -> usize {
        self.messages.len()
    }

    fn give_up(&mut self) -> Option<BatchOutcome> {
        Some(self.confirm.as_mut().ok()?.take()?.give_up(Error::Closed))
    }
}

/// Its messages are counted as in doubt, so the client need not warn that nobody heard of them.
impl Drop for InFlightBatch {
    fn drop(&mut self) {
        self.give_up();
    }
}

fn causes(outcome: &BatchOutcome) -> Vec<(usize, PublishError)> {
    outcome.failures().map(|(index, cause)| (index, cause.clone())).collect()
}
