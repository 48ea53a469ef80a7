use std::time::{Duration, Instant};

/// `now + timeout`, which for `Duration::MAX` would overflow.
#[inline]
pub(crate) fn deadline(now: Instant, timeout: Duration) -> Instant {
    const DECADES: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
    now + timeout.min(DECADES)
}
