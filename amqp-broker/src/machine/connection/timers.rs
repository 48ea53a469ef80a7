//! When a connection is due a heartbeat, and when its client has taken too long.

use std::time::{Duration, Instant};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);
/// RabbitMQ drops a client after this many heartbeat intervals of silence.
const SILENT_INTERVALS: u32 = 3;

#[derive(Debug)]
pub(super) struct Timers {
    wait: Wait,
    since: Instant,
    last_sent: Instant,
}

/// What the broker is waiting for.
#[derive(Clone, Copy, Debug)]
enum Wait {
    /// The end of the handshake or of the close, however many bytes come meanwhile.
    Finish(Duration),
    /// Any bytes, given this heartbeat interval.
    Life(Duration),
    Nothing,
}

impl Timers {
    pub(super) fn new(now: Instant) -> Self {
        Self { wait: Wait::Finish(HANDSHAKE_TIMEOUT), since: now, last_sent: now }
    }

    pub(super) fn opened(&mut self, heartbeat_seconds: u16, now: Instant) {
        self.wait = match heartbeat_seconds {
            0 => Wait::Nothing,
            seconds => Wait::Life(Duration::from_secs(seconds.into())),
        };
        self.restart(now);
    }

    pub(super) fn closing(&mut self, now: Instant) {
        self.wait = Wait::Finish(CLOSE_TIMEOUT);
        self.restart(now);
    }

    pub(super) fn restart(&mut self, now: Instant) {
        self.since = now;
    }

    pub(super) fn heard(&mut self, now: Instant) {
        if let Wait::Life(_) = self.wait {
            self.restart(now);
        }
    }

    pub(super) fn sent(&mut self, now: Instant) {
        self.last_sent = now;
    }

    pub(super) fn expiry(&self) -> Option<Instant> {
        match self.wait {
            Wait::Finish(timeout) => Some(self.since + timeout),
            Wait::Life(interval) => Some(self.since + interval * SILENT_INTERVALS),
            Wait::Nothing => None,
        }
    }

    pub(super) fn next_heartbeat(&self) -> Option<Instant> {
        match self.wait {
            Wait::Life(interval) => Some(self.last_sent + interval / 2),
            Wait::Finish(_) | Wait::Nothing => None,
        }
    }
}
