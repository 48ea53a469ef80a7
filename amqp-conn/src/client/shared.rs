use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, ready};
use std::time::Duration;

use leveret_codec::Method;
use tokio::sync::Notify;

use super::events::Notice;
use super::state::{Awaited, LaneId, Limits, State};
use super::timer::Timer;
use crate::Result;
use crate::machine::Answer;

/// What the handles and the driver of one connection share. The lock is never held across an
/// await, a system call or user code.
pub(super) struct Shared {
    state: Mutex<State>,
    changed: Notify,
    /// The default limits on a wait.
    pub(super) limits: Limits,
}

impl Shared {
    pub(super) fn new(state: State, timeout: Duration) -> Self {
        Self { state: Mutex::new(state), changed: Notify::new(), limits: timeout.into() }
    }

    /// Acts on the state, and wakes whoever the consequences concern.
    #[inline]
    pub(super) fn with<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = act(&mut state);
        if state.propagate() {
            self.announce_change(state);
        }
        outcome
    }

    /// Tries `attempt` now, and again after each change, until it is ready.
    pub(super) async fn until<T>(&self, mut attempt: impl FnMut(&mut State) -> Poll<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Poll::Ready(outcome) = self.with(&mut attempt) {
                return outcome;
            }
            changed.await;
        }
    }

    /// Gives `work` a deadline that progress puts off, and whose error says what stood in the way.
    pub(super) async fn within<T>(
        &self,
        limits: Limits,
        awaited: Awaited,
        waiting_for: &'static str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (mut work, mut timer) = (pin!(work), pin!(Timer::start(awaited, limits)));
        poll_fn(|cx| {
            if let Poll::Ready(outcome) = work.as_mut().poll(cx) {
                return Poll::Ready(outcome);
            }
            let after = ready!(timer.as_mut().poll(self, cx));
            Poll::Ready(Err(self.with(|state| state.timed_out(awaited.lane(), waiting_for, after))))
        })
        .await
    }

    /// Sends a method once the lane is free, and awaits the reply. Dropped after sending, it
    /// leaves the reply to be discarded.
    pub(super) async fn call(&self, lane: LaneId, method: &Method) -> Result<Answer> {
        self.until(|state| state.start_call(lane, method)).await?;
        let mut caller = Caller { shared: self, lane: Some(lane) };
        let answer = self.until(|state| state.take_answer(lane)).await;
        caller.lane = None;
        answer
    }

    fn announce_change(&self, mut state: MutexGuard<'_, State>) {
        let notices = state.take_notices();
        drop(state);
        self.changed.notify_waiters();
        notices.into_iter().for_each(Notice::log);
    }
}

/// Every handle leads here, and none should print all the messages that the connection holds.
impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}

struct Caller<'a> {
    shared: &'a Shared,
    lane: Option<LaneId>,
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if let Some(lane) = self.lane {
            self.shared.with(|state| state.abandon_call(lane));
        }
    }
}
