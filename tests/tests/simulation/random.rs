//! Choices that the seed makes.

use std::time::Duration;

pub(crate) fn one_in(odds: u32) -> bool {
    fastrand::u32(..odds) == 0
}

pub(crate) fn pick<T, const N: usize>(choices: [T; N]) -> T {
    fastrand::choice(choices).expect("there is a choice")
}

/// Whole milliseconds, as tokio's timers have.
pub(crate) fn up_to(longest: Duration) -> Duration {
    Duration::from_millis(fastrand::u64(..=longest.as_millis() as u64))
}
