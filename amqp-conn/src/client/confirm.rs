use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::shared::Shared;
use super::state::{Awaited, Failed, Limits, main_cause};
use super::timer::Timer;
use crate::{Error, PublishError, Result};

/// The fate of one published message. Success means that the broker confirmed it and did not
/// return it.
///
/// It may be dropped. A failure then comes out of [`flush`](crate::Publisher::flush) or a close.
#[derive(Debug)]
pub struct Confirm(Claim);

impl Confirm {
    #[inline]
    pub(super) fn new(claim: Claim) -> Self {
        Self(claim)
    }
}

impl Future for Confirm {
    type Output = Result<(), PublishError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(cx).map(|mut failed| failed.pop().map_or(Ok(()), |(_, cause)| Err(cause)))
    }
}

/// The fate of a batch of messages. It may be dropped, as a [`Confirm`] may.
#[derive(Debug)]
pub struct BatchConfirm {
    claim: Claim,
    count: usize,
}

impl BatchConfirm {
    pub(super) fn new(claim: Claim, count: usize) -> Self {
        Self { claim, count }
    }

    /// The outcome so far, in which the messages that have none are in doubt with this `cause`.
    /// What becomes of them is not reported anywhere.
    ///
    /// # Panics
    ///
    /// If it has been awaited to its end.
    pub fn give_up(mut self, cause: Error) -> BatchOutcome {
        let ticket = self.claim.ticket.take().expect("the outcome has not been taken");
        let failed = self.claim.shared.with(|state| state.give_up_ticket(ticket, cause.clone()));
        BatchOutcome::new(self.count, failed)
    }
}

impl Future for BatchConfirm {
    type Output = BatchOutcome;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<BatchOutcome> {
        self.claim.poll(cx).map(|failed| BatchOutcome::new(self.count, failed))
    }
}

/// Which messages of a batch were delivered.
#[derive(Clone, Debug)]
#[must_use = "some of the messages may have failed"]
pub struct BatchOutcome {
    count: usize,
    failed: Failed,
}

impl BatchOutcome {
    fn new(count: usize, mut failed: Failed) -> Self {
        failed.sort_by_key(|&(index, _)| index);
        Self { count, failed }
    }

    /// How many the broker confirmed and did not return.
    pub fn confirmed(&self) -> usize {
        self.count - self.failed.len()
    }

    /// The others, by their index in the batch, in order.
    pub fn failures(&self) -> impl ExactSizeIterator<Item = (usize, &PublishError)> {
        self.failed.iter().map(|(index, cause)| (*index, cause))
    }

    /// An error unless every message was delivered.
    pub fn into_result(self) -> Result<()> {
        let count = self.failed.len() as u64;
        main_cause(&self.failed).map_or(Ok(()), |cause| Err(Error::undelivered(count, cause)))
    }
}

/// The right to hear how the messages on one ticket have fared.
#[derive(Debug)]
pub(super) struct Claim {
    shared: Arc<Shared>,
    ticket: Option<usize>,
    limits: Limits,
    /// Started at the first wait, with the number of the messages published before it.
    timer: Option<(Pin<Box<Timer>>, u64)>,
}

impl Claim {
    #[inline]
    pub(super) fn new(shared: Arc<Shared>, ticket: usize, limits: Limits) -> Self {
        Self { shared, ticket: Some(ticket), limits, timer: None }
    }

    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Failed> {
        let ticket = self.ticket.expect("a confirm is not polled after it is ready");
        let polled = self.shared.with(|state| state.poll_ticket(ticket, self.limits, cx.waker()));
        let failed = match polled {
            Poll::Ready(failed) => failed,
            Poll::Pending => ready!(self.poll_timer(ticket, cx)),
        };
        self.ticket = None;
        Poll::Ready(failed)
    }

    fn poll_timer(&mut self, ticket: usize, cx: &mut Context<'_>) -> Poll<Failed> {
        let (timer, earlier) = self.timer.get_or_insert_with(|| {
            let (lane, earlier) = self.shared.with(|state| state.start_waiting(ticket));
            (Box::pin(Timer::start(Awaited::Confirm(lane), self.limits)), earlier)
        });
        let after = ready!(timer.as_mut().poll(&self.shared, cx));
        Poll::Ready(self.shared.with(|state| state.expire_ticket(ticket, after, *earlier)))
    }
}

impl Drop for Claim {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.shared.with(|state| state.abandon_ticket(ticket));
        }
    }
}
