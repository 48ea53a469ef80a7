//! The task behind a connection, which outlives each socket.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use leveret_codec::WriteQueue;
use tokio::time::sleep;

use super::dial::{Dialer, Dialled};
use super::driver::Driver;
use super::now;
use super::shared::Shared;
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
        let mut driver = Driver::new(Arc::clone(&self.shared));
        let mut next = Some((wire, refresh_after));
        while let Some((wire, refresh_after)) = next {
            tokio::select! {
                biased;
                () = driver.drive(wire) => {}
                never = self.keep_credentials_fresh(refresh_after) => match never {},
            }
            self.drop_unwritten();
            next = self.reconnect(&mut driver).await;
        }
    }

    /// Dials whenever the session asks, until that succeeds or the session ends.
    async fn reconnect(&self, driver: &mut Driver) -> Option<(Wire, Option<Duration>)> {
        loop {
            driver.idle_until(|session| session.has_ended() || session.poll_dial()).await;
            let dialled = tokio::select! {
                biased;
                () = driver.idle_until(|session| session.has_ended()) => return None,
                dialled = self.dialer.dial() => dialled,
            };
            match dialled {
                Ok(Dialled { wire, machine, refresh_after }) => {
                    let (_unused, has_ended) = self.shared.with(|session| {
                        (session.handle_connected(machine, now()), session.has_ended())
                    });
                    return (!has_ended).then_some((wire, refresh_after));
                }
                Err(cause) => {
                    let cause = self.shared.keep(cause);
                    self.shared.with(|session| session.handle_dial_failed(cause, now()));
                }
            }
        }
    }

    /// Drops the bodies that a lost connection had yet to write, once the lock is free.
    fn drop_unwritten(&self) {
        let mut unwritten = WriteQueue::new();
        self.shared.with(|session| session.poll_output(&mut unwritten, now()));
    }

    async fn keep_credentials_fresh(&self, mut period: Option<Duration>) -> Infallible {
        let mut failures = 0;
        while let Some(delay) = period {
            sleep(delay.max(SHORTEST_REFRESH)).await;
            (period, failures) = match self.refresh_credentials().await {
                Ok(period) => (period, 0),
                Err(error) => {
                    let peer = self.shared.with(|session| session.peer().clone());
                    let span = self.dialer.span(peer.address(), peer.vhost());
                    span.in_scope(|| tracing::warn!("cannot refresh the credentials: {error}"));
                    (Some(Recovery::new().delay(failures)), failures.saturating_add(1))
                }
            };
        }
        pending().await
    }

    async fn refresh_credentials(&self) -> Result<Option<Duration>> {
        let Some(credentials) = self.dialer.provide_credentials().await? else { return Ok(None) };
        self.shared
            .wait(|session, wait, waker| session.poll_update_secret(&credentials, wait, waker))
            .await?;
        Ok(credentials.refresh_period())
    }
}

/// A runtime that shuts down drops its tasks, and nobody may be left waiting for this one.
impl Drop for Supervisor {
    fn drop(&mut self) {
        let cause = io::Error::other(match std::thread::panicking() {
            true => "the task that drove it has panicked",
            false => "the runtime that drove it has shut down",
        });
        self.shared.with(|session| session.abort(Error::io(cause)));
        self.drop_unwritten();
    }
}
