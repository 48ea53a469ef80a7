//! When the driver lets other tasks run first.
//!
//! A write costs as much as several messages, so it should carry all that the runnable tasks have
//! to send. But tokio runs a task that has just been woken next, which left alone gives each write
//! one message. So a driver that has company goes to the back of the run queue.

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

use leveret_proto::Effects;

/// More would overflow a worker's run queue, and their messages would overflow the cache.
const WAKES_PER_TURN: usize = 128;

#[derive(Default)]
pub(super) struct Pacing {
    to_wake: VecDeque<Waker>,
    /// A lone task that awaits each answer reads between its writes, and should not be held up.
    has_written_since_read: bool,
    has_given_way: bool,
}

impl Pacing {
    /// Whether a driver that has just been woken is to let others add to the output first.
    pub(super) fn should_gather(&mut self) -> bool {
        !mem::take(&mut self.has_given_way) && self.has_written_since_read
    }

    pub(super) fn note_read(&mut self) {
        self.has_written_since_read = false;
    }

    pub(super) fn note_write(&mut self) {
        self.has_written_since_read = true;
    }

    /// Wakes this turn's share of the tasks, and says whether the driver is to queue behind them.
    pub(super) fn wake_some(&mut self, effects: &mut Effects) -> bool {
        self.to_wake.extend(effects.take_wakers());
        let count = self.to_wake.len().min(WAKES_PER_TURN);
        self.to_wake.drain(..count).for_each(Waker::wake);
        count > 1
    }

    pub(super) fn wake_all(&mut self) {
        self.to_wake.drain(..).for_each(Waker::wake);
    }

    /// Goes to the back of the run queue.
    pub(super) fn give_way(&mut self, driver: &Waker) {
        self.has_given_way = true;
        driver.wake_by_ref();
    }
}

/// A task that is never woken would hang, even if its runtime outlives the driver's.
impl Drop for Pacing {
    fn drop(&mut self) {
        self.wake_all();
    }
}
