//! What signals do. Each asks for more haste than the one before.

use std::future::pending;
use std::process;

use anyhow::Result;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{signals, stderr};

#[derive(Clone, Debug, Default)]
pub(super) struct Stop {
    /// End the load, and finish the audit.
    pub(super) finish: CancellationToken,
    /// Give the audit up, and only remove what was made.
    pub(super) abandon: CancellationToken,
}

impl Stop {
    pub(super) fn on_signals() -> Result<Self> {
        let (stop, first) = (Self::default(), signals::stop_requested()?);
        let Self { finish, abandon } = stop.clone();
        tokio::task::spawn_local(async move {
            first.await;
            finish.cancel();
            another("Stopping after the messages under way. A second signal leaves them.").await;
            abandon.cancel();
            another("Removing what was made. A third signal quits at once.").await;
            stderr::print("error: quit before the queues were removed");
            process::exit(1);
        });
        Ok(stop)
    }
}

/// Says what the last signal has done, and waits for the next.
async fn another(notice: &str) {
    sleep(signals::ECHO).await;
    let Ok(next) = signals::stop_repeated() else { return pending().await };
    stderr::print(notice);
    next.await;
}
