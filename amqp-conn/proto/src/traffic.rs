//! How long a request and its answer spend behind the connection's own messages.
//!
//! Sockets and relays swallow megabytes at once, so a finished write shows nothing. Published bytes
//! have arrived when the broker answers something that came after them, and until then they are
//! taken to travel at the slowest rate that is allowed for.

use std::time::{Duration, Instant};

use crate::machine::{Machine, Totals};

/// The slowest link that is allowed for.
const BYTES_PER_SECOND: u64 = 16_000;
/// Deliveries that a prefetch bounds cannot stretch a wait far, so they may come more slowly still.
const PREFETCHED_BYTES_PER_SECOND: u64 = 1000;
/// The most that the buffers on the way are taken to hold, in each direction.
const MOST_BYTES_IN_TRANSIT: u64 = 32 << 20;
/// How many deliveries a broker is taken to have ready for a consumer that has no prefetch.
const UNLIMITED_PREFETCH: u64 = 1000;

/// The messages that are on their way over one socket. Places in the output are counted in
/// published bytes, as in [`Totals`].
#[derive(Debug)]
pub(crate) struct Traffic {
    totals: Totals,
    written: u64,
    /// How far the output is known or taken to have reached the broker.
    arrived: u64,
    arrived_at: Instant,
    /// The time up to which `arrived` has been worked out.
    clock: Instant,
    received_at: Instant,
    is_blocked: bool,
    pub(crate) prefetch: Prefetch,
}

/// How much the broker can send before it has read an ack. It never shrinks, since deliveries
/// outlast their consumer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Prefetch {
    current: u64,
    peak: u64,
    /// What may come besides, for consumers that no prefetch holds back.
    bytes: u64,
}

/// Measures how long an answer has been awaited with no traffic to explain it.
#[derive(Debug)]
pub(crate) struct Stopwatch {
    since: Instant,
    reading: Option<Reading>,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    arrived: u64,
    /// The received bytes that have been allowed for.
    received: u64,
    /// Once both of these totals are passed, what comes was sent after the request was read.
    last_message_ahead: u64,
    last_byte_ahead: u64,
    is_within_prefetch: bool,
}

impl Traffic {
    pub(crate) fn new(prefetch: Prefetch, now: Instant) -> Self {
        Self {
            totals: Totals::default(),
            written: 0,
            arrived: 0,
            arrived_at: now,
            clock: now,
            received_at: now,
            is_blocked: false,
            prefetch,
        }
    }

    /// Catches up with the time, and then with the machine.
    pub(crate) fn update(&mut self, machine: &Machine, now: Instant) {
        let (totals, is_blocked) = (machine.totals(), machine.blocked().is_some());
        let needed = if self.is_blocked { 0 } else { seconds_for(self.written - self.arrived) };
        let seconds = needed.min(now.saturating_duration_since(self.clock).as_secs());
        if seconds > 0 {
            self.clock += Duration::from_secs(seconds);
            self.arrive(self.arrived + seconds * BYTES_PER_SECOND, self.clock);
        }
        if seconds == needed {
            self.clock = now;
        }
        self.arrive(totals.answered, now);
        if totals.bytes_received > self.totals.bytes_received {
            self.received_at = now;
        }
        (self.totals, self.is_blocked) = (totals, is_blocked);
    }

    /// Takes note that the socket has accepted all but so many of the bytes that the driver took.
    pub(crate) fn note_unwritten(&mut self, unwritten: usize, now: Instant) {
        self.written = self.written.max(self.totals.taken.saturating_sub(unwritten as u64));
        self.arrive(self.written.saturating_sub(MOST_BYTES_IN_TRANSIT), now);
    }

    fn arrive(&mut self, through: u64, at: Instant) {
        if through > self.arrived {
            (self.arrived, self.arrived_at) = (through, at);
            self.written = self.written.max(through);
        }
    }
}

impl Prefetch {
    /// Counts a consumer, with its prefetch if the broker keeps to one.
    pub(crate) fn add(&mut self, limit: Option<u64>) {
        self.current += limit.unwrap_or(UNLIMITED_PREFETCH);
        self.peak = self.peak.max(self.current);
        if limit.is_none() {
            self.bytes = MOST_BYTES_IN_TRANSIT;
        }
    }

    pub(crate) fn remove(&mut self, limit: Option<u64>) {
        self.current -= limit.unwrap_or(UNLIMITED_PREFETCH);
    }
}

impl Stopwatch {
    pub(crate) fn new(now: Instant) -> Self {
        Self { since: now, reading: None }
    }

    /// The time of the last progress.
    pub(crate) fn since(&self) -> Instant {
        self.since
    }

    pub(crate) fn note_progress(&mut self, at: Instant) {
        self.since = self.since.max(at);
    }

    /// Goes on to another request, which has traffic of its own ahead of it.
    pub(crate) fn next_request(&mut self) {
        self.reading = None;
    }

    /// Allows for the traffic since the last call, given the request's place in the output.
    pub(crate) fn allow_for(&mut self, traffic: &Traffic, request: u64, now: Instant) {
        let Totals { bytes_received, messages_received, .. } = traffic.totals;
        let arrived = traffic.arrived.min(request);
        let mut reading = self.reading.unwrap_or(Reading {
            arrived,
            received: bytes_received,
            // A consumer that starts again after the broker's cancel has a second prefetch.
            last_message_ahead: messages_received + 2 * traffic.prefetch.peak + 1,
            last_byte_ahead: bytes_received + traffic.prefetch.bytes,
            is_within_prefetch: true,
        });

        if !traffic.is_blocked && seconds_for(traffic.written.min(request) - arrived) > 0 {
            self.note_progress(now);
        } else if arrived > reading.arrived {
            self.note_progress(traffic.arrived_at);
        }
        reading.arrived = arrived;

        let rate = match reading.is_within_prefetch {
            true => PREFETCHED_BYTES_PER_SECOND,
            false => BYTES_PER_SECOND,
        };
        let seconds = bytes_received.saturating_sub(reading.received) / rate;
        self.note_progress(traffic.received_at.min(self.since + Duration::from_secs(seconds)));
        reading.received += seconds * rate;
        reading.is_within_prefetch = messages_received <= reading.last_message_ahead;
        if !reading.is_within_prefetch && bytes_received > reading.last_byte_ahead {
            reading.received = u64::MAX;
        }
        self.reading = Some(reading);
    }
}

/// Rounded down, so that light traffic changes no deadline.
fn seconds_for(bytes: u64) -> u64 {
    bytes / BYTES_PER_SECOND
}
