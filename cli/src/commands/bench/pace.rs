//! When each message of a fixed rate is due.

use std::thread;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::score::Score;

/// tokio's timer is up to this late, which would be added to every latency.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// One publisher's turns. Publishers take turns, so that the rate is even over all of them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    first: f64,
    interval: f64,
}

impl Pace {
    pub(super) fn new(rate: f64, publisher: usize, publishers: usize) -> Self {
        let step = (1e9 / rate).min(u64::MAX as f64);
        Self { first: step * publisher as f64, interval: step * publishers as f64 }
    }

    /// In nanoseconds from the start of the run. A slow broker does not move it.
    pub(super) fn due(self, sequence: u64) -> u64 {
        (self.first + self.interval * sequence as f64) as u64
    }

    /// Waits until this message is due, and says how many are, up to `limit`.
    pub(super) async fn wait(self, sequence: u64, limit: u64, score: &Score) -> u64 {
        let left = || Duration::from_nanos(self.due(sequence).saturating_sub(score.now()));
        if left() > TIMER_SLACK {
            sleep(left() - TIMER_SLACK).await;
        }
        while let pause = left()
            && !pause.is_zero()
        {
            _ = spawn_blocking(move || thread::sleep(pause.min(TIMER_SLACK))).await;
        }
        let now = score.now();
        (sequence..sequence + limit).take_while(|&it| self.due(it) <= now).count() as u64
    }
}
