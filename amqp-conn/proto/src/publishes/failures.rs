//! Making sure that each message that fails is reported, even if nobody awaits its confirm.

use std::mem;

use crate::{Error, PublishError, Result};

/// Messages that have failed, and why one of them did.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(super) count: u64,
    pub(super) cause: PublishError,
    /// False if a flush or a close has timed out over them, which is warning enough.
    pub(super) needs_warning: bool,
}

/// A running count of the failures that no confirm has reported, in constant space.
#[derive(Debug, Default)]
pub(super) struct Failures {
    count: u64,
    /// The first since the last report, which is the likeliest to explain the others.
    cause: Option<PublishError>,
    reported: u64,
    /// Whether any of the unreported ones [needs a warning](Failure::needs_warning).
    needs_warning: bool,
    /// Whether the close has timed out, after which none does.
    close_is_overdue: bool,
}

impl Failure {
    pub(crate) fn new(count: u64, cause: PublishError) -> Self {
        Self { count, cause, needs_warning: true }
    }
}

impl Failures {
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn reported(&self) -> u64 {
        self.reported
    }

    pub(super) fn add(&mut self, Failure { count, cause, needs_warning }: Failure) {
        let is_first = self.count == self.reported;
        if is_first || self.cause.as_ref().is_some_and(PublishError::is_bystander) {
            self.cause = Some(cause);
        }
        self.needs_warning =
            self.needs_warning && !is_first || needs_warning && !self.close_is_overdue;
        self.count += count;
    }

    /// An error for all but the first `skipped`, or else for those that are not yet reported.
    pub(super) fn report(&mut self, skipped: Option<u64>) -> Result<()> {
        let count = self.count - skipped.unwrap_or(self.reported);
        self.reported = self.count;
        let cause = self.cause.as_ref().filter(|_| count > 0);
        cause.map_or(Ok(()), |cause| Err(Error::undelivered(count, cause.clone())))
    }

    pub(super) fn take_unreported(&mut self) -> Option<Failure> {
        let count = self.count - mem::replace(&mut self.reported, self.count);
        let cause = self.cause.clone().filter(|_| count > 0)?;
        Some(Failure { count, cause, needs_warning: self.needs_warning })
    }

    /// Takes note that a flush or a close has timed out.
    pub(super) fn note_overdue(&mut self, is_closing: bool) {
        self.needs_warning = false;
        self.close_is_overdue |= is_closing;
    }
}
