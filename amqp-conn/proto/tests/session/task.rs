use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Wake, Waker};
use std::time::Instant;

use leveret_proto::Wait;

/// One operation's wait, with a waker that counts.
pub(crate) struct Task {
    pub(crate) wait: Wait,
    pub(crate) waker: Waker,
    wakes: Arc<Wakes>,
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Task {
    pub(crate) fn new(now: Instant) -> Self {
        let wakes = Arc::<Wakes>::default();
        Self { wait: Wait::new(now), waker: wakes.clone().into(), wakes }
    }

    /// How often it has been woken since this was last asked.
    pub(crate) fn take_wakes(&self) -> usize {
        self.wakes.0.swap(0, Ordering::Relaxed)
    }
}
