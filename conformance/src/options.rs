use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const LONGEST_DEADLINE: Duration = Duration::from_secs(3600);

/// Which cases to run, and how to judge them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) filters: Vec<String>,
    pub(crate) strict: bool,
    pub(crate) all_extensions: bool,
    pub(crate) jobs: Option<NonZeroUsize>,
    pub(crate) deadline: Option<Duration>,
    stop: Arc<AtomicBool>,
}

impl Options {
    /// Every case, with known deviations allowed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the case whose id is `text`, or else those whose id contains it. Filters add up.
    pub fn filter(mut self, text: impl Into<String>) -> Self {
        self.filters.push(text.into());
        self
    }

    /// Makes a known deviation a failure.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Runs the cases of extensions that the peer does not advertise, too.
    pub fn all_extensions(self, all_extensions: bool) -> Self {
        Self { all_extensions, ..self }
    }

    /// Sets how many cases run at once.
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs: Some(jobs), ..self }
    }

    /// Gives every case this long, up to an hour, in place of its own deadline.
    /// A client's time starts when it connects.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline.min(LONGEST_DEADLINE)), ..self }
    }

    /// Starts no case once `stop` is set. Those under way finish and clean up.
    pub fn stop_when(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
