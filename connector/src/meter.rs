use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Unit};

macro_rules! counts {
    ($($(#[doc = $doc:literal])+ $variant:ident = $name:literal,)*) => {
        /// Something that a [`Meter`] counts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Count {
            $($(#[doc = $doc])+ $variant,)*
        }

        impl Count {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in reports. Its metric is `leveret_<name>_total`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!($($doc),+).trim(),)*
                }
            }
        }
    };
}

counts! {
    /// Records handed out by the source.
    RecordsIn = "records_in",
    /// The bytes of the bodies handed out by the source.
    BytesIn = "bytes_in",
    /// Records confirmed by the broker, or flushed to the file.
    RecordsOut = "records_out",
    /// The bytes of the bodies confirmed or flushed.
    BytesOut = "bytes_out",
    /// Records of the source that a committed checkpoint covers.
    Committed = "committed",
    /// Records of a file that an earlier run had committed.
    Resumed = "resumed",
    /// Records that the broker marked as redelivered.
    Redelivered = "redelivered",
    /// Records that were settled without being written, because they had been written before.
    Duplicates = "duplicates",
    /// Records that a job chose not to pass on, such as those at their limit of hops.
    Filtered = "filtered",
    /// Records that could not be handled.
    Errors = "errors",
    /// Records that matched no queue.
    Unroutable = "unroutable",
    /// Bad or unroutable records that were dropped.
    Skipped = "skipped",
    /// Bad or unroutable records that were confirmed as dead letters.
    DeadLettered = "dead_lettered",
    /// Further attempts to publish a record.
    Resent = "resent",
    /// Bodies written as lines that are empty, hold several lines, or end with a CR.
    NotOneLine = "not_one_line",
    /// Connections that were lost and have recovered.
    Reconnects = "reconnects",
}

/// A job's running counts and its condition. Clones share them.
///
/// All that it measures also goes to the [`metrics`] recorder that is installed when it is made,
/// labelled with the job's name. That must be a recorder for `metrics` 0.24, since each version has
/// its own. The default meter reports to none.
#[derive(Clone, Debug)]
pub struct Meter(Arc<Dials>);

#[derive(Debug)]
struct Dials {
    counts: Vec<(AtomicU64, Counter)>,
    in_flight: Gauge,
    blocked: Gauge,
    retrying: Gauge,
    commit_latency: Histogram,
    /// Of each part of the job that is not flowing.
    conditions: Mutex<BTreeMap<u64, Condition>>,
    parts: AtomicU64,
}

/// Whether records can move, and if not, why.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Condition {
    /// Nothing is in the way.
    Flowing,
    /// Something has failed in this way, and is being tried again.
    Retrying(String),
    /// A broker has stopped reading, for this reason.
    Blocked(String),
}

impl Meter {
    /// A meter whose metrics have `pipeline` for a label.
    pub fn new(pipeline: &str) -> Self {
        let labels = [("pipeline", pipeline.to_owned())];
        let counter = |count: &Count| {
            let name = format!("leveret_{}_total", count.name());
            metrics::describe_counter!(name.clone(), count.description());
            (AtomicU64::new(0), metrics::counter!(name, &labels))
        };
        let gauge = |name: &'static str, description: &'static str| {
            metrics::describe_gauge!(name, description);
            metrics::gauge!(name, &labels)
        };
        const LATENCY: &str = "leveret_commit_latency_seconds";
        metrics::describe_histogram!(LATENCY, Unit::Seconds, "From a barrier to its commit.");
        Self(Arc::new(Dials {
            counts: Count::ALL.iter().map(counter).collect(),
            in_flight: gauge("leveret_in_flight", "Records handed out and not yet committed."),
            blocked: gauge("leveret_blocked", "1 while a broker has stopped reading."),
            retrying: gauge("leveret_retrying", "1 while a failure is being retried."),
            commit_latency: metrics::histogram!(LATENCY, &labels),
            conditions: Mutex::default(),
            parts: AtomicU64::new(0),
        }))
    }

    /// The count so far.
    pub fn get(&self, count: Count) -> u64 {
        self.0.counts[count as usize].0.load(Ordering::Relaxed)
    }

    /// Adds to a count.
    pub fn add(&self, count: Count, amount: u64) {
        let (total, metric) = &self.0.counts[count as usize];
        total.fetch_add(amount, Ordering::Relaxed);
        metric.increment(amount);
        match count {
            Count::RecordsIn => self.0.in_flight.increment(amount as f64),
            Count::Committed => self.0.in_flight.decrement(amount as f64),
            _ => {}
        }
    }

    /// The worst condition of any part of the job.
    pub fn condition(&self) -> Condition {
        self.conditions().values().max().cloned().unwrap_or(Condition::Flowing)
    }

    pub(crate) fn committed(&self, records: u64, latency: Duration) {
        self.add(Count::Committed, records);
        self.0.commit_latency.record(latency);
    }

    /// Counts records that were handed out, and that will now never be committed.
    pub(crate) fn abandoned(&self, records: u64) {
        self.0.in_flight.decrement(records as f64);
    }

    pub(crate) fn indicator(&self) -> Indicator {
        Indicator { meter: self.clone(), part: self.0.parts.fetch_add(1, Ordering::Relaxed) }
    }

    fn conditions(&self) -> MutexGuard<'_, BTreeMap<u64, Condition>> {
        self.0.conditions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Meter {
    fn default() -> Self {
        metrics::with_local_recorder(&metrics::NoopRecorder, || Self::new(""))
    }
}

/// Shows the condition of one part of a job, until it is dropped.
#[derive(Debug)]
pub(crate) struct Indicator {
    meter: Meter,
    part: u64,
}

impl Indicator {
    pub(crate) fn show(&self, condition: Condition) {
        let mut conditions = self.meter.conditions();
        match condition {
            Condition::Flowing => conditions.remove(&self.part),
            condition => conditions.insert(self.part, condition),
        };
        let any = |wanted: fn(&Condition) -> bool| u8::from(conditions.values().any(wanted));
        self.meter.0.blocked.set(any(|condition| matches!(condition, Condition::Blocked(_))));
        self.meter.0.retrying.set(any(|condition| matches!(condition, Condition::Retrying(_))));
    }
}

impl Drop for Indicator {
    fn drop(&mut self) {
        self.show(Condition::Flowing);
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flowing => f.write_str("flowing"),
            Self::Retrying(cause) => write!(f, "retrying: {cause}"),
            Self::Blocked(reason) => write!(f, "blocked: {reason}"),
        }
    }
}
