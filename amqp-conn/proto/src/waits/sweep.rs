use std::time::{Duration, Instant};

use crate::deadline::Timeouts;

/// One timer for many waits. Most end long before their first check, and so need none of their own.
#[derive(Debug, Default)]
pub(crate) struct Sweep {
    /// With the shortest timeout that it was worked out for.
    next: Option<(Instant, Duration)>,
}

impl Sweep {
    /// Makes sure that it comes by the first check of a new wait, and says whether it has moved.
    #[inline]
    pub(crate) fn include(&mut self, timeouts: Timeouts, started: Instant) -> bool {
        let is_sooner = self.next.is_none_or(|(_, shortest)| timeouts.shortest() < shortest);
        if is_sooner {
            let check = timeouts.next_check(started);
            self.next = Some((self.due().map_or(check, |due| due.min(check)), timeouts.shortest()));
        }
        is_sooner
    }

    pub(crate) fn due(&self) -> Option<Instant> {
        self.next.map(|(due, _)| due)
    }

    pub(crate) fn take_due(&mut self, now: Instant) -> bool {
        self.next.take_if(|(due, _)| *due <= now).is_some()
    }
}
