//! What a seed decides at the start: the job, its settings, the messages, the links and the faults.

use std::time::Duration;

use leveret_connector::AckMode;

use super::faults::Fault;
use crate::random::{one_in, pick};

/// About what the frames around a body take.
const FRAMING_BYTES: usize = 300;
/// A little over the bytes a second that the client presumes of a link whose progress it cannot see.
const SLOWEST_RATE: usize = 20_000;
/// The end of a subscription has the most steps to go wrong, so it counts twice.
const TRIGGERS: [&str; 6] = [
    "basic.ack",
    "basic.cancel",
    "basic.cancel",
    "basic.consume",
    "channel.close",
    "queue.declare",
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub(super) job: Job,
    pub(super) end: End,
    pub(super) policy: Policy,
    pub(super) prefetch: u16,
    pub(super) batch_size: usize,
    pub(super) parallelism: usize,
    pub(super) ack_mode: AckMode,
    pub(super) consumer_tag: &'static str,
    pub(super) assumed_consumer_timeout: Duration,
    pub(super) poll_timeout: Duration,
    pub(super) checkpoint_interval: Duration,
    pub(super) max_unconfirmed: usize,
    pub(super) confirm_timeout: Option<Duration>,

    pub(super) heartbeat: Duration,
    pub(super) timeout: Duration,
    pub(super) recovers: bool,

    pub(super) messages: usize,
    /// How many more come while the job runs.
    pub(super) late_messages: usize,
    pub(super) longest_body: usize,
    /// Whether some messages are to be filtered out, or are bad, unroutable or too large.
    pub(super) has_misfits: bool,
    /// What the sink in memory takes to write one record.
    pub(super) write_time: Duration,
    pub(super) longest_flush: Duration,
    /// How often in each run that sink, and a host engine, do nothing for a long while.
    pub(super) pauses: usize,

    pub(super) bytes_per_second: Option<usize>,
    /// What the network holds in each direction.
    pub(super) pipe_bytes: usize,
    pub(super) longest_chunk: usize,
    pub(super) longest_delay: Duration,

    /// The upstream broker's `consumer_timeout`.
    pub(super) ack_timeout: Option<Duration>,
    /// Each kind in [`Fault::ALL`], or nothing in its place.
    pub(super) faults: [Option<Fault>; Fault::ALL.len()],
    pub(super) longest_gap: Duration,
    /// A method of the job's that faults and interruptions wait for.
    pub(super) trigger: Option<&'static str>,
    /// How many runs of the job are crashed or stopped.
    pub(super) interruptions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Job {
    /// A pipeline from the queue to a sink in memory.
    Drain,
    /// The same, through a reader that wraps the queue's and awaits in its poll.
    WrappedDrain,
    /// An engine that drives the reader and the sink in memory itself.
    Host,
    /// A pipeline from the queue to an exchange downstream.
    Relay,
    Shovel,
    ExchangeFederation,
    QueueFederation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Never,
    Empty,
    Limit(usize),
    QueueLength,
}

/// What becomes of bad and unroutable records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Policy {
    Fail,
    Skip,
    DeadLetter,
    /// An unroutable record is held, and a bad one fails.
    Hold,
}

impl Plan {
    pub(super) const LONGEST_BODY: usize = 30_000;

    pub(super) fn random() -> Self {
        use Job::*;
        let (millis, seconds) = (Duration::from_millis, Duration::from_secs);
        let job = match one_in(6) {
            true => pick([ExchangeFederation, QueueFederation]),
            false => pick([Drain, Drain, WrappedDrain, Host, Host, Relay, Shovel, Shovel]),
        };
        let messages = pick([1, 4, 15, 40, 40, 80]);
        let limit = End::Limit(fastrand::usize(messages / 3 + 1..=messages));
        let ack_timeout = one_in(6).then(|| seconds(pick([3, 10])));
        let longest_body = pick([1, 200, 3000, 3000, Self::LONGEST_BODY]);
        // Under an ack timeout, a single message must be able to get through in time.
        let messages_per_second = if ack_timeout.is_some() { 10 } else { pick([1, 3, 10]) };
        let bytes_per_second = one_in(4)
            .then_some(((longest_body + FRAMING_BYTES) * messages_per_second).max(SLOWEST_RATE));
        let mut plan = Self {
            job,
            end: match job {
                ExchangeFederation | QueueFederation => End::Never,
                Shovel => pick([End::Never, End::QueueLength, End::QueueLength, limit]),
                _ => pick([End::Never, End::Empty, End::Empty, limit]),
            },
            policy: pick([
                Policy::Fail,
                Policy::Hold,
                Policy::Skip,
                Policy::Skip,
                Policy::DeadLetter,
            ]),
            prefetch: pick([1, 3, 10, 30, 256]),
            // A host cannot ack any of a batch that takes longer to write than the broker waits.
            batch_size: match pick([1, 4, 10, 256]) {
                size if job == Job::Host && ack_timeout.is_some() => size.min(4),
                size => size,
            },
            parallelism: pick([1, 1, 1, 2, 3]),
            ack_mode: pick([AckMode::Cumulative, AckMode::Individual]),
            consumer_tag: pick(["", "reader"]),
            assumed_consumer_timeout: seconds(pick([2, 5, 1800])),
            poll_timeout: millis(pick([100, 500, 5000])),
            checkpoint_interval: millis(pick([20, 200, 1000])),
            max_unconfirmed: pick([1, 5, 1000]),
            confirm_timeout: pick([None, Some(seconds(10)), Some(seconds(30))]),

            heartbeat: seconds(pick([0, 2, 5, 20])),
            timeout: seconds(pick([3, 8, 30])),
            recovers: ack_timeout.is_some() || !one_in(8),

            messages,
            late_messages: pick([0, 0, 10]),
            longest_body,
            has_misfits: one_in(3),
            write_time: millis(pick([0, 0, 10, 200])),
            longest_flush: millis(pick([0, 20, 500])),
            pauses: pick([0, 1, 1, 2]),

            bytes_per_second,
            pipe_bytes: pick([4 << 10, 64 << 10, 4 << 20]),
            longest_chunk: pick([256, 4096, 32 << 10])
                .max(longest_body / 2)
                .min(bytes_per_second.map_or(usize::MAX, |rate| rate / 2)),
            longest_delay: millis(pick([0, 2, 20])),

            ack_timeout,
            faults: [None; _],
            longest_gap: millis(pick([200, 2000, 8000])),
            trigger: fastrand::bool().then(|| pick(TRIGGERS)),
            interruptions: pick([0, 0, 1, 3]),
        };
        if !one_in(5) {
            plan.faults = Fault::ALL
                .map(|fault| (fault.suits(&plan) && one_in(fault.odds())).then_some(fault));
        }
        plan
    }

    /// The longest that every message together can spend on a link and in the sink.
    pub(super) fn longest_transfer(&self) -> Duration {
        let on_link = |rate| (self.longest_body + FRAMING_BYTES) as f64 / rate as f64;
        let on_link = Duration::from_secs_f64(self.bytes_per_second.map_or(0.0, on_link));
        (on_link + self.write_time) * (self.messages + self.late_messages) as u32
    }
}

impl Job {
    /// Whether its sink is the downstream broker.
    pub(super) fn publishes(self) -> bool {
        !matches!(self, Self::Drain | Self::WrappedDrain | Self::Host)
    }

    /// Whether it is a pipeline with a transform of the simulation's.
    pub(super) fn has_transform(self) -> bool {
        matches!(self, Self::Drain | Self::WrappedDrain | Self::Relay)
    }
}
