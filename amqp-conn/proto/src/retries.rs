//! When the declarations that failed in recovery are tried again.

use std::time::Instant;

use crate::context::Context;
use crate::log::Subject;
use crate::outage::Outage;
use crate::time::deadline;
use crate::{Error, Event, Recovery};

#[derive(Debug, Default)]
pub(crate) struct Retries {
    /// Present while declarations fail.
    outage: Option<Outage>,
    due: Option<Instant>,
}

impl Retries {
    pub(crate) fn trouble(&self) -> Option<&Error> {
        self.outage.as_ref().map(|outage| &outage.cause)
    }

    pub(crate) fn note_failure(&mut self, cause: &Error, now: Instant) {
        Outage::note(&mut self.outage, cause, now);
    }

    /// Plans the next attempt, unless one is planned. An error means that recovery gives up.
    pub(crate) fn plan(&mut self, recovery: &Recovery, cx: &mut Context) -> Result<(), Error> {
        let (Some(outage), None) = (&mut self.outage, self.due) else { return Ok(()) };
        let cause = outage.cause.clone();
        let Some(delay) = outage.next_delay(recovery, cx.now) else {
            self.clear();
            return Err(cause);
        };
        cx.log.announce(Subject::CONNECTION, Event::Retrying { cause, delay });
        self.due = Some(deadline(cx.now, delay));
        Ok(())
    }

    /// Brings forward the attempt that is planned, if one is.
    pub(crate) fn hurry(&mut self, now: Instant) {
        self.due = self.due.and(Some(now));
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.due
    }

    pub(crate) fn take_due(&mut self, now: Instant) -> bool {
        self.due.take_if(|due| *due <= now).is_some()
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }
}
