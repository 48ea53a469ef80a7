use std::time::{Duration, Instant};

/// Sends after half an interval of saying nothing, and gives up after two of hearing nothing.
#[derive(Debug)]
pub(super) struct Heartbeat {
    interval: Option<Duration>,
    last_sent: Instant,
    last_received: Instant,
}

impl Heartbeat {
    /// An interval of 0 turns both off.
    pub(super) fn new(seconds: u16, now: Instant) -> Self {
        let interval = (seconds > 0).then(|| Duration::from_secs(seconds.into()));
        Self { interval, last_sent: now, last_received: now }
    }

    pub(super) fn interval(&self) -> Option<Duration> {
        self.interval
    }

    pub(super) fn sent(&mut self, now: Instant) {
        self.last_sent = now;
    }

    pub(super) fn received(&mut self, now: Instant) {
        self.last_received = now;
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.interval
            .map(|interval| (self.last_sent + interval / 2).min(self.last_received + interval * 2))
    }

    pub(super) fn fatal_silence(&self, now: Instant) -> Option<Duration> {
        self.interval
            .map(|interval| interval * 2)
            .filter(|&silence| self.last_received + silence <= now)
    }

    /// Whether a heartbeat is due. If so, the next is due half an interval from now.
    pub(super) fn take_due(&mut self, now: Instant) -> bool {
        let due = self.interval.is_some_and(|interval| self.last_sent + interval / 2 <= now);
        if due {
            self.sent(now);
        }
        due
    }
}
