//! One consumer's deliveries, from their arrival until they are handed over.

use std::collections::VecDeque;
use std::task::{Poll, Waker};
use std::time::Instant;

use leveret_codec::limits::READ_BLOCK_BYTES;
use leveret_codec::{ShortStr, basic};

use super::options::ConsumeOptions;
use super::stream::StreamPosition;
use crate::context::Context;
use crate::log::{Subject, Throttle};
use crate::waits::{WaitQueue, Wakers};
use crate::{ChannelId, Envelope, Error, Receipt, Result};

#[derive(Debug)]
pub(super) struct Inbox {
    pub(super) channel: ChannelId,
    pub(super) options: ConsumeOptions,
    stage: Stage,
    /// Those who wait for it to start or to stop.
    pub(super) watchers: WaitQueue,
    /// Whether its channel was opened without it, because a declaration for its queue is failing.
    pub(super) is_held: bool,
    /// False once the broker has refused to describe its queue.
    pub(super) may_inspect: bool,
    pub(super) tag: Option<ShortStr>,
    /// Why it is stopping or has stopped, unless it was asked to.
    pub(super) failure: Option<Error>,
    /// Deliveries that will not be handed over. Requeued before the cancel is done, they would
    /// come straight back.
    pub(super) leftovers: Vec<Receipt>,
    /// Whether its user will never name it again.
    pub(super) is_released: bool,
    /// How many no-ack messages came too late to be received.
    pub(super) discarded: u64,
    pub(super) near_limit: Throttle,

    deliveries: VecDeque<(Envelope, Option<Receipt>)>,
    bytes: usize,
    pinned: Pinned,
    stream: Option<StreamPosition>,
    waker: Option<Waker>,
}

/// A delivery is a slice of a read block, and keeps in memory all else that came in that block.
#[derive(Debug, Default)]
struct Pinned {
    /// At most this much of other traffic is kept so.
    bytes: usize,
    /// How many of the newest deliveries are slices.
    slices: usize,
    /// How much the connection had read at the newest.
    bytes_read: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It has never had a consume-ok.
    Starting,
    Active,
    /// Its channel was lost, and it has had no consume-ok since.
    Restarting,
    /// The broker has cancelled it, and it is to consume again at this time.
    Suspended {
        until: Instant,
    },
    /// Its queue may have been deleted, and consuming again will show.
    Probing,
    Stopping,
    Stopped,
}

impl Stage {
    fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Active => "active",
            Self::Restarting => "waiting to start again",
            Self::Suspended { .. } => "cancelled by the broker, and will try again",
            Self::Probing => "to find out whether its queue still exists",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
        }
    }
}

impl Inbox {
    pub(super) fn new(channel: ChannelId, options: ConsumeOptions, now: Instant) -> Self {
        Self {
            channel,
            watchers: WaitQueue::default(),
            stream: StreamPosition::of(&options.consume, now),
            options,
            stage: Stage::Starting,
            is_held: false,
            may_inspect: true,
            tag: None,
            failure: None,
            leftovers: Vec::new(),
            is_released: false,
            discarded: 0,
            deliveries: VecDeque::new(),
            near_limit: Throttle::default(),
            bytes: 0,
            pinned: Pinned::default(),
            waker: None,
        }
    }

    /// Hands over up to `limit` deliveries, and says how many. Nothing and no error is the end.
    #[inline]
    pub(super) fn poll_take(
        &mut self,
        limit: usize,
        waker: &Waker,
        wakers: &mut Wakers,
        mut add: impl FnMut(Envelope, Option<Receipt>),
    ) -> Poll<Result<usize>> {
        let count = self.deliveries.len().min(limit);
        if count == 0 && limit > 0 {
            if self.stage == Stage::Stopped {
                return Poll::Ready(
                    self.failure.clone().map_or(Ok(()), Error::unless_orderly).map(|()| 0),
                );
            }
            wakers.register(&mut self.waker, waker);
            return Poll::Pending;
        }
        for _ in 0..count {
            let Some((envelope, receipt)) = self.deliveries.pop_front() else { break };
            self.bytes -= weight(&envelope);
            add(envelope, receipt);
        }
        Poll::Ready(Ok(count))
    }

    /// Takes a delivery. The answer is false if the consumer has just overflowed.
    #[inline]
    pub(super) fn push(
        &mut self,
        envelope: Envelope,
        receipt: Option<Receipt>,
        bytes_read: u64,
        wakers: &mut Wakers,
    ) -> bool {
        let is_wanted = match self.failure {
            None => true,
            // Acking through a later delivery would take the oversized one along.
            Some(Error::MessageTooLarge { .. }) => receipt.is_none(),
            Some(_) => false,
        };
        if !is_wanted || self.is_released {
            self.turn_away(receipt);
            return true;
        }
        let ConsumeOptions { max_buffered_bytes: limit, prefetch, .. } = self.options;
        // Consuming again after the broker's cancel brings a second prefetch of deliveries.
        let allowance = if receipt.is_some() { 2 * usize::from(prefetch) } else { 0 };
        if self.bytes > limit && self.deliveries.len() >= allowance {
            self.failure = Some(Error::FellBehind { limit, lost: self.failure.is_some().into() });
            self.turn_away(receipt);
            return false;
        }
        let weight = weight(&envelope);
        self.limit_pinned(weight, bytes_read);
        self.bytes += weight;
        if let Some(stream) = &mut self.stream {
            stream.pass(envelope.properties());
        }
        self.deliveries.push_back((envelope, receipt));
        wakers.wake(self.waker.take());
        true
    }

    /// Makes room for one more slice, by copying the others if they keep too much else in memory.
    #[inline]
    fn limit_pinned(&mut self, weight: usize, bytes_read: u64) {
        let mut pinned =
            std::mem::replace(&mut self.pinned, Pinned { bytes: 0, slices: 1, bytes_read });
        if self.deliveries.is_empty() {
            return;
        }
        let since = bytes_read.wrapping_sub(pinned.bytes_read).min(READ_BLOCK_BYTES as u64);
        pinned.bytes = (pinned.bytes + since as usize).saturating_sub(weight);
        if pinned.bytes > self.options.max_buffered_bytes / 4 {
            let slices = self.deliveries.iter_mut().rev().take(pinned.slices);
            slices.for_each(|(envelope, _)| envelope.detach());
        } else {
            (self.pinned.bytes, self.pinned.slices) =
                (pinned.bytes, pinned.slices.saturating_add(1));
        }
    }

    pub(super) fn turn_away(&mut self, receipt: Option<Receipt>) {
        match (receipt, &mut self.failure) {
            (Some(receipt), _) => self.leftovers.push(receipt),
            (None, _) if self.is_released => self.discarded += 1,
            (None, Some(Error::FellBehind { lost, .. })) => *lost += 1,
            (None, _) => {}
        }
    }

    /// Gives up what has not been handed over.
    pub(super) fn release(&mut self) {
        self.is_released = true;
        while let Some((_, receipt)) = self.deliveries.pop_front() {
            self.turn_away(receipt);
        }
    }

    /// Drops the deliveries that the broker has taken back and will send again.
    pub(super) fn drop_stale(&mut self, is_unsettled: impl Fn(Receipt) -> bool) {
        if let (Some(stream), Some((first, _))) = (&mut self.stream, self.deliveries.front()) {
            stream.go_back_to(first.properties());
        }
        self.deliveries.retain(|(_, receipt)| receipt.is_none_or(&is_unsettled));
        self.leftovers.retain(|receipt| is_unsettled(*receipt));
        self.bytes = self.deliveries.iter().map(|(envelope, _)| weight(envelope)).sum();
    }

    pub(super) fn stop(&mut self, failure: Option<Error>, cx: &mut Context) {
        (self.failure, self.is_held) = (self.failure.take().or(failure), false);
        self.set_stage(Stage::Stopped, cx);
        cx.waits.wakers.wake(self.waker.take());
    }

    pub(super) fn stage(&self) -> Stage {
        self.stage
    }

    pub(super) fn set_stage(&mut self, stage: Stage, cx: &mut Context) {
        self.stage = stage;
        self.watchers.wake_all(&mut cx.waits);
        match &self.failure {
            Some(cause) if stage == Stage::Stopped => {
                cx.log.ended(self.subject(), "the consumer", Some(cause))
            }
            _ => cx.log.debug(self.subject(), format_args!("the consumer is {}", stage.name())),
        }
    }

    pub(super) fn queue(&self) -> &ShortStr {
        &self.options.consume.queue
    }

    pub(super) fn subject(&self) -> Subject {
        Subject { channel: Some(self.channel), queue: Some(self.queue().clone()) }
    }

    /// The error with which it ends if the broker has cancelled it for good.
    pub(super) fn cancelled(&self) -> Error {
        Error::Cancelled { queue: self.queue().clone() }
    }

    pub(super) fn wants_deliveries(&self) -> bool {
        !matches!(self.stage, Stage::Stopping | Stage::Stopped)
    }

    /// The method that starts it, or that takes it on from where it was in its stream.
    pub(super) fn to_consume(&self, now: Instant) -> Result<basic::Consume> {
        let mut consume = self.options.consume.clone();
        if let Some(stream) = self.stream.as_ref().filter(|_| self.stage != Stage::Starting) {
            stream.resume(&mut consume, now)?;
        }
        Ok(consume)
    }
}

fn weight(envelope: &Envelope) -> usize {
    size_of::<Envelope>() + envelope.message().size()
}
