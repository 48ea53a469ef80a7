//! One consumer's deliveries, from their arrival until they are handed over.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use leveret_codec::{FieldValue, Properties, ShortStr, basic};

use super::{LaneId, now};
use crate::client::connection::orderly;
use crate::{Envelope, Error, Receipt, Result, StreamOffset};

/// The name of both the consumer's argument and the delivery's header.
pub(in crate::client) const STREAM_OFFSET: &str = "x-stream-offset";

/// What a consumer asks for.
#[derive(Clone, Debug)]
pub(in crate::client) struct Subscription {
    pub(in crate::client) consume: basic::Consume,
    pub(in crate::client) prefetch: u16,
    /// The bound on the inbox, where no prefetch gives one.
    pub(in crate::client) byte_cap: Option<usize>,
    pub(in crate::client) owns_channel: bool,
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

    deliveries: VecDeque<(Envelope, Option<Receipt>)>,
    /// Counted only under a byte cap.
    bytes: usize,
    stream: Option<StreamPosition>,
    waker: Option<Waker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It has never had a consume-ok.
    Starting,
    Active,
    /// The broker has cancelled it, and consuming again will show whether its queue is gone.
    Probing,
    Stopping,
    Stopped,
}

#[derive(Debug)]
struct StreamPosition {
    started: Instant,
    /// The latest delivery's, which are parsed only if the offset is needed.
    latest: Option<Properties>,
    /// Set once the start is known as a number.
    resume_at: Option<u64>,
}

impl Inbox {
    pub(super) fn new(lane: LaneId, subscription: Subscription) -> Self {
        let is_stream = subscription.consume.arguments.get(STREAM_OFFSET).is_some();
        Self {
            lane,
            subscription,
            stage: Stage::Starting,
            tag: None,
            failure: None,
            leftovers: Vec::new(),
            has_handle: true,
            deliveries: VecDeque::new(),
            bytes: 0,
            stream: is_stream.then(|| StreamPosition {
                started: now(),
                latest: None,
                resume_at: None,
            }),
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
            if self.subscription.byte_cap.is_some() {
                self.bytes -= weight(&envelope);
            }
            add(envelope, receipt);
        }
        Poll::Ready(Ok(count))
    }

    /// Takes a delivery. The answer is false if the consumer has just overflowed.
    #[inline]
    pub(super) fn push(&mut self, envelope: Envelope, receipt: Option<Receipt>) -> bool {
        if self.failure.is_some() || !self.has_handle {
            self.turn_away(receipt);
            return true;
        }
        if let Some(limit) = self.subscription.byte_cap {
            if self.bytes > limit {
                self.failure = Some(Error::Overflow { limit, lost: 0 });
                self.turn_away(receipt);
                return false;
            }
            self.bytes += weight(&envelope);
        }
        if let Some(stream) = &mut self.stream {
            stream.latest = Some(envelope.properties().clone());
        }
        self.deliveries.push_back((envelope, receipt));
        self.wake();
        true
    }

    pub(super) fn turn_away(&mut self, receipt: Option<Receipt>) {
        match (receipt, &mut self.failure) {
            (Some(receipt), _) => self.leftovers.push(receipt),
            (None, Some(Error::Overflow { lost, .. })) => *lost += 1,
            (None, _) => {}
        }
    }

    /// Gives up what has not been handed over.
    pub(super) fn release(&mut self) {
        self.has_handle = false;
        self.leftovers.extend(self.deliveries.drain(..).filter_map(|(_, receipt)| receipt));
    }

    /// Drops the deliveries that the broker has taken back and will send again.
    pub(super) fn drop_stale(&mut self, is_unsettled: impl Fn(Receipt) -> bool) {
        if let (Some(stream), Some((first, _))) = (&mut self.stream, self.deliveries.front()) {
            (stream.resume_at, stream.latest) = (offset(first.properties()), None);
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
        let Some(stream) = self.stream.as_ref().filter(|_| self.stage != Stage::Starting) else {
            return Ok(consume);
        };
        let after_latest = stream.latest.as_ref().and_then(offset).map(|latest| latest + 1);
        let asked = consume.arguments.get(STREAM_OFFSET);
        let position = match after_latest.or(stream.resume_at) {
            Some(offset) => StreamOffset::At(offset),
            // Asking for the next again would skip what has been written since.
            None if [StreamOffset::Next, StreamOffset::Last]
                .map(|at| Some(at.to_value()))
                .contains(&asked) =>
            {
                StreamOffset::Age(now() - stream.started + Duration::from_secs(2))
            }
            None => return Ok(consume),
        };
        let arguments = consume.arguments.to_builder().remove(STREAM_OFFSET);
        consume.arguments = arguments.entry(STREAM_OFFSET, position.to_value()).build()?;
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

fn offset(properties: &Properties) -> Option<u64> {
    let header: FieldValue = properties.headers().ok()??.get(STREAM_OFFSET)?;
    header.as_i64()?.try_into().ok()
}
