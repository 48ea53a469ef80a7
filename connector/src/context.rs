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
    /// A pipeline counts its own commits. Under a host engine, the reader has to.
    pub(crate) has_pipeline: bool,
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
