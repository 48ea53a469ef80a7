use std::time::Instant;

use crate::Stats;
use crate::log::Log;
use crate::machine::Machine;
use crate::topology::Topology;
use crate::traffic::{Prefetch, Traffic};
use crate::waits::Waits;

/// What the session lends to each of its parts.
#[derive(Debug)]
pub(crate) struct Context {
    /// The latest time that the session has been told.
    pub(crate) now: Instant,
    /// The present connection, or the one that was lost.
    pub(crate) machine: Machine,
    pub(crate) traffic: Traffic,
    pub(crate) topology: Topology,
    pub(crate) waits: Waits,
    pub(crate) log: Log,
    pub(crate) stats: Stats,
}

impl Context {
    pub(crate) fn new(machine: Machine, now: Instant) -> Self {
        Self {
            now,
            machine,
            traffic: Traffic::new(Prefetch::default(), now),
            topology: Topology::default(),
            waits: Waits::default(),
            log: Log::new(),
            stats: Stats::default(),
        }
    }

    /// Threads read the clock before they take their turn, so times may come out of order.
    #[inline]
    pub(crate) fn advance_to(&mut self, now: Instant) {
        self.now = self.now.max(now);
    }

    #[inline]
    pub(crate) fn update_traffic(&mut self) {
        self.traffic.update(&self.machine, self.now);
    }
}
