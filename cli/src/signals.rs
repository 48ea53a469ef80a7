//! Requests to stop.

use std::pin::Pin;

use anyhow::{Context, Result};

use crate::stderr;

/// Resolves at the first SIGINT or SIGTERM after this call, even one that comes before the future
/// is polled. From this call on, neither signal ends the process by itself.
#[cfg(unix)]
pub(crate) fn stop_requested() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for SIGINT")?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Resolves at the first Ctrl-C after this call.
#[cfg(windows)]
pub(crate) fn stop_requested() -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c().context("cannot listen for Ctrl-C")?;
    Ok(async move {
        interrupt.recv().await;
    })
}

pub(crate) type Stop = Pin<Box<dyn Future<Output = ()>>>;

/// As [`stop_requested`], and a second request then ends the process at once.
pub(crate) fn stop_then_exit() -> Result<Stop> {
    let first = stop_requested()?;
    Ok(Box::pin(async {
        first.await;
        let Ok(second) = stop_requested() else { return };
        stderr::print("Stopping after a last checkpoint. A second signal quits at once.");
        tokio::spawn(async {
            second.await;
            stderr::print(
                "error: quit before the last checkpoint; what was not committed is still at its source",
            );
            std::process::exit(1);
        });
    }))
}
