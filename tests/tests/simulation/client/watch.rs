//! Every wait of the workload goes through here, to be timed, checked for a lost wake-up, and now
//! and then dropped.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use crate::client::world::{self, plan};
use crate::journal::{milestone, trace};
use crate::random::{one_in, up_to};

/// With no faults or delays nothing takes time, but for the rounding of timers.
pub(crate) const INSTANT: Duration = Duration::from_millis(10);
/// A future that has not been woken for this long must have a reason to wait, and must not be ready.
const PROBE: Duration = Duration::from_millis(700);

/// Progress puts a deadline off: a few round trips, and the time that the client allows for all the
/// messages that may be in transit.
pub(crate) fn longest_wait() -> Duration {
    let in_transit = 10 * (plan().window + usize::from(plan().prefetch)) * plan().longest_body;
    plan().timeout * 6 + Duration::from_secs(in_transit as u64 / 16_000)
}

/// Awaits something that the client gives a deadline, unless it is dropped first.
pub(crate) async fn attempt<T>(what: &str, work: impl Future<Output = T>) -> Option<T> {
    attempt_steps(what, 1, work).await
}

/// As [`attempt`], where the client allows each of so many steps a deadline.
pub(crate) async fn attempt_steps<T>(
    what: &str,
    steps: usize,
    work: impl Future<Output = T>,
) -> Option<T> {
    if !(plan().drops_futures && world::is_stormy() && one_in(6)) {
        let limit = longest_wait() * steps as u32;
        return Some(finish(what, limit, work).await);
    }
    // Dropped when it has just been woken, it holds an outcome that it has not seen.
    let outcome = match fastrand::bool() {
        true => watched(what, Wait::DroppedAfter(fastrand::usize(..3)), work).await,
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
    let outcome = timeout(limit, watched(what, Wait::ForAnAnswer, work)).await.ok().flatten();
    outcome.unwrap_or_else(|| panic!("{what} took more than {limit:?}"))
}

pub(crate) async fn within<T>(
    what: &str,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    timeout(limit, watched(what, Wait::OpenEnded, work)).await.ok().flatten()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    ForAnAnswer,
    /// For what may never come, such as a delivery.
    OpenEnded,
    /// So many wake-ups.
    DroppedAfter(usize),
}

async fn watched<T>(what: &str, wait: Wait, work: impl Future<Output = T>) -> Option<T> {
    let (mut work, bell) = (pin!(work), Arc::new(Bell::default()));
    let (waker, mut was_woken) = (Waker::from(Arc::clone(&bell)), true);
    for polls in 1.. {
        if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            assert!(was_woken, "{what} was ready, and nothing woke it");
            return Some(outcome);
        }
        if wait == Wait::DroppedAfter(0) {
            break;
        }
        was_woken = timeout(PROBE, bell.0.notified()).await.is_ok();
        let is_stuck = !was_woken && wait != Wait::OpenEnded && world::is_at_rest();
        assert!(!is_stuck, "{what} waits, and nothing holds it up");
        if wait == Wait::DroppedAfter(polls) {
            break;
        }
    }
    None
}

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
