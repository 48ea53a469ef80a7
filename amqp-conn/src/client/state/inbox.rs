//! One consumer's deliveries, from their arrival until they are handed over.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

use leveret_codec::{ShortStr, basic};

use super::LaneId;
use super::stream::{STREAM_OFFSET, StreamPosition};
use crate::client::connection::orderly;
use crate::{Envelope, Error, Receipt, Result};

/// What a consumer asks for.
#[derive(Clone, Debug)]
pub(in crate::client) struct Subscription {
    pub(in crate::client) consume: basic::Consume,
    pub(in crate::client) prefetch: u16,
    /// The bound on the inbox, where the prefetch gives none or is not kept to.
    pub(in crate::client) byte_cap: usize,
    pub(in crate::client) owns_channel: bool,
    pub(in crate::client) resumes: bool,
}

impl Subscription {
    /// The prefetch, if the broker keeps to it. RabbitMQ 3 does not for a stream.
    pub(super) fn prefetch_limit(&self) -> Option<u64> {
        let is_stream = self.consume.arguments.get(STREAM_OFFSET).is_some();
        (self.prefetch > 0 && !self.consume.no_ack && !is_stream).then_some(self.prefetch.into())
    }
}

#[derive(Debug)]
pub(in crate::client) struct Inbox {
    pub(super) lane: LaneId,
    pub(super) subscription: Subscription,
    pub(super) stage: Stage,
    pub(super) tag: Option<ShortStr>,
    /// Why it is stopping or has stopped, unless it was asked to.
    pub(super) failure: Option<Error>,
    /// Deliveries that will not be handed over. Requeued before the cancel is done, they would
    /// come straight back.
    pub(super) leftovers: Vec<Receipt>,
    pub(super) has_handle: bool,
    /// How many no-ack messages there was no handle to receive.
    pub(super) discarded: u64,

    deliveries: VecDeque<(Envelope, Option<Receipt>)>,
    bytes: usize,
    stream: Option<StreamPosition>,
    waker: Option<Waker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It has never had a consume-ok.
    Starting,
    Active,
    /// Its channel was lost, and it has had no consume-ok since.
    Restarting,
    /// The broker has cancelled it, and it is yet to probe.
    Suspended,
    /// Its queue may have been deleted, and consuming again will show.
    Probing,
    Stopping,
    Stopped,
}

impl Inbox {
    pub(super) fn new(lane: LaneId, subscription: Subscription) -> Self {
        Self {
            lane,
            stream: StreamPosition::of(&subscription.consume),
            subscription,
            stage: Stage::Starting,
            tag: None,
            failure: None,
            leftovers: Vec::new(),
            has_handle: true,
            discarded: 0,
            deliveries: VecDeque::new(),
            bytes: 0,
            waker: None,
        }
    }

    /// Hands over up to `limit` deliveries, and says how many. Nothing and no error is the end.
    #[inline]
    pub(in crate::client) fn poll_take(
        &mut self,
        limit: usize,
        cx: &Context<'_>,
        mut add: impl FnMut(Envelope, Option<Receipt>),
    ) -> Poll<Result<usize>> {
        let count = self.deliveries.len().min(limit);
        if count == 0 && limit > 0 {
            if self.stage == Stage::Stopped {
                return Poll::Ready(self.failure.clone().map_or(Ok(()), orderly).map(|()| 0));
            }
            self.waker = Some(cx.waker().clone());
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
    pub(super) fn push(&mut self, envelope: Envelope, receipt: Option<Receipt>) -> bool {
        let is_wanted = match self.failure {
            None => true,
            // Acking through a later delivery would take the oversized one along.
            Some(Error::MessageTooLarge { .. }) => receipt.is_none(),
            Some(_) => false,
        };
        if !(is_wanted && self.has_handle) {
            self.turn_away(receipt);
            return true;
        }
        let Subscription { byte_cap: limit, prefetch, .. } = self.subscription;
        // Consuming again after the broker's cancel brings a second prefetch of deliveries.
        let allowance = if receipt.is_some() { 2 * usize::from(prefetch) } else { 0 };
        if self.bytes > limit && self.deliveries.len() >= allowance {
            self.failure = Some(Error::FellBehind { limit, lost: self.failure.is_some().into() });
            self.turn_away(receipt);
            return false;
        }
        self.bytes += weight(&envelope);
        if let Some(stream) = &mut self.stream {
            stream.pass(envelope.properties());
        }
        self.deliveries.push_back((envelope, receipt));
        self.wake();
        true
    }

    pub(super) fn turn_away(&mut self, receipt: Option<Receipt>) {
        match (receipt, &mut self.failure) {
            (Some(receipt), _) => self.leftovers.push(receipt),
            (None, _) if !self.has_handle => self.discarded += 1,
            (None, Some(Error::FellBehind { lost, .. })) => *lost += 1,
            (None, _) => {}
        }
    }

    /// Gives up what has not been handed over.
    pub(super) fn release(&mut self) {
        self.has_handle = false;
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

    pub(super) fn stop(&mut self, failure: Option<Error>) {
        self.stage = Stage::Stopped;
        self.failure = self.failure.take().or(failure);
        self.wake();
    }

    pub(super) fn wants_deliveries(&self) -> bool {
        !matches!(self.stage, Stage::Stopping | Stage::Stopped)
    }

    /// The method that starts it, or that takes it on from where it was in its stream.
    pub(super) fn to_consume(&self) -> Result<basic::Consume> {
        let mut consume = self.subscription.consume.clone();
        if let Some(stream) = self.stream.as_ref().filter(|_| self.stage != Stage::Starting) {
            stream.resume(&mut consume)?;
        }
        Ok(consume)
    }

    #[inline]
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

fn weight(envelope: &Envelope) -> usize {
    size_of::<Envelope>() + envelope.body().len() + envelope.properties().encoded_len()
}
