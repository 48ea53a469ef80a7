use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, ready};
use std::time::Duration;

use leveret_codec::Method;
use tokio::sync::Notify;

use super::state::{Awaited, Deferred, LaneId, Limits, State};
use super::timer::Timer;
use crate::machine::Answer;
use crate::{Error, Result};

thread_local!(static SPARE: Cell<Deferred> = Cell::default());

/// What the handles and the driver of one connection share. The lock is never held across an
/// await, a system call or user code.
pub(super) struct Shared {
    state: Mutex<State>,
    changed: Notify,
    /// Each error of the state that may hold a value of the user's, so that it is dropped elsewhere.
    foreign_errors: Mutex<Vec<Error>>,
    /// The default limits on a wait.
    pub(super) limits: Limits,
}

impl Shared {
    pub(super) fn new(state: State, timeout: Duration) -> Self {
        Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            foreign_errors: Mutex::default(),
            limits: timeout.into(),
        }
    }

    /// Acts on the state, and wakes whoever the consequences concern.
    #[inline]
    pub(super) fn with<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = act(&mut state);
        if state.propagate() {
            self.run_deferred(state);
        }
        outcome
    }

    /// To be called with any error from a transport or a provider, before the state is given it.
    pub(super) fn keep(&self, error: Error) -> Error {
        let mut kept = self.foreign_errors.lock().unwrap_or_else(PoisonError::into_inner);
        let unused: Vec<_> = kept.extract_if(.., |error| !error.shares_a_source()).collect();
        kept.push(error.clone());
        drop((kept, unused));
        error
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

    fn run_deferred(&self, mut state: MutexGuard<'_, State>) {
        // A handle may be dropped while its thread's locals are.
        let mut deferred = SPARE.try_with(Cell::take).unwrap_or_default();
        state.take_deferred(&mut deferred);
        drop(state);
        deferred.run(&self.changed);
        let _ = SPARE.try_with(|spare| spare.set(deferred));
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
