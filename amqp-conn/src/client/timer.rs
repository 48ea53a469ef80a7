use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep_until};

use super::now;
use super::shared::Shared;
use super::state::{Awaited, Deadline, Limits};

pin_project_lite::pin_project! {
    /// Rings when a wait has gone on for too long without progress.
    #[derive(Debug)]
    pub(super) struct Timer {
        deadline: Deadline,
        #[pin]
        next_check: Sleep,
    }
}

impl Timer {
    #[inline]
    pub(super) fn start(awaited: Awaited, limits: Limits) -> Self {
        let now = now();
        let deadline = Deadline::new(awaited, limits, now);
        Self { next_check: sleep_until(deadline.next_check(now).into()), deadline }
    }

    /// Gives the limit that was reached.
    #[inline]
    pub(super) fn poll(
        self: Pin<&mut Self>,
        shared: &Shared,
        cx: &mut Context<'_>,
    ) -> Poll<Duration> {
        let mut timer = self.project();
        loop {
            ready!(timer.next_check.as_mut().poll(cx));
            let now = now();
            if shared.with(|state| state.has_passed(timer.deadline, now)) {
                return Poll::Ready(timer.deadline.limit());
            }
            timer.next_check.as_mut().reset(timer.deadline.next_check(now).into());
        }
    }
}
