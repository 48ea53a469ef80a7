//! The life of the connection as a whole: whether it is up, and when to dial again.

use std::mem;
use std::time::{Duration, Instant};

use crate::context::Context;
use crate::deadline::Deadline;
use crate::log::Subject;
use crate::outage::Outage;
use crate::time::deadline;
use crate::{Error, Event, Recovery};

#[derive(Debug)]
pub(crate) struct Reconnect {
    pub(crate) recovery: Option<Recovery>,
    pub(crate) phase: Phase,
    /// It lasts until the topology and the channels are back too.
    outage: Option<Outage>,
}

#[derive(Debug)]
pub(crate) enum Phase {
    Connected,
    /// Lost, and waiting out the delay before the next attempt.
    BackingOff {
        until: Instant,
    },
    /// Lost, and the driver is to dial.
    Dialling {
        is_asked: bool,
    },
    Closing(Box<Deadline>),
    Ended(Error),
}

impl Reconnect {
    pub(crate) fn new(recovery: Option<Recovery>) -> Self {
        Self { recovery, phase: Phase::Connected, outage: None }
    }

    pub(crate) fn is_connected(&self) -> bool {
        matches!(self.phase, Phase::Connected)
    }

    pub(crate) fn is_reconnecting(&self) -> bool {
        matches!(self.phase, Phase::BackingOff { .. } | Phase::Dialling { .. })
    }

    /// The latest failure, until all that was lost is back.
    pub(crate) fn trouble(&self) -> Option<&Error> {
        self.outage.as_ref().map(|outage| &outage.cause)
    }

    /// Plans the first attempt after a loss. An error is the end of the session.
    pub(crate) fn handle_loss(&mut self, cause: Error, cx: &mut Context) -> Result<(), Error> {
        if !self.is_connected() {
            return Err(cause);
        }
        cx.stats.connections_lost += 1;
        let lost = Event::Lost { cause: cause.clone() };
        cx.log.announce_loss(Subject::CONNECTION, lost, self.recovery.is_some());
        match cause {
            Error::Protocol(_) => Err(cause),
            _ => self.back_off(&cause, cx).map(drop).ok_or(cause),
        }
    }

    /// Plans the next attempt. An error is the end of the session.
    pub(crate) fn handle_dial_failed(
        &mut self,
        cause: Error,
        cx: &mut Context,
    ) -> Result<(), Error> {
        let Some(delay) = self.back_off(&cause, cx) else { return Err(cause) };
        cx.log.announce(Subject::CONNECTION, Event::Retrying { cause, delay });
        Ok(())
    }

    /// Makes this the cause of the outage, if there is one.
    pub(crate) fn note_setback(&mut self, cause: &Error) {
        if let Some(outage) = &mut self.outage {
            outage.cause = cause.clone();
        }
    }

    pub(crate) fn end_outage(&mut self, cx: &mut Context) {
        if self.outage.take().is_some() {
            cx.log.announce(Subject::CONNECTION, Event::Recovered);
        }
    }

    pub(crate) fn next_due(&self) -> Option<Instant> {
        match &self.phase {
            Phase::BackingOff { until } => Some(*until),
            Phase::Closing(deadline) => Some(deadline.next_check()),
            _ => None,
        }
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        if matches!(self.phase, Phase::BackingOff { until } if until <= now) {
            self.phase = Phase::Dialling { is_asked: false };
        }
    }

    /// True once for each attempt.
    pub(crate) fn poll_dial(&mut self) -> bool {
        let Phase::Dialling { is_asked } = &mut self.phase else { return false };
        !mem::replace(is_asked, true)
    }

    fn back_off(&mut self, cause: &Error, cx: &Context) -> Option<Duration> {
        let recovery = self.recovery?;
        let delay = Outage::note(&mut self.outage, cause, cx.now).next_delay(&recovery, cx.now)?;
        self.phase = Phase::BackingOff { until: deadline(cx.now, delay) };
        Some(delay)
    }
}
