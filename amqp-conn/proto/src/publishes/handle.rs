use std::task::{Poll, Waker, ready};

use super::signal::Receiver;
use crate::deadline::Timeouts;

/// The right to learn how one message or one batch has fared.
///
/// Poll it to its end, or else give it to [`Session::abandon`](crate::Session::abandon). A session
/// may panic if it is given a handle of another, or is asked for an outcome twice.
#[derive(Debug)]
#[must_use = "its outcome takes memory until it is polled or abandoned"]
pub struct PublishHandle {
    pub(super) key: Option<usize>,
    /// Present while the session may forget the message at its confirm.
    pub(super) signal: Option<Receiver>,
    pub(crate) timeouts: Timeouts,
}

impl PublishHandle {
    /// Whether its outcome has been taken, or it has been abandoned.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.key.is_none()
    }

    /// Waits for a lone message's success without the session, which spares a driver its lock.
    ///
    /// True finishes the handle. False means that there is more to it, and that
    /// [`poll_confirm`](crate::Session::poll_confirm) must take over. Give that a
    /// [`Wait`](crate::Wait) that was made at the first poll of this.
    #[inline]
    pub fn poll_success(&mut self, waker: &Waker) -> Poll<bool> {
        let Some(signal) = &self.signal else { return Poll::Ready(false) };
        let is_confirmed = ready!(signal.poll(waker));
        Poll::Ready(self.finish_if(is_confirmed))
    }

    /// Abandons it without the session. False means that [`abandon`](crate::Session::abandon) must.
    #[inline]
    pub fn try_abandon(&mut self) -> bool {
        self.is_finished() || self.finish_if(self.signal.as_ref().is_some_and(Receiver::abandon))
    }

    #[inline]
    pub(super) fn key(&self) -> usize {
        self.key.expect("the outcome has not been taken")
    }

    /// Lets go of the signal, which has said all that it will.
    #[inline]
    pub(super) fn finish_if(&mut self, is_finished: bool) -> bool {
        self.signal = None;
        self.key.take_if(|_| is_finished);
        is_finished
    }
}
