//! Telling a repeat from a new message, so that repeats do not count towards a limit.
//!
//! An ack has no reply, so when a channel is lost nobody knows whether its last acks arrived. If one
//! did not, its message comes again, and only its content tells it from one that is new.

use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use leveret_conn::Envelope;

/// So many bytes at each end of a body stand for all of it.
const SAMPLE_BYTES: usize = 128;
/// Enough messages to show whether a queue's are all alike, however small the window.
const FEWEST_KEPT: usize = 32;

/// The fingerprints of a subscription's latest deliveries. The broker never leaves more than a
/// window unacked, so the acks of all earlier ones have arrived.
#[derive(Debug)]
pub(super) struct Recent {
    fingerprints: VecDeque<u64>,
    capacity: usize,
}

/// The messages whose acks may have been lost.
#[derive(Debug, Default)]
pub(super) struct InDoubt(HashMap<u64, usize>);

impl Recent {
    pub(super) fn new(window: u16) -> Self {
        Self { fingerprints: VecDeque::new(), capacity: FEWEST_KEPT.max(window.into()) }
    }

    pub(super) fn len(&self) -> usize {
        self.fingerprints.len()
    }

    pub(super) fn add(&mut self, envelope: &Envelope) {
        if self.fingerprints.len() == self.capacity {
            self.fingerprints.pop_front();
        }
        self.fingerprints.push_back(fingerprint(envelope));
    }
}

impl InDoubt {
    /// Adds a lost subscription's deliveries, but for the last `unacked`. A message that has a twin
    /// cannot be told from a third like it, and is added only `with_twins`.
    pub(super) fn add(&mut self, recent: &mut Recent, unacked: usize, with_twins: bool) {
        let fingerprints = std::mem::take(&mut recent.fingerprints);
        let mut alike = HashMap::<u64, usize>::new();
        fingerprints.iter().for_each(|&print| *alike.entry(print).or_default() += 1);
        for print in fingerprints.into_iter().rev().skip(unacked) {
            if with_twins || alike[&print] == 1 {
                *self.0.entry(print).or_default() += 1;
            }
        }
    }

    /// Whether this is one of them, come again. Each matches once.
    pub(super) fn take(&mut self, envelope: &Envelope) -> bool {
        if !envelope.redelivered() {
            return false;
        }
        let left = self.0.get_mut(&fingerprint(envelope)).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some()
    }
}

/// Headers are left out, since a quorum queue changes them with each delivery.
fn fingerprint(envelope: &Envelope) -> u64 {
    let body = envelope.body();
    let sample = body.len().min(SAMPLE_BYTES);
    let (head, tail) = (&body[..sample], &body[body.len() - sample..]);
    FixedState::default().hash_one((body.len(), head, tail, envelope.properties().message_id()))
}
