//! The I/O of one connection, from its handshake's end to its death.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep, timeout};

use super::now;
use super::shared::Shared;
use super::state::Turn;
use super::wire::Wire;
use crate::Error;

/// After reading this much the driver yields, so that consumers on its thread can keep up.
const READ_BUDGET_BYTES: usize = 128 << 10;
/// How long the last words of either side are waited for.
const LINGER: Duration = Duration::from_secs(1);

/// Runs until the machine has ended.
pub(super) async fn drive(shared: &Shared, wire: Wire) {
    let mut driver = Driver { shared, wire, timer: pin!(sleep(Duration::ZERO)), armed: None };
    match poll_fn(|cx| driver.poll(cx)).await {
        Ending::Agreed => drop(timeout(LINGER, driver.say_last_words()).await),
        Ending::Broken => {}
        Ending::CannotWrite(cause) => {
            let _ = timeout(LINGER, driver.hear_last_words()).await;
            let cause = shared.keep(cause);
            shared.with(|state| state.handle_disconnect(cause));
        }
    }
}

struct Driver<'a> {
    shared: &'a Shared,
    wire: Wire,
    timer: Pin<&'a mut Sleep>,
    armed: Option<Instant>,
}

enum Ending {
    /// The link still works, and a close or close-ok may be waiting to be written.
    Agreed,
    Broken,
    CannotWrite(Error),
}

impl Driver<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Ending> {
        let mut bytes_read = 0;
        loop {
            // Reading comes first: after a stall, what has arrived shows that the broker lives.
            let received = self.wire.poll_receive(cx).map_err(|cause| self.shared.keep(cause));
            let expired = self.armed.is_some() && self.timer.as_mut().poll(cx).is_ready();
            let turn = self.shared.with(|state| {
                let now = now();
                match &received {
                    Poll::Ready(Ok(_)) => state.handle_input(self.wire.input.unread(), now),
                    Poll::Ready(Err(cause)) => state.handle_disconnect(cause.clone()),
                    Poll::Pending => {}
                }
                if expired {
                    state.handle_timeout(now);
                }
                state.finish_turn(&mut self.wire.output, cx.waker(), now)
            });
            let (deadline, more_output) = match turn {
                Turn::Continue { deadline, more_output } => (deadline, more_output),
                Turn::Ended { link_works: true } => return Poll::Ready(Ending::Agreed),
                Turn::Ended { link_works: false } => return Poll::Ready(Ending::Broken),
            };
            let unwritten = self.wire.output.len();
            let sent = match self.wire.poll_send(cx) {
                Poll::Ready(Err(cause)) => return Poll::Ready(Ending::CannotWrite(cause)),
                sent => sent.is_ready(),
            };
            if self.wire.output.len() < unwritten {
                self.shared.with(|state| state.handle_written(self.wire.output.len(), now()));
            }
            let rearmed = self.arm(Instant::from_std(deadline), expired);

            if let Poll::Ready(Ok(count)) = received {
                bytes_read += count;
                if bytes_read >= READ_BUDGET_BYTES {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            } else if !(rearmed || sent && more_output) {
                return Poll::Pending;
            }
        }
    }

    /// Traffic puts the deadline off all the time, so the timer is moved only to bring it forward.
    /// If the answer is true, it has been moved and must be polled.
    fn arm(&mut self, deadline: Instant, expired: bool) -> bool {
        self.armed.take_if(|_| expired);
        let is_sooner = self.armed.is_none_or(|armed| deadline < armed);
        if is_sooner {
            self.timer.as_mut().reset(deadline);
            self.armed = Some(deadline);
        }
        is_sooner
    }

    async fn say_last_words(&mut self) -> Result<(), Error> {
        self.wire.send().await?;
        self.shared.with(|state| state.take_output(&mut self.wire.output, now()));
        self.wire.send().await?;
        self.wire.shut_down().await
    }

    /// A broker that closes the socket has often said why first.
    async fn hear_last_words(&mut self) {
        while self.wire.receive().await.is_ok() {
            self.shared.with(|state| state.handle_input(self.wire.input.unread(), now()));
        }
    }
}
