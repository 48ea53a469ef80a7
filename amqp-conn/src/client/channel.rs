use std::borrow::Borrow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::task::Poll;

use leveret_codec::{Message, Method, basic, channel, tx};

use super::connection::{Defaults, Lease, orderly};
use super::line::Line;
use super::shared::Shared;
use super::state::{Awaited, LaneId, Limits, Mode, State};
use crate::machine::Answer;
use crate::topology::queue_name;
use crate::{Acker, ConsumerBuilder, Delivery, PublisherBuilder, Result, Route};

/// Tokio makes a task yield after 128 units of budget, and each yield costs a write. A publish is
/// so cheap that at a unit each, those writes would cost as much as the publishes.
const PUBLISHES_PER_BUDGET: u8 = 4;

/// One AMQP channel, for those who want the protocol itself.
///
/// Cloning is cheap, and any number of tasks may use it at once. It closes when the last of its
/// clones, publishers, consumers and deliveries is dropped.
///
/// The broker refuses an operation by closing the channel. That leaves its unconfirmed publishes in
/// doubt and requeues its deliveries, and then the channel [recovers](crate::Recovery). A call that
/// is dropped while waiting may still take effect, and disturbs no other.
#[derive(Clone, Debug)]
pub struct Channel(Arc<Handle>);

#[derive(Debug)]
struct Handle {
    lease: Arc<Lease>,
    lane: LaneId,
    callers: Line,
    publishers: Line,
    attempts: AtomicU8,
}

impl Channel {
    pub(super) fn new(lease: Arc<Lease>, lane: LaneId) -> Self {
        Self(Arc::new(Handle {
            lease,
            lane,
            callers: Line::default(),
            publishers: Line::default(),
            attempts: AtomicU8::new(0),
        }))
    }

    /// Starts the settings of a publisher on this channel, which puts it in confirm mode.
    pub fn publisher(&self) -> PublisherBuilder {
        PublisherBuilder::new(self.clone())
    }

    /// Starts the settings of a consumer on this channel.
    pub fn consumer(&self, queue: impl AsRef<[u8]>) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone(), queue.as_ref())
    }

    /// Fetches one message, if the queue has any. Dropped while waiting, it hands the message back.
    pub async fn get(&self, queue: impl AsRef<[u8]>) -> Result<Option<Delivery>> {
        Ok(
            match self.call(basic::Get { queue: queue_name(queue)?, ..Default::default() }).await? {
                Answer::Fetched(envelope, receipt) => {
                    Some(Delivery::new(envelope, Some(receipt), Acker::new(self.clone(), None)))
                }
                Answer::Method(_) => None,
            },
        )
    }

    /// Requeues every unsettled delivery of this channel. Settling them then does nothing.
    pub async fn recover(&self) -> Result<()> {
        self.call(basic::Recover { requeue: true }).await.map(drop)
    }

    /// Limits the unsettled deliveries of all of this channel's consumers together; 0 is no limit.
    /// Quorum queues and streams refuse this, as does RabbitMQ 4.3.
    pub async fn set_shared_prefetch(&self, prefetch: u16) -> Result<()> {
        self.call(basic::Qos { prefetch_size: 0, prefetch_count: prefetch, global: true })
            .await
            .map(drop)
    }

    /// Asks the broker to pause or resume deliveries. RabbitMQ closes the connection if it is asked
    /// to pause.
    pub async fn set_flow(&self, active: bool) -> Result<()> {
        self.call(channel::Flow { active }).await.map(drop)
    }

    /// Sends a message without asking for a confirm, as a transaction must. Dropped while waiting
    /// for room, it publishes nothing.
    ///
    /// Outside a transaction nothing shows that the message reached a queue. If it is returned, or
    /// the channel is lost, [`close`](Self::close) says so.
    pub async fn publish_unconfirmed(
        &self,
        route: &Route,
        message: impl Borrow<Message>,
    ) -> Result<()> {
        let (lane, message) = (self.lane(), message.borrow());
        self.admit(self.shared().limits, |state, waiting| {
            state.publish_unconfirmed(lane, waiting, route, message)
        })
        .await
    }

    /// From now on, publishes and settlements take effect only at a [`commit`](Self::commit). A
    /// channel cannot have both transactions and a [`Publisher`](crate::Publisher).
    pub async fn use_transactions(&self) -> Result<()> {
        self.call(tx::Select).await.map(drop)
    }

    /// Ends the transaction, and starts the next.
    ///
    /// It fails if one of the messages was returned, though the others have taken effect. If the
    /// channel was lost during the transaction, it rolls back what is left and fails. Dropped while
    /// waiting, it may still commit; if that fails, the next commit or close says so.
    pub async fn commit(&self) -> Result<()> {
        let committed = self.call(tx::Commit).await;
        let delivered = self.shared().with(|state| state.report_failures(self.lane(), None));
        committed.and(delivered)
    }

    /// Discards the transaction, and starts the next. Deliveries that were settled in it stay with
    /// this channel, unsettled, until [`recover`](Self::recover) or a close requeues them.
    pub async fn rollback(&self) -> Result<()> {
        self.call(tx::Rollback).await.map(drop)
    }

    /// Waits for outstanding replies and confirms, writes the last acks, and closes, for every
    /// handle. Dropped while waiting, it still closes.
    ///
    /// It fails if a publish has failed with nobody to hear of it, or if the close was not orderly.
    pub async fn close(&self) -> Result<()> {
        self.close_within(self.shared().limits, None).await
    }

    /// Closes, and reports the failures that one handle has not `heard` of, or else that none has.
    pub(super) async fn close_within(
        &self,
        limits: Limits,
        heard: Option<&AtomicU64>,
    ) -> Result<()> {
        let (shared, lane) = (self.shared(), self.lane());
        shared.with(|state| state.close_lane(lane));
        let closed = shared.until(|state| state.poll_lane_closed(lane).map(Ok));
        // After a timeout, a count of failures would leave out the messages that are still pending.
        let closed =
            shared.within(limits, Awaited::ChannelClose(lane), "the channel to close", closed);
        let cause = closed.await.inspect_err(|_| shared.with(|state| state.note_overdue(lane)))?;
        shared.with(|state| state.report_failures(lane, heard))?;
        orderly(cause)
    }

    pub(super) async fn open_another(&self, mode: Mode) -> Result<Self> {
        let lane = self.shared().with(|state| state.add_lane(mode))?;
        let opened = Self::new(Arc::clone(&self.0.lease), lane);
        opened.wait_in_line("a channel to open", |state| state.poll_channel(lane)).await?;
        Ok(opened)
    }

    pub(super) async fn call(&self, method: impl Into<Method>) -> Result<Answer> {
        let (shared, lane, method) = (self.shared(), self.lane(), method.into());
        let call = self.0.callers.in_turn(shared.call(lane, &method));
        shared.within(shared.limits, Awaited::Reply(lane), "the broker's reply", call).await
    }

    /// Waits, in the line of callers, until `attempt` is ready.
    pub(super) async fn wait_in_line<T>(
        &self,
        waiting_for: &'static str,
        attempt: impl FnMut(&mut State) -> Poll<Result<T>>,
    ) -> Result<T> {
        let shared = self.shared();
        let work = self.0.callers.in_turn(shared.until(attempt));
        shared.within(shared.limits, Awaited::Reply(self.lane()), waiting_for, work).await
    }

    /// Waits until `publish` finds room. Whoever finds room at once skips the line: otherwise each
    /// message of a busy channel would cost a switch of tasks. So that nobody starves, `publish`
    /// is told how many it would be overtaking, and must leave room for them.
    #[inline]
    pub(super) async fn admit<T>(
        &self,
        limits: Limits,
        mut publish: impl FnMut(&mut State, usize) -> Poll<Result<T>>,
    ) -> Result<T> {
        // A loop that never has to wait must still let the driver run. The count may be inexact.
        let attempts = self.0.attempts.load(Ordering::Relaxed).wrapping_add(1);
        self.0.attempts.store(attempts, Ordering::Relaxed);
        if attempts.is_multiple_of(PUBLISHES_PER_BUDGET) {
            tokio::task::coop::consume_budget().await;
        }
        let line = &self.0.publishers;
        match self.shared().with(|state| publish(state, line.len())) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => {
                Box::pin(async {
                    let (shared, room) = (self.shared(), Awaited::Room(self.lane()));
                    let work = line.in_turn(shared.until(|state| publish(state, 0)));
                    shared.within(limits, room, "room to publish", work).await
                })
                .await
            }
        }
    }

    #[inline]
    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.0.lease.shared
    }

    #[inline]
    pub(super) fn lane(&self) -> LaneId {
        self.0.lane
    }

    pub(super) fn defaults(&self) -> Defaults {
        self.0.lease.defaults
    }

    /// Whether it stands for the connection, whose publishers and consumers get their own channels.
    pub(super) fn is_admin(&self) -> bool {
        self.lane() == LaneId::ADMIN
    }

    pub(super) fn is_last_handle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.lease.shared.with(|state| state.release_lane(self.lane));
    }
}
