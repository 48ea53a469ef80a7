use std::sync::Arc;

use tokio::sync::Notify;

use crate::checkpoint_dir::SideFiles;
use crate::{Meter, State};

/// What an end of a job is opened with. The default is for a job that stores no checkpoints.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Context {
    meter: Meter,
    durable: bool,
    restored: Option<State>,
    pub(crate) side_files: Option<SideFiles>,
    /// Present under a pipeline, which counts its own commits. Under a host engine the reader must.
    pub(crate) pipeline: Option<PollInterrupt>,
}

/// Has a poll that is waiting come back empty. A pipeline cannot just drop the poll, since a reader
/// that wraps another may hold records in it.
#[derive(Clone, Debug, Default)]
pub(crate) struct PollInterrupt(Arc<Notify>);

impl PollInterrupt {
    pub(crate) fn interrupt(&self) {
        self.0.notify_one();
    }

    pub(crate) async fn interrupted(&self) {
        self.0.notified().await;
    }
}

impl Context {
    /// Counts on this meter.
    pub fn with_meter(self, meter: Meter) -> Self {
        Self { meter, ..self }
    }

    /// Promises that the states of checkpoints will be stored, the first before any record moves,
    /// and gives the latest one if there is any.
    pub fn durable(self, restored: Option<State>) -> Self {
        Self { durable: true, restored, ..self }
    }

    /// Where to count.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Whether states are stored.
    pub fn is_durable(&self) -> bool {
        self.durable
    }

    /// The state to resume from.
    pub fn restored(&self) -> Option<&State> {
        self.restored.as_ref()
    }
}
