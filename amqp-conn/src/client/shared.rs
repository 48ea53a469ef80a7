use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use leveret_codec::Method;
use tokio::sync::Notify;

use super::events::Notice;
use super::state::{LaneId, State};
use crate::Result;
use crate::machine::Answer;

/// What the handles and the driver of one connection share. The lock is never held across an
/// await, a system call or user code.
pub(super) struct Shared {
    state: Mutex<State>,
    changed: Notify,
    /// The default limit on a wait.
    pub(super) timeout: Duration,
}

impl Shared {
    pub(super) fn new(state: State, timeout: Duration) -> Self {
        Self { state: Mutex::new(state), changed: Notify::new(), timeout }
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

    /// Gives `work` on `lane` a deadline, whose error says what stood in the way.
    pub(super) async fn within<T>(
        &self,
        timeout: Duration,
        lane: LaneId,
        waiting_for: &'static str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::time::timeout(timeout, work)
            .await
            .unwrap_or_else(|_| Err(self.with(|state| state.timed_out(lane, waiting_for, timeout))))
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
