//! The task behind a connection, which outlives each socket.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use leveret_codec::{Secret, ShortStr, WriteQueue, connection};
use tokio::time::sleep;

use super::dial::{Dialer, Dialled};
use super::driver::drive;
use super::now;
use super::shared::Shared;
use super::state::State;
use super::wire::Wire;
use crate::{Error, Recovery, Result};

/// A provider whose token is about to expire may ask to be called again at once, time after time.
const SHORTEST_REFRESH: Duration = Duration::from_millis(100);

pub(super) struct Supervisor {
    shared: Arc<Shared>,
    dialer: Dialer,
}

impl Supervisor {
    pub(super) fn new(shared: Arc<Shared>, dialer: Dialer) -> Self {
        Self { shared, dialer }
    }

    pub(super) async fn run(self, wire: Wire, refresh_after: Option<Duration>) {
        let mut next = Some((wire, refresh_after));
        while let Some((wire, refresh_after)) = next {
            tokio::select! {
                biased;
                () = drive(&self.shared, wire) => {}
                never = self.keep_credentials_fresh(refresh_after) => match never {},
            }
            self.drop_unwritten();
            next = tokio::select! {
                biased;
                _ = self.shared.until(State::poll_ended) => None,
                next = self.reconnect() => next,
            };
        }
    }

    async fn reconnect(&self) -> Option<(Wire, Option<Duration>)> {
        let mut failure = None;
        loop {
            sleep(self.shared.with(|state| state.plan_reconnect(failure.take()))?).await;
            match self.dialer.dial().await {
                Ok(Dialled { wire, machine, peer, refresh_after }) => {
                    let mut link = (machine, peer);
                    let taken = self.shared.with(|state| state.handle_reconnect(&mut link));
                    return taken.then_some((wire, refresh_after));
                }
                Err(cause) => failure = Some(self.shared.keep(cause)),
            }
        }
    }

    /// Drops the bodies that a dead machine had yet to write, once the lock is free.
    fn drop_unwritten(&self) {
        let mut unwritten = WriteQueue::new();
        self.shared.with(|state| state.take_output(&mut unwritten, now()));
    }

    async fn keep_credentials_fresh(&self, mut period: Option<Duration>) -> Infallible {
        let mut failures = 0;
        while let Some(delay) = period {
            sleep(delay.max(SHORTEST_REFRESH)).await;
            (period, failures) = match self.refresh_credentials().await {
                Ok(period) => (period, 0),
                Err(error) => {
                    tracing::warn!("cannot refresh the credentials: {error}");
                    (Some(Recovery::new().delay(failures)), failures.saturating_add(1))
                }
            };
        }
        pending().await
    }

    async fn refresh_credentials(&self) -> Result<Option<Duration>> {
        let Some(credentials) = self.dialer.provide_credentials().await? else { return Ok(None) };
        let update = connection::UpdateSecret {
            // A copy, since the state drops it under the lock.
            new_secret: Secret::new(credentials.password.expose().to_vec()),
            reason: ShortStr::from_static("scheduled refresh"),
        };
        self.shared.with(|state| state.update_secret(update))?;
        self.shared.until(State::poll_secret_updated).await;
        Ok(credentials.refresh_after)
    }
}

/// A runtime that shuts down drops its tasks, and nobody may be left waiting for this one.
impl Drop for Supervisor {
    fn drop(&mut self) {
        let cause = io::Error::other(match std::thread::panicking() {
            true => "the task that drove it has panicked",
            false => "the runtime that drove it has shut down",
        });
        self.shared.with(|state| state.end(Error::link(cause)));
        self.drop_unwritten();
    }
}
