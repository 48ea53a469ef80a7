use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use leveret_proto::{PublishHandle, Wait};

use super::shared::Shared;
use crate::{BatchOutcome, Error, PublishError, Result};

/// The fate of one published message. Success means that the broker confirmed it and did not
/// return it.
///
/// It may be dropped. A failure then comes out of [`flush`](crate::Publisher::flush) or a close.
#[derive(Debug)]
pub struct Confirm(Outcome);

impl Confirm {
    #[inline]
    pub(super) fn new(outcome: Outcome) -> Self {
        Self(outcome)
    }
}

impl Future for Confirm {
    type Output = Result<(), PublishError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.0.handle.poll_success(cx.waker()) {
            Poll::Ready(true) => Poll::Ready(Ok(())),
            Poll::Ready(false) => self.0.poll(cx).map(|outcome| {
                outcome.failures().next().map_or(Ok(()), |(_, cause)| Err(cause.clone()))
            }),
            Poll::Pending => {
                let Outcome { shared, wait, .. } = &mut self.0;
                wait.get_or_insert_with(|| shared.0.new_wait());
                Poll::Pending
            }
        }
    }
}

/// The fate of a batch of messages. It may be dropped, as a [`Confirm`] may.
#[derive(Debug)]
pub struct BatchConfirm(Outcome);

impl BatchConfirm {
    pub(super) fn new(outcome: Outcome) -> Self {
        Self(outcome)
    }

    /// The outcome so far, in which the messages that have none are in doubt with this `cause`.
    /// What becomes of them is not reported anywhere.
    ///
    /// # Panics
    ///
    /// If it has been awaited to its end.
    pub fn give_up(mut self, cause: Error) -> BatchOutcome {
        let Outcome { shared, handle, .. } = &mut self.0;
        shared.0.with(|session| session.give_up(handle, cause.clone()))
    }
}

impl Future for BatchConfirm {
    type Output = BatchOutcome;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<BatchOutcome> {
        self.0.poll(cx)
    }
}

/// One publisher's way to the connection, which its confirms share. Were they to count references to
/// the connection itself, that count would move between cores at each message.
#[derive(Debug)]
pub(super) struct SharedRef(pub(super) Arc<Shared>);

/// What the session will say of one publish or batch. Dropping it leaves that to a flush.
#[derive(Debug)]
pub(super) struct Outcome {
    shared: Arc<SharedRef>,
    handle: PublishHandle,
    /// Its timeout runs from the first poll.
    wait: Option<Wait>,
}

impl Outcome {
    #[inline]
    pub(super) fn new(shared: Arc<SharedRef>, handle: PublishHandle) -> Self {
        Self { shared, handle, wait: None }
    }

    pub(super) fn handle(&self) -> &PublishHandle {
        &self.handle
    }

    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<BatchOutcome> {
        assert!(!self.handle.is_finished(), "a confirm is not polled after it is ready");
        let wait = self.wait.get_or_insert_with(|| self.shared.0.new_wait());
        self.shared.0.with(|session| session.poll_confirm(&mut self.handle, wait, cx.waker()))
    }
}

impl Drop for Outcome {
    #[inline]
    fn drop(&mut self) {
        if !self.handle.try_abandon() {
            self.shared.0.with(|session| session.abandon(&mut self.handle));
        }
    }
}
