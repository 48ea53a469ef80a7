//! What a seed decides at the start. Each run has only some kinds of fault and of work, which
//! reaches more corners than having all of them in every run would.

use std::time::Duration;

use leveret_broker::Like;

use crate::brokers::{QueueKind, random_profile};
use crate::client::faults::Fault;
use crate::random::{one_in, pick};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) like: Option<Like>,
    pub(crate) work_queue: QueueKind,
    /// That of the work queue.
    pub(crate) ack_timeout: Option<Duration>,
    /// A stream beside the work queue.
    pub(crate) stream: Option<QueueKind>,

    pub(crate) heartbeat: Duration,
    pub(crate) timeout: Duration,
    pub(crate) first_backoff: Duration,
    pub(crate) recovery: Recovery,
    pub(crate) window: usize,
    pub(crate) prefetch: u16,

    /// What the network holds in each direction.
    pub(crate) pipe_bytes: usize,
    pub(crate) longest_chunk: usize,
    pub(crate) longest_delay: Duration,
    /// Each kind in [`Fault::ALL`], or nothing in its place.
    pub(crate) faults: [Option<Fault>; Fault::ALL.len()],
    pub(crate) longest_gap_between_faults: Duration,

    pub(crate) longest_body: usize,
    pub(crate) longest_pause: Duration,
    pub(crate) drops_futures: bool,
    /// Whether some messages match no queue or no exchange.
    pub(crate) misroutes: bool,
    /// Whether the connection is closed in the middle of the work and the faults.
    pub(crate) closes_early: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recovery {
    Always,
    ForAWhile,
    Never,
}

impl Plan {
    pub(crate) const LONGEST_BODY: usize = 60_000;

    pub(crate) fn random() -> Self {
        let heartbeat = Duration::from_secs(pick([0, 2, 2, 5]));
        let is_bulky = one_in(12);
        let is_possible = |fault: &Fault| !(heartbeat.is_zero() && fault.needs_heartbeats());
        let like = random_profile();
        let delivery_limit = pick([None, Some(1), Some(4), Some(20)]);
        let quorum = QueueKind::Quorum { delivery_limit, retry_delay: None };
        let work_queue = pick([QueueKind::Classic, quorum]);
        let can_time_out = work_queue.is_quorum() || like != Some(Like::RabbitMq4_3);
        Self {
            like,
            work_queue,
            ack_timeout: (can_time_out && one_in(3))
                .then(|| Duration::from_millis(pick([300, 2000]))),
            stream: one_in(3).then(|| QueueKind::Stream { kept_bytes: one_in(3).then_some(1500) }),

            heartbeat,
            timeout: Duration::from_secs(pick([1, 3, 8])),
            first_backoff: Duration::from_millis(pick([1, 20, 200])),
            recovery: match one_in(8) {
                true => pick([Recovery::ForAWhile, Recovery::Never]),
                false => Recovery::Always,
            },
            window: if is_bulky { 100 } else { pick([1, 2, 5, 100]) },
            prefetch: pick([1, 3, 20]),

            pipe_bytes: if is_bulky { 32 << 10 } else { pick([64, 1 << 10, 32 << 10]) },
            longest_chunk: if is_bulky { 32 << 10 } else { pick([32, 256, 4096]) },
            longest_delay: Duration::from_millis(pick([0, 2, 20])),
            faults: Fault::ALL.map(|fault| Some(fault).filter(is_possible).filter(|_| one_in(3))),
            longest_gap_between_faults: Duration::from_millis(pick([20, 200, 2000])),

            longest_body: if is_bulky { Self::LONGEST_BODY } else { pick([0, 3, 200]) },
            longest_pause: Duration::from_millis(pick([0, 5, 100])),
            drops_futures: fastrand::bool(),
            misroutes: fastrand::bool(),
            closes_early: one_in(5),
        }
    }

    pub(crate) fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&Some(fault))
    }

    /// The most messages to publish in a row. Large ones must come fast enough to fill buffers.
    pub(crate) fn longest_burst(&self) -> usize {
        if self.longest_body == Self::LONGEST_BODY { 12 } else { 3 }
    }

    /// Whether the connection and its channels must still work when the faults are over.
    pub(crate) fn survives(&self) -> bool {
        self.recovery == Recovery::Always && !self.closes_early
    }
}
