//! Every wait of the workload goes through here, to be timed, checked for a lost wake-up, and now
//! and then dropped.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use crate::journal::{milestone, trace};
use crate::plan::{one_in, up_to};
use crate::world::{self, plan};

/// With no faults or delays nothing takes time, but for the rounding of timers.
pub(crate) const INSTANT: Duration = Duration::from_millis(10);
/// A future that has not been woken for this long is polled anyway, and must not be ready.
const PROBE: Duration = Duration::from_millis(700);

/// Awaits something that the client limits to one timeout, unless it is dropped first.
pub(crate) async fn attempt<T>(what: &str, work: impl Future<Output = T>) -> Option<T> {
    attempt_steps(what, 1, work).await
}

/// As [`attempt`], where the client allows each of so many steps a timeout.
pub(crate) async fn attempt_steps<T>(
    what: &str,
    steps: usize,
    work: impl Future<Output = T>,
) -> Option<T> {
    if !(plan().drops_futures && world::is_stormy() && one_in(6)) {
        return Some(finish(what, plan().timeout * steps as u32 + INSTANT, work).await);
    }
    // Dropped when it has just been woken, it holds an outcome that it has not seen.
    let outcome = match fastrand::bool() {
        true => watched(what, fastrand::usize(..3), work).await,
        false => within(what, up_to(plan().longest_delay * 3), work).await,
    };
    if outcome.is_none() {
        trace!("{what} is dropped");
        milestone("future dropped");
    }
    outcome
}

/// Awaits something that must succeed at once, because there are no faults.
pub(crate) async fn must<T, E: Display>(what: &str, work: impl Future<Output = Result<T, E>>) -> T {
    finish(what, INSTANT, work).await.unwrap_or_else(|error| panic!("{what} failed: {error}"))
}

pub(crate) async fn finish<T>(what: &str, limit: Duration, work: impl Future<Output = T>) -> T {
    within(what, limit, work).await.unwrap_or_else(|| panic!("{what} took more than {limit:?}"))
}

pub(crate) async fn within<T>(
    what: &str,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    timeout(limit, watched(what, usize::MAX, work)).await.ok().flatten()
}

/// Runs `work`, and drops it if it is not ready after so many wake-ups.
async fn watched<T>(what: &str, mut wake_ups: usize, work: impl Future<Output = T>) -> Option<T> {
    let (mut work, bell) = (pin!(work), Arc::new(Bell::default()));
    let (waker, mut was_woken) = (Waker::from(Arc::clone(&bell)), true);
    loop {
        if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            assert!(was_woken, "{what} was ready, and nothing woke it");
            return Some(outcome);
        }
        wake_ups = wake_ups.checked_sub(1)?;
        was_woken = timeout(PROBE, bell.0.notified()).await.is_ok();
        if wake_ups == 0 {
            return None;
        }
    }
}

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
