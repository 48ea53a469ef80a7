//! What the publishers and consumers of a run count. They are all on one thread.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use hdrhistogram::Histogram;
use leveret_conn::PublishError;
use leveret_connector::{Count, Meter};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::audit::Audit;

const MAX_LATENCY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug)]
pub(super) struct Score {
    pub(super) run: u32,
    pub(super) started: Instant,
    pub(super) cpu: ProcessTime,
    /// The messages handed to the client, whatever became of them.
    pub(super) sent: Cell<u64>,
    pub(super) confirmed: Flow,
    pub(super) received: Flow,
    pub(super) redelivered: Cell<u64>,
    pub(super) unconfirmed: RefCell<Unconfirmed>,
    pub(super) audit: Option<RefCell<Audit>>,
    pub(super) stop_publishing: CancellationToken,
    pub(super) stop_consuming: CancellationToken,
}

/// The messages that have passed one point.
#[derive(Debug)]
pub(super) struct Flow {
    pub(super) meter: Meter,
    /// When the last one did, in nanoseconds from the start of the run.
    pub(super) latest: Cell<u64>,
    /// In nanoseconds, to three digits.
    pub(super) latencies: RefCell<Histogram<u64>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Unconfirmed {
    pub(super) nacked: u64,
    pub(super) returned: u64,
    pub(super) in_doubt: u64,
    pub(super) not_sent: u64,
    #[serde(skip)]
    pub(super) first_cause: Option<PublishError>,
}

impl Score {
    /// Starts the clocks.
    pub(super) fn start(audit: Option<Audit>) -> Self {
        Self {
            run: fastrand::u32(..),
            sent: Cell::default(),
            confirmed: Flow::new("bench-publish"),
            received: Flow::new("bench-consume"),
            redelivered: Cell::default(),
            unconfirmed: RefCell::default(),
            audit: audit.map(RefCell::new),
            stop_publishing: CancellationToken::new(),
            stop_consuming: CancellationToken::new(),
            started: Instant::now(),
            cpu: ProcessTime::now(),
        }
    }

    /// How many of the messages sent have an outcome.
    pub(super) fn settled(&self) -> u64 {
        self.confirmed.messages() + self.unconfirmed.borrow().total()
    }

    /// Nanoseconds from the start of the run.
    pub(super) fn now(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }
}

impl Flow {
    fn new(name: &str) -> Self {
        let latencies = Histogram::new_with_max(MAX_LATENCY.as_nanos() as u64, 3);
        let latencies = RefCell::new(latencies.expect("the bounds are valid"));
        Self { meter: Meter::new(name), latest: Cell::default(), latencies }
    }

    pub(super) fn add(&self, messages: u64, bytes: u64, now: u64) {
        self.meter.add(Count::RecordsOut, messages);
        self.meter.add(Count::BytesOut, bytes);
        self.latest.set(now);
    }

    pub(super) fn messages(&self) -> u64 {
        self.meter.get(Count::RecordsOut)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.meter.get(Count::BytesOut)
    }
}

impl Unconfirmed {
    pub(super) fn add(&mut self, cause: &PublishError) {
        *match cause {
            PublishError::Nacked { .. } => &mut self.nacked,
            PublishError::Returned { .. } => &mut self.returned,
            PublishError::NotSent(_) => &mut self.not_sent,
            _ => &mut self.in_doubt,
        } += 1;
        self.first_cause.get_or_insert_with(|| cause.clone());
    }

    pub(super) fn total(&self) -> u64 {
        self.nacked + self.returned + self.in_doubt + self.not_sent
    }
}
