//! How a lone message's holder learns of its success without the session.
//!
//! A session that many threads share is behind a lock, and each turn at that lock moves its state
//! between cores. So the usual case, a confirm that comes soon, passes through a signal that only
//! this message uses. Anything else refers the holder to the session.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use crate::waits::Wakers;

const PENDING: u8 = 0;
/// Pending, with a waker.
const AWAITED: u8 = 1;
/// The holder has gone while it was pending.
const ABANDONED: u8 = 2;
/// The session has forgotten the message, since there is no more to say of it.
const CONFIRMED: u8 = 3;
/// The message has failed or is slow, and the session has the rest.
const REFERRED: u8 = 4;

#[derive(Debug, Default)]
struct Signal {
    status: AtomicU8,
    /// The status becomes `AWAITED` only under this lock, so the session never misses a waker.
    waker: Mutex<Option<Waker>>,
}

/// The session's end.
#[derive(Debug)]
pub(super) struct Sender(Arc<Signal>);

/// The holder's end.
#[derive(Debug)]
pub(super) struct Receiver(Arc<Signal>);

/// Signals are used again, so that a publish allocates nothing.
#[derive(Debug, Default)]
pub(super) struct Signals {
    spare: VecDeque<Arc<Signal>>,
}

impl Signals {
    #[inline]
    pub(super) fn open(&mut self) -> (Sender, Receiver) {
        // One whose holder is still there is left to that holder.
        let spare = self.spare.pop_front().and_then(|mut spare| {
            *Arc::get_mut(&mut spare)?.status.get_mut() = PENDING;
            Some(spare)
        });
        let signal = spare.unwrap_or_default();
        (Sender(Arc::clone(&signal)), Receiver(signal))
    }

    #[inline]
    pub(super) fn confirm(&mut self, sender: Sender, wakers: &mut Wakers) {
        self.finish(sender, CONFIRMED, wakers);
    }

    /// Refers the holder to the session, and says whether it is still there.
    pub(super) fn refer(&mut self, sender: Sender, wakers: &mut Wakers) -> bool {
        self.finish(sender, REFERRED, wakers) != ABANDONED
    }

    #[inline]
    fn finish(&mut self, Sender(signal): Sender, status: u8, wakers: &mut Wakers) -> u8 {
        let before = signal.status.swap(status, Ordering::AcqRel);
        if before == AWAITED {
            wakers.wake(signal.waker().take());
        }
        self.spare.push_back(signal);
        before
    }
}

impl Receiver {
    #[inline]
    pub(super) fn is_confirmed(&self) -> bool {
        self.0.status.load(Ordering::Acquire) == CONFIRMED
    }

    /// Whether it is confirmed, or else referred.
    #[inline]
    pub(super) fn poll(&self, waker: &Waker) -> Poll<bool> {
        if self.is_confirmed() {
            return Poll::Ready(true);
        }
        let (waker, mut slot) = (waker.clone(), self.0.waker());
        if let Err(status) = self.change_pending_to(AWAITED) {
            return Poll::Ready(status == CONFIRMED);
        }
        let replaced = slot.replace(waker);
        // Dropping a waker may run the user's code, which may take the session's lock.
        drop((slot, replaced));
        Poll::Pending
    }

    /// The answer is false if it has been referred, so that the session must be told.
    #[inline]
    pub(super) fn abandon(&self) -> bool {
        match self.change_pending_to(ABANDONED) {
            Ok(AWAITED) => {
                let unneeded = self.0.waker().take();
                drop(unneeded);
                true
            }
            Ok(_) => true,
            Err(status) => status == CONFIRMED,
        }
    }

    #[inline]
    fn change_pending_to(&self, next: u8) -> Result<u8, u8> {
        let is_pending = |status| matches!(status, PENDING | AWAITED).then_some(next);
        self.0.status.fetch_update(Ordering::AcqRel, Ordering::Acquire, is_pending)
    }
}

impl Signal {
    #[inline]
    fn waker(&self) -> MutexGuard<'_, Option<Waker>> {
        self.waker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
